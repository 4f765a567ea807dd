//! `secret`: keeps the values that rows read with `${credential:NAME}`.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, ensure};
use cordis_config::decode_text;
use cordis_os::terminal::HiddenInput;
use cordis_secrets::references::{is_name, reference_to};
use cordis_secrets::store::{MAX_VALUE_BYTES, Secret, SecretStore, without_line_ending};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::app::App;
use crate::exit::Exit;
use crate::terminal::{self, table};

/// A terminal drops what a line has beyond this many bytes.
const MAX_TYPED_BYTES: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordis-mcp secret set GITHUB_TOKEN")]
pub struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store a value, which is read from the terminal or standard input
    #[command(after_help = "Example:\n  cordis-mcp secret set GITHUB_TOKEN --command 'gh auth token'")]
    Set {
        /// What rows call it in ${credential:NAME}
        name: String,
        /// Store a shell command that prints the value. It runs at each start of a server that needs it
        #[arg(long)]
        command: Option<String>,
        /// Accepted only to be refused, because the parser's own error would repeat it.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// List the names of the stored secrets
    #[command(after_help = "Example:\n  cordis-mcp secret list --json")]
    List {
        /// Print JSON, for scripts
        #[arg(long)]
        json: bool,
    },
    /// Forget a secret
    #[command(after_help = "Example:\n  cordis-mcp secret remove GITHUB_TOKEN")]
    Remove {
        /// As `secret list` shows it
        name: String,
    },
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    let store = SecretStore::of(&app.environment).context("there is no home folder; set HOME or XDG_STATE_HOME")?;
    // Changes run on a thread, so that Ctrl-C ends the wait for another writer.
    let report = match options.action {
        Action::Set { name, command, value } => {
            let advice = "leave it out and type or pipe it, so that it stays out of your shell's history";
            ensure!(value.is_empty() && !name.contains('='), "the value is no argument; {advice}");
            check_name(&name)?;
            let secret = match command {
                Some(command) => {
                    ensure!(!command.trim().is_empty(), "the command is empty, so nothing was stored");
                    Secret::Command(command)
                }
                None => Secret::Value(read_value(&name).await?),
            };
            spawn_blocking(move || set(&store, &name, secret)).await??
        }
        Action::List { json } => list(&store, json)?,
        Action::Remove { name } => spawn_blocking(move || remove(&store, &name)).await??,
    };
    app.finish_with(report).await?;
    Ok(Exit::Done)
}

/// The error does not repeat the name, which may be a value that was pasted in the wrong place.
fn check_name(name: &str) -> anyhow::Result<()> {
    ensure!(is_name(name), "a secret's name has only the characters A-Z, a-z, 0-9 and _, and starts with no digit");
    Ok(())
}

async fn read_value(name: &str) -> anyhow::Result<String> {
    let value = if io::stdin().is_terminal() { ask(name).await? } else { spawn_blocking(read_piped).await?? };
    ensure!(!value.is_empty(), "the value is empty, so nothing was stored");
    Ok(value)
}

async fn ask(name: &str) -> anyhow::Result<String> {
    let hidden = HiddenInput::begin().context("cannot hide what is typed; pipe the value instead")?;
    let line = terminal::read_line(format!("Value of {name} (not shown): ")).await.unwrap_or_default();
    let advice = format!("pipe it instead: cordis-mcp secret set {name} < FILE");
    ensure!(!hidden.has_more(), "the value has several lines, so nothing was stored; {advice}");
    ensure!(line.len() < MAX_TYPED_BYTES, "the value is too long for the terminal; {advice}");
    Ok(line)
}

fn read_piped() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let most = MAX_VALUE_BYTES + "\r\n".len();
    io::stdin().take(most as u64 + 1).read_to_end(&mut bytes).context("cannot read the value")?;
    let value = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(&bytes);
    ensure!(value.len() <= MAX_VALUE_BYTES, "the value is larger than {} KiB", MAX_VALUE_BYTES >> 10);
    let text = decode_text(&bytes).context("cannot read the value")?;
    Ok(without_line_ending(&text).into())
}

fn set(store: &SecretStore, name: &str, secret: Secret) -> anyhow::Result<String> {
    let mut locked = store.lock()?;
    let previous = locked.secrets.insert(name.into(), secret);
    locked.save()?;
    Ok(match previous {
        Some(_) => format!("Replaced {name}.\n"),
        None => format!("Stored {name}. A row with `expandTemplates: true` reads it as {}\n", reference_to(name)),
    })
}

/// A command is not shown either, because it may hold a secret.
fn list(store: &SecretStore, as_json: bool) -> anyhow::Result<String> {
    let secrets = store.read()?;
    let kind_of = |secret: &Secret| match secret {
        Secret::Value(_) => "value",
        Secret::Command(_) => "command",
    };
    let rows: Vec<_> = secrets.iter().map(|(name, secret)| [name.to_owned(), kind_of(secret).into()]).collect();
    Ok(if as_json {
        format!("{}\n", rows.iter().map(|[name, kind]| json!({"name": name, "kind": kind})).collect::<Value>())
    } else if rows.is_empty() {
        "No secret is stored. To store one: cordis-mcp secret set NAME\n".into()
    } else {
        table(["NAME", "KIND"], rows)
    })
}

fn remove(store: &SecretStore, name: &str) -> anyhow::Result<String> {
    check_name(name)?;
    let mut locked = store.lock()?;
    ensure!(locked.secrets.remove(name).is_some(), "no secret is named {name}; `cordis-mcp secret list` shows them");
    locked.save()?;
    Ok(format!("Removed {name}.\n"))
}
