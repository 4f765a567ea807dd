//! `status`: where each row stands, once or as it changes.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use cordis_gateway::Catalogs;
use cordis_host::text::{printable, safe_line};
use cordis_host::{Host, Listener, RowState, RowStatus};
use cordis_os::process::ProcessTable;
use serde::Serialize;

use super::consult::Common;
use crate::app::App;
use crate::control::{self, Reply, Request};
use crate::exit::Exit;
use crate::logging;
use crate::sources::Trust;
use crate::terminal::{self, Activity, table};

const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// Moves the cursor to the top of the terminal, and erases what follows it.
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Args)]
pub struct Options {
    /// Stay up, and show each change
    #[arg(long)]
    pub watch: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    #[serde(flatten)]
    status: RowStatus,
    /// What the server's process and its descendants hold.
    memory_bytes: Option<u64>,
    /// The process of the running host.
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<u32>,
}

/// All rows at one moment.
#[derive(Default)]
struct Report {
    rows: Vec<Row>,
    /// Why a running host has not applied the last edit of its config.
    refused_edits: Vec<String>,
    /// Why a running host has not answered.
    failures: Vec<String>,
}

pub async fn run(app: &App, Options { watch, common }: Options) -> anyhow::Result<Exit> {
    if watch {
        return keep_showing(app, common).await;
    }
    let mut is_misconfigured = false;
    let report = if common.attach {
        Report::of_running_hosts(app).await?
    } else {
        app.warn_if_own_config_is_hidden();
        if !common.json && control::running_hosts(app).is_ok() {
            tracing::warn!("this starts servers of its own; `status --attach` shows those that your agents are using");
        }
        let _activity = Activity::new("starting the servers");
        let host = app.start(Catalogs::Store.apply(app.builder(Trust::ThisFolder)))?;
        host.all_attempted().await;
        is_misconfigured = host.settled().await.is_err() || !host.faults().is_empty();
        let mut report = Report::of_own_host(host);
        // This host ends now, so no retry will come.
        report.rows.iter_mut().for_each(|row| row.status.retry_in_ms = None);
        report
    };
    for problem in report.problems() {
        logging::report_error(problem);
    }
    if report.rows.is_empty() && !report.failures.is_empty() {
        return Ok(Exit::Failed);
    }
    if report.rows.is_empty() && !common.json {
        tracing::warn!("there are no rows; `cordis-mcp import` and `cordis-mcp add` make some");
    }
    app.finish_with(report.show(common.json)?).await?;
    Ok(if is_misconfigured { Exit::Usage } else { report.exit_status() })
}

/// A terminal is drawn anew. Anything else gets one report after another, each time that something has changed.
async fn keep_showing(app: &App, common: Common) -> anyhow::Result<Exit> {
    let own_host = if common.attach {
        None
    } else {
        Some(app.start(Catalogs::Store.apply(app.builder(Trust::ThisFolder)).watch())?)
    };
    let redraws = io::stdout().is_terminal() && !common.json;
    let mut last_frame = None;
    loop {
        let report = match own_host {
            Some(host) => Report::of_own_host(host),
            // Hosts come and go with their agents.
            None => Report::of_running_hosts(app)
                .await
                .unwrap_or_else(|absence| Report { failures: vec![absence.to_string()], ..Report::default() }),
        };
        let mut frame = report.show(common.json)?;
        if !common.json {
            frame.extend(report.problems().map(|problem| format!("\n{}\n", safe_line(problem))));
            frame.push('\n');
        }
        if redraws || last_frame.as_ref() != Some(&frame) {
            let text = if redraws { [CLEAR_SCREEN, &frame].concat() } else { frame.clone() };
            match tokio::task::spawn_blocking(move || terminal::write_stdout(text)).await? {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Exit::Done),
                written => written.context("cannot write the status")?,
            }
        }
        last_frame = Some(frame);
        tokio::time::sleep(REFRESH_INTERVAL).await;
    }
}

impl Report {
    fn of_own_host(host: &Host) -> Self {
        let mut report = Self::default();
        report.add(host.status(), None);
        report.refused_edits.extend(host.refused_edit().map(|fault| fault.to_string()));
        report
    }

    async fn of_running_hosts(app: &App) -> anyhow::Result<Self> {
        let mut report = Self::default();
        for running in control::running_hosts(app)? {
            let pid = running.identity.pid;
            match running.ask(&Request::Status, &Listener::default()).await {
                Reply::Status { rows, refused_edit } => {
                    report.add(rows, Some(pid));
                    report.refused_edits.extend(refused_edit);
                }
                Reply::Refused { message, .. } => report.failures.push(message),
                _ => report.failures.push(format!("host {pid} is of another version; restart it")),
            }
        }
        Ok(report)
    }

    fn add(&mut self, statuses: Vec<RowStatus>, host: Option<u32>) {
        let processes = std::cell::LazyCell::new(ProcessTable::read);
        for status in statuses {
            let memory_bytes = status.pid.and_then(|pid| processes.memory_of_tree(pid));
            self.rows.push(Row { status, memory_bytes, host });
        }
    }

    fn problems(&self) -> impl Iterator<Item = &String> {
        self.refused_edits.iter().chain(&self.failures)
    }

    fn exit_status(&self) -> Exit {
        let mut states = self.rows.iter().map(|row| row.status.state);
        let is_fine = |state: RowState| state.is_healthy() || matches!(state, RowState::Disabled | RowState::Idle);
        if !self.refused_edits.is_empty() || states.clone().any(|state| state == RowState::Invalid) {
            Exit::Usage
        } else if self.failures.is_empty() && states.all(is_fine) {
            Exit::Done
        } else {
            Exit::Failed
        }
    }

    fn show(&self, as_json: bool) -> serde_json::Result<String> {
        if as_json {
            return Ok(terminal::json_for_stdout(serde_json::to_string(&self.rows)?));
        }
        let tables: Vec<_> = self.rows.chunk_by(|one, next| one.host == next.host).map(table_of_host).collect();
        Ok(tables.join("\n"))
    }
}

fn table_of_host(rows: &[Row]) -> String {
    let title = rows[0].host.map(|pid| format!("Host {pid}\n")).unwrap_or_default();
    let errors = rows.iter().filter_map(|row| Some(format!("\n{}: {}\n", row.status.id, row.status.error.as_ref()?)));
    let header = ["ROW", "STATE", "PROTOCOL", "PID", "TOOLS", "SCOPE", "CLIENTS", "MEMORY", "RESTARTS", "NEXT RETRY"];
    title + &table(header, rows.iter().map(cells)) + &printable(&errors.collect::<String>())
}

fn cells(Row { status, memory_bytes, .. }: &Row) -> [String; 10] {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    [
        status.id.clone(),
        status.state.to_string(),
        or_dash(status.protocol.clone()),
        or_dash(status.pid.map(|pid| pid.to_string())),
        status.tools.to_string(),
        or_dash(status.scope.clone()),
        or_dash(status.clients.map(|clients| clients.to_string())),
        or_dash(memory_bytes.map(|bytes| format!("{} MiB", bytes.div_ceil(1 << 20)))),
        status.restarts.to_string(),
        or_dash(status.retry_in_ms.map(|millis| format!("in {:.1} s", millis as f64 / 1000.0))),
    ]
}
