//! What the commands share that make one request of a host.

use clap::Args;
use cordis_gateway::Catalogs;
use cordis_host::{Focus, Listener};
use serde_json::Value;

use crate::app::App;
use crate::control::{self, Reply, Request};
use crate::exit::Exit;
use crate::logging;
use crate::sources::Trust;
use crate::terminal::{self, Activity};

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
pub async fn consult(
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
    let host = match app.host() {
        Some(host) => host,
        None if matches!(request, Request::Tools { .. } | Request::SearchableTools) => {
            app.start(Catalogs::Store.apply(app.builder(Trust::ThisFolder)).focus(focus))?
        }
        None => app.start(app.builder(Trust::ThisFolder).focus(focus))?,
    };
    host.settled().await?;
    Ok(control::execute(host, request, listener).await)
}

/// Makes requests of MCP itself, each a method and its params, and gives their results as JSON. The first refusal is
/// reported, and gives the exit status.
pub async fn mcp_request<const N: usize>(
    app: &App,
    common: Common,
    focus: Focus,
    requests: [(&str, Value); N],
) -> anyhow::Result<Result<[String; N], Exit>> {
    let mut results = [const { String::new() }; N];
    for ((method, params), result) in requests.into_iter().zip(&mut results) {
        let activity = Activity::new("asking the servers");
        let request = Request::Mcp { method: method.into(), params: params.to_string() };
        let reply = consult(app, common, focus.clone(), request, terminal::listener(&activity)).await?;
        drop(activity);
        match reply {
            Reply::Mcp(json) => *result = json,
            other => return Ok(Err(refused(other))),
        }
    }
    Ok(Ok(results))
}

/// For a reply that is not the one that was asked for.
pub fn refused(reply: Reply) -> Exit {
    let (exit, message) = match reply {
        Reply::Refused { exit, message } => (exit, message),
        _ => (Exit::Failed, "the running host is of another version; restart it".into()),
    };
    logging::report_error(&message);
    exit
}
