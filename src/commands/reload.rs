use clap::Args;
use cordis_mcp::Listener;
use cordis_mcp::text::printable;
use futures_util::future::join_all;

use super::consult::refused;
use crate::app::App;
use crate::control::{self, Reply, Request};
use crate::exit::Exit;
use crate::terminal::Activity;

#[derive(Args)]
pub struct Options {
    /// The id or serverName of the row, or the id of a group [default: all rows that have given up]
    #[arg(value_name = "ROW_ID")]
    row: Option<String>,
}

pub async fn run(app: &App, Options { row }: Options) -> anyhow::Result<Exit> {
    let (request, listener) = (Request::Restart { row }, Listener::default());
    let activity = Activity::new("restarting");
    let hosts = control::running_hosts(app)?;
    let replies =
        join_all(hosts.into_iter().map(async |host| (host.identity.pid, host.ask(&request, &listener).await))).await;
    drop(activity);
    let (mut report, mut exit, mut refusal) = (String::new(), Exit::Done, None);
    for (pid, reply) in replies {
        if let Reply::Status { refused_edit: Some(fault), .. } = &reply {
            tracing::error!("{fault}");
        }
        match reply {
            Reply::Status { rows, .. } if rows.is_empty() => report += &format!("host {pid}: no row has given up\n"),
            Reply::Status { rows, .. } => rows.into_iter().for_each(|row| {
                let cause = row.error.filter(|_| !row.state.is_healthy()).map(|cause| format!(": {cause}"));
                exit = if row.state.is_healthy() { exit } else { Exit::Failed };
                report +=
                    &format!("host {pid}: restarted {}, which is {}{}\n", row.id, row.state, cause.unwrap_or_default());
            }),
            unknown @ Reply::Refused { exit: Exit::Usage, .. } => refusal = Some(unknown),
            other => exit = refused(other),
        }
    }
    // A row from an overlay is known to only some hosts.
    if let Some(refusal) = refusal.filter(|_| report.is_empty() && exit == Exit::Done) {
        return Ok(refused(refusal));
    }
    app.finish_with(printable(&report).into_owned()).await?;
    Ok(exit)
}
