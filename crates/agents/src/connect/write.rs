//! Edits an agent's file and the record together.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::agent::Agent;
use super::edit::{Hunk, with_entry, with_entry_undone};
use super::entry;
use super::error::ConnectError;
use super::file::AgentFile;
use super::plan::{Change, ChangeKind};
use super::record::{Connection, LockedRecord, Record};
use crate::error::WriteError;
use crate::file::LockedFile;
use crate::syntax::Syntax;

/// A running agent may save its file at any time. Each attempt starts from what is there by then.
const MAX_ATTEMPTS: usize = 10;

/// What `disconnect` does with an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Undone {
    /// It has its own server again.
    Restored,
    /// The agent did not have it before.
    Removed,
    /// It has been removed or given another server since, and stays so.
    Left,
}

/// The name of each entry, and what becomes of it.
type UndoneEntries = Vec<(String, Undone)>;

/// Writes the entries, whose rows must be in `config`. Returns the path of the backup, and the names of the entries that
/// were left because they are no longer as they were planned for.
pub fn connect(
    locked: &mut LockedRecord,
    agent: &'static Agent,
    path: &Path,
    config: Option<&Path>,
    changes: &[Change],
) -> Result<(Option<PathBuf>, Vec<String>), ConnectError> {
    let earlier = locked.record.clone();
    let mut outdated = Vec::new();
    let outcome = rewrite(locked, agent, path, |mut file, locked| {
        let mut record = earlier.clone();
        outdated.clear();
        // Undoing the edits must leave valid JSON, which an empty file is not.
        if file.text.trim().is_empty() && agent.client().syntax() == Syntax::Json {
            file = file.with_text("{}\n".into())?;
        }
        for change in changes {
            if entry::have_same_server(file.entry(&change.name).unwrap_or(&Value::Null), &change.before) {
                file = apply(&file, change, config, &mut record)?;
            } else {
                outdated.push(change.name.clone());
            }
        }
        locked.save(record)?;
        Ok(file)
    });
    if outcome.is_err() {
        // A record of entries that were never written does no harm, so a failure to take it back is none either.
        let _ = locked.save(earlier);
    }
    Ok((outcome?, outdated))
}

fn apply(
    file: &AgentFile,
    change: &Change,
    config: Option<&Path>,
    record: &mut Record,
) -> Result<AgentFile, ConnectError> {
    let Change { name, row, launch, .. } = change;
    let current = file.entry(name).unwrap_or(&Value::Null);
    let is_this_entry = |connection: &Connection| connection.is_in(file) && connection.name == *name;
    if change.kind == ChangeKind::Updated {
        for connection in record.connections.iter_mut().filter(|connection| is_this_entry(connection)) {
            connection.written = entry::updated(file.agent, &connection.written, launch);
        }
        return with_entry(file, name, Some(&entry::updated(file.agent, current, launch)));
    }
    let written = entry::connected(file.agent, current, launch);
    let edited = with_entry(file, name, Some(&written))?;
    record.connections.retain(|connection| !is_this_entry(connection));
    record.connections.push(Connection {
        agent: file.agent.id.into(),
        file: file.path.clone(),
        name: name.clone(),
        row: row.clone(),
        config: config.map(Into::into),
        original: current.clone(),
        written,
        hunk: Some(Hunk::between(&file.text, &edited.text)),
    });
    Ok(edited)
}

/// Puts back the original entries of one file. Returns the path of the backup, and what became of each entry.
pub fn disconnect(
    locked: &mut LockedRecord,
    agent: &'static Agent,
    path: &Path,
) -> Result<(Option<PathBuf>, UndoneEntries), ConnectError> {
    let file = AgentFile::read(agent, path)?;
    let mut entries = Vec::new();
    let mut backup = None;
    let is_present = |it: &Connection| it.is_in(&file) && locked.record.present_name(&file, it).is_some();
    if locked.record.connections.iter().any(is_present) {
        backup = rewrite(locked, agent, path, |file, locked| undo(&locked.record, file, &mut entries))?;
    } else {
        entries = plan_disconnect(&locked.record, &file)?;
    }
    let mut record = locked.record.clone();
    record.connections.retain(|connection| !connection.is_in(&file));
    locked.save(record)?;
    Ok((backup, entries))
}

/// What [`disconnect`] would do with each entry.
pub fn plan_disconnect(record: &Record, file: &AgentFile) -> Result<UndoneEntries, ConnectError> {
    let mut entries = Vec::new();
    undo(record, file.clone(), &mut entries)?;
    Ok(entries)
}

fn undo(record: &Record, mut file: AgentFile, entries: &mut UndoneEntries) -> Result<AgentFile, ConnectError> {
    entries.clear();
    // The last edit is undone first, as it may have touched the text of the one before.
    let connections: Vec<_> = record.connections.iter().filter(|connection| connection.is_in(&file)).collect();
    for connection in connections.into_iter().rev() {
        let Connection { original, written, hunk, .. } = connection;
        let Some(name) = record.present_name(&file, connection) else {
            entries.push((connection.name.clone(), Undone::Left));
            continue;
        };
        let current = file.entry(&name).filter(|_| !original.is_null());
        let restored = current.map(|current| entry::restored(file.agent, original, written, current));
        file = with_entry_undone(&file, &name, restored.as_ref(), hunk.as_ref())?;
        entries.push((name, if restored.is_some() { Undone::Restored } else { Undone::Removed }));
    }
    entries.reverse();
    Ok(file)
}

/// Replaces a file with what `edit` makes of it, in one step. Returns the path of the backup, if there was a file.
fn rewrite(
    locked: &mut LockedRecord,
    agent: &'static Agent,
    path: &Path,
    mut edit: impl FnMut(AgentFile, &mut LockedRecord) -> Result<AgentFile, ConnectError>,
) -> Result<Option<PathBuf>, ConnectError> {
    let mut backup = None;
    for _ in 0..MAX_ATTEMPTS {
        let on_disk = LockedFile::open(path)?;
        let file = AgentFile::parse(agent, path, on_disk.text.clone())?;
        if let Some(bytes) = on_disk.bytes().filter(|_| backup.is_none()) {
            backup = Some(locked.back_up(&file, bytes)?);
        }
        let edited = edit(file, locked)?;
        let bytes = on_disk.encode(&edited.text);
        cordis_config::decode_text(&bytes).map_err(|cause| ConnectError::WouldBeUnreadable(cause.to_string()))?;
        match on_disk.replace(&bytes) {
            Ok(()) => return Ok(backup),
            Err(WriteError::ChangedMeanwhile) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(WriteError::ChangedMeanwhile.into())
}
