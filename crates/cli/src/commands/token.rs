//! `token`: adds, removes and lists the named tokens of `serve --http`.

use anyhow::Context;
use cordis_gateway::http::{StoredToken, TokenStore};
use cordis_gateway::{Filter, Glob};
use serde_json::json;

use super::filter::FilterOptions;
use crate::app::App;
use crate::exit::Exit;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordis-mcp token add ci --only 'github__*' --read-only")]
pub struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it, this once. Its globs match SERVER__NAME, also at /mcp/SERVER
    #[command(after_help = "Example:\n  cordis-mcp token add ci --only 'github__*' --read-only")]
    Add {
        /// What the call record and `token list` call it
        name: String,
        #[command(flatten)]
        filter: FilterOptions,
    },
    /// End a token, and with it its sessions and streams in running gateways
    #[command(after_help = "Example:\n  cordis-mcp token remove ci")]
    Remove {
        /// The token's name
        name: String,
    },
    /// Show the tokens' names and views
    #[command(after_help = "Example:\n  cordis-mcp token list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(app: &App, Options { action }: Options) -> anyhow::Result<Exit> {
    let store = TokenStore::of(&app.environment).context("there is no home folder; set HOME or XDG_STATE_HOME")?;
    // On a thread, so that Ctrl-C ends the wait for another writer.
    let report = tokio::task::spawn_blocking(move || act(&store, action)).await??;
    app.finish_with(report).await?;
    Ok(Exit::Done)
}

/// Returns what is to be printed.
fn act(store: &TokenStore, action: Action) -> anyhow::Result<String> {
    match action {
        Action::Add { name, filter } => {
            let filter = Filter::from(filter);
            for glob in filter.only.iter().chain(&filter.except).filter(|glob| lacks_server(glob)) {
                tracing::warn!(
                    "a token's globs match SERVER__NAME, so {glob} may match nothing; did you mean '*__{glob}'?"
                );
            }
            Ok(store.add(&name, filter)? + "\n")
        }
        Action::Remove { name } => {
            store.remove(&name)?;
            Ok(format!("Removed the token {name}.\n"))
        }
        Action::List { json: true } => {
            let describe = |StoredToken { name, filter, .. }| json!({"name": name, "only": filter.only, "except": filter.except, "readOnly": filter.is_read_only});
            Ok(format!("{:#}\n", store.list()?.into_iter().map(describe).collect::<serde_json::Value>()))
        }
        Action::List { json: false } => {
            let tokens = store.list()?;
            if tokens.is_empty() {
                return Ok("There are no named tokens; `cordis-mcp token add NAME` makes one.\n".into());
            }
            let row = |token: StoredToken| [token.name, as_options(&token.filter)];
            Ok(terminal::wrapped_table(["NAME", "VIEW"], tokens.into_iter().map(row)))
        }
    }
}

/// Whether a glob looks like one for a server's own names.
fn lacks_server(glob: &Glob) -> bool {
    !glob.as_str().contains("__") && !glob.as_str().starts_with('*')
}

fn as_options(filter: &Filter) -> String {
    let mut options: Vec<_> = filter.only.iter().map(|glob| format!("--only '{glob}'")).collect();
    options.extend(filter.except.iter().map(|glob| format!("--except '{glob}'")));
    if filter.is_read_only {
        options.push("--read-only".into());
    }
    if options.is_empty() { "all that the gateway offers".into() } else { options.join(" ") }
}
