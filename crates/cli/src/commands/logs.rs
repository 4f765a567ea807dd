//! `logs`: what servers have written to standard error, and their starts and exits.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use console::style;
use cordis_host::Focus;
use cordis_host::text::safe_line;
use cordis_record::{LogEntry, LogReader};

use super::follow::{self, Listing};
use crate::app::App;
use crate::exit::Exit;
use crate::paths;
use crate::sources::Trust;

#[derive(Args)]
#[command(after_help = "Example:\n  cordis-mcp logs github -f")]
pub struct Options {
    /// Show only this server: a serverName or a row's id
    name: Option<String>,
    #[command(flatten)]
    follow: follow::Options,
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    let state = paths::state()?;
    let server = options.name.map(|name| server_named(app, &state, name)).transpose()?;
    let logs = Logs { reader: LogReader::new(&state, server.as_deref()), folder: LogReader::folder(&state), server };
    follow::print(logs, options.follow).await
}

/// A log outlives its row, so the config is read only for a name that has no log.
fn server_named(app: &App, state: &Path, name: String) -> anyhow::Result<String> {
    if LogReader::servers(state).is_ok_and(|servers| servers.contains(&name)) {
        return Ok(name);
    }
    let row = app.start(app.builder(Trust::ThisFolder).focus(Focus::Nothing))?.row(&name)?;
    Ok(row.public_name().into())
}

struct Logs {
    reader: LogReader,
    folder: PathBuf,
    server: Option<String>,
}

impl Listing for Logs {
    type Entry = LogEntry;

    fn read_new(&mut self, wanted: usize) -> anyhow::Result<Vec<LogEntry>> {
        self.reader.read_new(wanted).with_context(|| format!("cannot read the logs in {}", self.folder.display()))
    }

    fn show(&mut self, entries: &[LogEntry]) -> String {
        let mut lines = String::new();
        for LogEntry { time, pid, stream, text, server, .. } in entries {
            let source = pid.map_or_else(|| server.clone(), |pid| format!("{server}[{pid}]"));
            let _ = write!(lines, "{} {} ", style(time).dim(), style(safe_line(&source)).cyan());
            // Each line that a server has written begins with its stream, so none can pass for an event.
            let _ = match stream.as_str() {
                "" => writeln!(lines, "{}", style(one_line(text)).bold()),
                _ => writeln!(lines, "{} {}", style(format!("{}:", one_line(stream))).dim(), one_line(text)),
            };
        }
        lines
    }

    fn explain_empty(&self) -> String {
        match &self.server {
            Some(name) => format!("{name} has no log yet; it gets one when it is started"),
            None => "there are no logs yet; a server gets one when it is started".into(),
        }
    }
}

/// Stored text is already printable, unless the file has been changed by something else.
fn one_line(text: &str) -> String {
    cordis_host::text::printable(text).replace('\n', " ")
}
