//! `login` and `logout`. The plugin does the work; this shows its page to the person.

use std::io;
use std::process::{Command, Stdio};

use cordis_host::text::printable;
use cordis_host::{Focus, Listener, RowError};
use serde_json::{Value, json};

use crate::app::App;
use crate::exit::Exit;
use crate::sources::Trust;
use crate::{logging, terminal};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub struct LoginOptions {
    /// The server's name, or its row's id
    server: String,
    /// Only print the address of the login page. Otherwise it is opened too, with BROWSER if that is set
    #[arg(long)]
    no_browser: bool,
}

pub async fn login(app: &App, LoginOptions { server, no_browser }: LoginOptions) -> anyhow::Result<Exit> {
    let listener = Listener::default().on_question(move |question| show_page(question, no_browser));
    run(app, &server, "login", listener).await
}

#[derive(clap::Args)]
pub struct LogoutOptions {
    /// The server's name, or its row's id
    server: String,
}

pub async fn logout(app: &App, LogoutOptions { server }: LogoutOptions) -> anyhow::Result<Exit> {
    run(app, &server, "logout", Listener::default()).await
}

async fn run(app: &App, server: &str, command: &str, listener: Listener) -> anyhow::Result<Exit> {
    let host = app.start(app.builder(Trust::ThisFolder).focus(Focus::Nothing))?;
    match host.command(server, command, listener).await {
        Ok(report) => app.finish_with(terminal::text_for_stdout(report)).await.map(|()| Exit::Done),
        Err(failure @ RowError::Failed { .. }) => {
            logging::report_error(&failure);
            Ok(Exit::Failed)
        }
        Err(misuse) => Err(misuse.into()),
    }
}

/// Answers only if the person enters the address at which a browser on another machine has ended up.
async fn show_page(question: Value, no_browser: bool) -> Option<Value> {
    // Any plugin may ask, and an opener would also run a local file.
    let page = url::Url::parse(question["authorizationUrl"].as_str()?).ok();
    let page = page.filter(|page| matches!(page.scheme(), "http" | "https"))?;
    eprintln!("Log in at this address:\n\n{}\n", printable(page.as_str()));
    if !no_browser && let Err(error) = open_browser(page.as_str()) {
        tracing::warn!("cannot start a browser ({error}); open the address yourself");
    }
    if !terminal::can_ask() {
        return None;
    }
    eprintln!("If the browser is on another machine, its last page will not load. Paste that page's address here.");
    let first_line = || io::stdin().lines().map_while(Result::ok).find(|line| !line.trim().is_empty());
    Some(json!({"redirectedTo": tokio::task::spawn_blocking(first_line).await.ok()??}))
}

/// `BROWSER` lists commands, separated by colons, in which `%s` stands for the address. No shell reads them.
fn open_browser(page: &str) -> io::Result<()> {
    let listed = std::env::var("BROWSER").ok().filter(|listed| !listed.trim().is_empty());
    let mut outcome = Ok(());
    for command in listed.as_deref().unwrap_or(OPENER).split(':') {
        let mut words = command.split_whitespace();
        let Some(program) = words.next() else { continue };
        let mut arguments: Vec<_> = words.map(|word| word.replace("%s", page)).collect();
        if !command.contains("%s") {
            arguments.push(page.into());
        }
        let mut browser = Command::new(program);
        browser.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // It is not waited for: a browser that was not running yet stays up after the login.
        outcome = browser.spawn().map(drop);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}
