//! `reload`: restarts rows in the running hosts, and their shared servers.

use clap::Args;
use cordis_host::text::printable;
use cordis_host::{Focus, Listener, RowStatus};
use cordis_sharing::SocketFolder;
use futures_util::future::join_all;

use super::consult::refused;
use crate::app::App;
use crate::control::{self, Reply, Request, Running};
use crate::exit::Exit;
use crate::sources::Trust;
use crate::terminal::Activity;

#[derive(Args)]
pub struct Options {
    /// The id or serverName of the row, or the id of a group [default: all rows that have given up]
    #[arg(value_name = "ROW_ID")]
    row: Option<String>,
}

struct Report {
    text: String,
    exit: Exit,
}

impl Report {
    /// `place` says where the row runs, as the start of a line.
    fn add(&mut self, place: &str, row: RowStatus) {
        self.text += &format!("{place}restarted {}, which is {}", row.id, row.state);
        if !row.state.is_healthy() {
            self.exit = Exit::Failed;
            self.text.extend(row.error.map(|cause| format!(": {cause}")));
        }
        self.text.push('\n');
    }
}

pub async fn run(app: &App, Options { row }: Options) -> anyhow::Result<Exit> {
    let activity = Activity::new("restarting");
    let hosts = control::running_hosts(app);
    // All shared servers end before any row restarts, or one host would end the server that another has just started.
    let stopped = match &row {
        Some(row) => stop_shared_servers(app, hosts.as_deref().unwrap_or_default(), row).await,
        None => Vec::new(),
    };
    let hosts = if stopped.is_empty() { hosts? } else { hosts.unwrap_or_default() };
    let replies = ask_all(&hosts, &Request::Restart { row }).await;
    let mut report = Report { text: String::new(), exit: Exit::Done };
    if hosts.is_empty() {
        for row in stopped {
            report.add("", start_shared_server(app, &row.id).await?);
        }
    }
    drop(activity);

    let mut refusal = None;
    for (host, reply) in hosts.iter().zip(replies) {
        let place = format!("host {}: ", host.identity.pid);
        if let Reply::Status { refused_edit: Some(fault), .. } = &reply {
            tracing::error!("{fault}");
        }
        match reply {
            Reply::Status { rows, .. } if rows.is_empty() => report.text += &format!("{place}no row has given up\n"),
            Reply::Status { rows, .. } => rows.into_iter().for_each(|row| report.add(&place, row)),
            unknown @ Reply::Refused { exit: Exit::Usage, .. } => refusal = Some(unknown),
            other => report.exit = refused(other),
        }
    }
    // A row from an overlay is known to only some hosts.
    if let Some(refusal) = refusal.filter(|_| report.text.is_empty() && report.exit == Exit::Done) {
        return Ok(refused(refusal));
    }
    app.finish_with(printable(&report.text).into_owned()).await?;
    Ok(report.exit)
}

async fn ask_all(hosts: &[Running], request: &Request) -> Vec<Reply> {
    let listener = Listener::default();
    join_all(hosts.iter().map(|host| host.ask(request, &listener))).await
}

/// Each host ends the server of the row as that host has evaluated it, and so does this command, for the server that
/// `call` uses. Returns the rows whose server this command has ended.
async fn stop_shared_servers(app: &App, hosts: &[Running], row: &str) -> Vec<RowStatus> {
    if SocketFolder::list(&app.environment).is_empty() {
        return Vec::new();
    }
    let request = Request::StopShared { row: row.into() };
    let stop_own = async {
        let host = app.start(app.builder(Trust::ThisFolder).focus(Focus::Nothing)).ok()?;
        Some(control::execute(host, request.clone(), Listener::default()).await)
    };
    match tokio::join!(stop_own, ask_all(hosts, &request)) {
        (Some(Reply::Status { rows, .. }), _) => rows,
        _ => Vec::new(),
    }
}

/// The server stays when this command has left it.
async fn start_shared_server(app: &App, id: &str) -> anyhow::Result<RowStatus> {
    let host = app.reading_config(|| app.builder(Trust::ThisFolder).focus(Focus::Row(id.into())).start())?;
    host.attempted(id).await;
    let status = host.row(id);
    host.shutdown().await;
    Ok(status?)
}
