//! Finds what keeps a connected entry from working.

use std::collections::BTreeMap;

use cordis_os::files::find_executable;

use super::entry;
use super::error::Obstacle;
use super::file::AgentFile;
use super::launch::Gateway;
use super::record::{Connection, Record};
use super::rows::Rows;

/// A fault of a connected entry.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message says what it means")]
pub enum Problem {
    #[error("it no longer goes through cordis-mcp")]
    Replaced,
    #[error("it runs {0}, which is not there or cannot be run")]
    NoProgram(String),
    #[error("its row {0} is gone from the config")]
    NoRow(String),
    #[error("its row {0} is disabled")]
    DisabledRow(String),
    #[error("it does not pass {0}, which its row needs")]
    NotPassed(String),
    #[error(transparent)]
    CannotLaunch(Obstacle),
}

/// `rows` are those of the connection's config. An entry that the user has removed or turned off has no problem.
pub fn inspect(
    record: &Record,
    connection: &Connection,
    file: &AgentFile,
    gateway: &Gateway,
    rows: &Rows,
) -> Result<(), Problem> {
    let name = record.present_name(file, connection);
    let Some(written) = file.entry(name.as_ref().unwrap_or(&connection.name)) else { return Ok(()) };
    if entry::is_turned_off(written) {
        return Ok(());
    }
    if name.is_none() {
        return Err(Problem::Replaced);
    }
    let program = entry::command_line(written).first().copied().unwrap_or_default();
    // An absolute path replaces each folder that it is joined to.
    let search_path = gateway.environment.var("PATH").unwrap_or_default();
    if find_executable(program, search_path, gateway.environment.folder()).is_none() {
        return Err(Problem::NoProgram(program.into()));
    }
    let row = connection.row_in(written, rows);
    let needs = rows.needs(row).ok_or_else(|| Problem::NoRow(row.into()))?;
    if rows.enabled_name(row).is_none() {
        return Err(Problem::DisabledRow(row.into()));
    }
    let launch = gateway.launch(file.agent, row, &needs, &BTreeMap::new()).map_err(Problem::CannotLaunch)?;
    let missing: Vec<_> = launch.variable_names().filter(|name| !entry::passes(file.agent, written, name)).collect();
    if missing.is_empty() { Ok(()) } else { Err(Problem::NotPassed(missing.join(", "))) }
}
