//! `disconnect`: gives agents their original entries back.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use cordis_agents::connect::{Agent, AgentFile, LockedRecord, Record, Undone, disconnect, plan_disconnect};

use super::connect::report::{line, title};
use super::connect::setup::{agent_parser, is_chosen, lock_record};
use super::import::write::shell_quoted;
use crate::app::App;
use crate::exit::Exit;
use crate::logging;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordis-mcp disconnect codex")]
pub struct Options {
    /// [default: all that are connected]
    #[arg(value_name = "AGENT", value_parser = agent_parser())]
    agents: Vec<&'static Agent>,
    /// Show the changes, but write nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    let record = Record::read(&app.environment)?;
    let chosen = record.connections.iter().filter(|connection| is_chosen(&options.agents, &connection.agent));
    let files: BTreeSet<_> = chosen.map(|connection| (&connection.agent, &connection.file)).collect();
    if files.is_empty() {
        app.finish_with("There is nothing to undo: no entry that `cordis-mcp connect` has written is on record.\n")
            .await?;
        return Ok(Exit::Done);
    }
    let mut locked = if options.dry_run { None } else { Some(lock_record(app).await?) };
    let mut out = String::new();
    let mut exit = Exit::Done;
    for (agent, path) in files {
        let outcome = undo(&record, locked.as_mut(), agent, path);
        match outcome.with_context(|| format!("{} is still connected", path.display())) {
            Ok(report) => out += &report,
            Err(error) => {
                logging::report_error(&error);
                exit = Exit::Failed;
            }
        }
    }
    if !out.is_empty() {
        out += match locked {
            Some(_) => "Restart the agents. The rows are still in the config; `cordis-mcp remove NAME` removes one.\n",
            None => "Nothing was written.\n",
        };
    }
    app.finish_with(out).await?;
    Ok(exit)
}

/// Without `locked`, it only says what it would do.
fn undo(record: &Record, locked: Option<&mut LockedRecord>, agent: &str, path: &Path) -> anyhow::Result<String> {
    let agent = Agent::with_id(agent).context("another version of cordis-mcp has connected it; use that one")?;
    let file = AgentFile::read(agent, path)?;
    let would_be = if locked.is_some() { "" } else { "would be " };
    let (backup, entries) = match locked {
        Some(locked) => disconnect(locked, agent, path)?,
        None => (None, plan_disconnect(record, &file)?),
    };
    let mut out = title(&file);
    for (name, undone) in entries {
        out += &line(&match undone {
            Undone::Restored => format!("{name}: {would_be}restored"),
            Undone::Removed => format!("{name}: {would_be}removed, as the agent did not have it before"),
            Undone::Left => format!("{name}: left as it is, because it has been removed or replaced since"),
        });
    }
    out.extend(backup.map(|backup| line(&format!("Backup: {}", shell_quoted(&backup)))));
    Ok(out + "\n")
}
