//! The commands, apart from `serve`.

pub mod add;
pub mod call;
pub mod chat;
pub mod config;
pub mod import;
pub mod login;
pub mod reload;
pub mod status;
pub mod tools;

use clap::Args;
use cordis_mcp::{Focus, Listener};

use crate::app::{App, Exit, Trust};
use crate::control::{self, Reply, Request};
use crate::logging;

#[derive(Args, Clone, Copy)]
pub struct Common {
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
    /// Use the running `serve` or `chat` of this config instead of starting its servers
    #[arg(long)]
    pub attach: bool,
}

/// Has a request carried out, by a host of our own or by one that is running.
async fn consult(
    app: &App,
    common: Common,
    focus: Focus,
    request: Request,
    listener: Listener,
) -> anyhow::Result<Reply> {
    if common.attach {
        let mut reply = None;
        // Hosts of one config can differ in their overlays.
        for host in control::running_hosts(app)? {
            if !matches!(reply.insert(host.ask(&request, &listener).await), Reply::Refused { exit: Exit::Usage, .. }) {
                break;
            }
        }
        return Ok(reply.expect("there is at least one host"));
    }
    let host = app.start(app.builder(Trust::ThisFolder).focus(focus))?;
    host.settled().await?;
    Ok(control::execute(host, request, listener).await)
}

/// For a reply that is not the one that was asked for.
fn refused(reply: Reply) -> Exit {
    let (exit, message) = match reply {
        Reply::Refused { exit, message } => (exit, message),
        _ => (Exit::Failed, "the running host is of another version; restart it".into()),
    };
    logging::last_word(&message);
    exit
}
