use clap::Args;
use cordis_mcp::text::printable;
use cordis_mcp::{Listener, RowState, RowStatus};
use serde::Serialize;

use super::consult::{Common, refused};
use crate::app::App;
use crate::control::{self, Reply, Request};
use crate::exit::Exit;
use crate::sources::Trust;
use crate::terminal::{self, Activity, table};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    status: RowStatus,
    /// The process of the running host.
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<u32>,
}

pub async fn run(app: &App, Options { common }: Options) -> anyhow::Result<Exit> {
    let (mut rows, mut is_misconfigured, mut all_answered) = (Vec::new(), false, true);
    if common.attach {
        for running in control::running_hosts(app)? {
            let host = Some(running.identity.pid);
            match running.ask(&Request::Status, &Listener::default()).await {
                Reply::Status { rows: statuses, refused_edit } => {
                    is_misconfigured |= statuses.iter().any(|status| status.state == RowState::Invalid);
                    rows.extend(statuses.into_iter().map(|status| Row { status, host }));
                    is_misconfigured |= refused_edit.inspect(|fault| tracing::error!("{fault}")).is_some();
                }
                other => {
                    refused(other);
                    all_answered = false;
                }
            }
        }
    } else {
        let _activity = Activity::new("starting the servers");
        let host = app.start(app.builder(Trust::ThisFolder))?;
        host.all_attempted().await;
        is_misconfigured = host.settled().await.is_err() || !host.faults().is_empty();
        rows.extend(host.status().into_iter().map(|status| Row { status, host: None }));
    }
    if rows.is_empty() && !all_answered {
        return Ok(Exit::Failed);
    }
    let shown = if common.json { terminal::json_for_stdout(serde_json::to_string(&rows)?) } else { show(&rows) };
    app.finish_with(shown).await?;
    let is_ready = rows.iter().all(|row| {
        matches!(row.status.state, RowState::Ready | RowState::Sleeping | RowState::Disabled | RowState::Idle)
    });
    Ok(match (is_misconfigured, is_ready && all_answered) {
        (true, _) => Exit::Usage,
        (false, false) => Exit::Failed,
        (false, true) => Exit::Done,
    })
}

fn show(rows: &[Row]) -> String {
    if rows.is_empty() {
        tracing::warn!("there are no rows; `cordis-mcp import` and `cordis-mcp add` make some");
    }
    let of_host = |rows: &[Row]| {
        let title = rows[0].host.map(|pid| format!("Host {pid}\n")).unwrap_or_default();
        let errors =
            rows.iter().filter_map(|row| Some(format!("\n{}: {}\n", row.status.id, row.status.error.as_ref()?)));
        let header = ["ROW", "STATE", "PROTOCOL", "PID", "TOOLS", "RESTARTS", "NEXT RETRY"];
        title + &table(header, rows.iter().map(|row| cells(&row.status))) + &printable(&errors.collect::<String>())
    };
    rows.chunk_by(|a, b| a.host == b.host).map(of_host).collect::<Vec<_>>().join("\n")
}

fn cells(row: &RowStatus) -> [String; 7] {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    [
        row.id.clone(),
        row.state.to_string(),
        or_dash(row.protocol.clone()),
        or_dash(row.pid.map(|pid| pid.to_string())),
        row.tools.to_string(),
        row.restarts.to_string(),
        or_dash(row.retry_in_ms.map(|millis| format!("in {:.1} s", millis as f64 / 1000.0))),
    ]
}
