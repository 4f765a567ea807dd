//! Decides what becomes of each entry in an agent's file. Nothing here writes or starts anything.

use std::collections::BTreeMap;

use cordis_config::Node;
use serde_json::Value;

use super::entry;
use super::error::Obstacle;
use super::file::AgentFile;
use super::launch::{Gateway, Launch};
use super::record::{Connection, Record};
use super::row_edit::RowEdit;
use super::rows::Rows;
use super::source::{self, Source};
use crate::error::FileError;
use crate::server::{DEFAULT_TIMEOUT_MS, Server};

/// What would change for one file.
#[derive(Default)]
pub struct Plan {
    /// The entries to write.
    pub changes: Vec<Change>,
    /// The rows to add for them.
    pub new_rows: Vec<NewRow>,
    /// What their existing rows lack.
    pub row_edits: Vec<RowEdit>,
    /// The name of each entry that stays as it is, and why.
    pub left: Vec<(String, Obstacle)>,
    /// The entries that serve all rows, through which the agent would see a moved server a second time.
    pub serving_all_rows: Vec<String>,
}

impl Plan {
    fn push(&mut self, name: &str, outcome: Result<Change, Obstacle>) {
        match outcome {
            Ok(change) => self.changes.push(change),
            Err(obstacle) => self.left.push((name.into(), obstacle)),
        }
    }
}

/// An entry to write.
#[derive(Clone)]
pub struct Change {
    /// Its name in the agent's file.
    pub name: String,
    /// The `serverName` of its row.
    pub row: String,
    /// What it has been so far.
    pub kind: ChangeKind,
    /// What it will run.
    pub launch: Launch,
    /// The entry as it was read; null for a new one.
    pub(super) before: Value,
}

/// The kinds of [`Change`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    /// Its server moves into a row.
    Moved,
    /// The agent did not have this row.
    Added,
    /// It is connected, but the gateway has moved or the row needs another variable.
    Updated,
}

/// A row to add.
pub struct NewRow {
    /// The server, with its secrets still in it.
    pub server: Server,
    /// A row with which to try it first. This one gives up on a start when the entry says so.
    pub trial: Node,
}

/// The rows that an agent is to get although it did not have them.
#[derive(Clone)]
pub enum Additions {
    /// The rows with these `serverName`s or ids.
    Named(Vec<String>),
    /// All enabled rows, except those whose names the agent has for other servers.
    All,
}

/// Plans one file after another. Later files share the rows that were planned for earlier ones.
pub struct Planner<'a> {
    /// What entries are pointed at.
    pub gateway: &'a Gateway,
    /// The entries that are connected already.
    pub record: &'a Record,
    /// The config's rows.
    pub rows: &'a mut Rows,
}

impl Planner<'_> {
    /// Plans to move the file's servers into rows. `others` are the agent's other files.
    pub fn moves(&mut self, file: &AgentFile, others: &[&AgentFile]) -> Result<Plan, FileError> {
        let mut plan = Plan::default();
        for (name, source) in source::read(file, &self.gateway.environment)? {
            let name = &name;
            let before = file.entry(name).unwrap_or(&Value::Null);
            let is_merged = file.agent.merges_files && others.iter().any(|other| other.entry(name).is_some());
            let outcome = match (self.record.connection_of(file, name), source) {
                (Some(connection), _) => self.update(file, name, before, connection),
                (None, Ok(_) | Err(Obstacle::Unreadable(_))) if is_merged => Err(Obstacle::InSeveralFiles),
                (None, Ok(source)) => self.move_server(file, name, before, source, &mut plan),
                (None, Err(obstacle)) => Err(obstacle),
            };
            if matches!(outcome, Err(Obstacle::RunsGateway)) && self.serves_all_rows(before) {
                plan.serving_all_rows.push(name.clone());
            }
            plan.push(name, outcome);
        }
        Ok(plan)
    }

    /// Plans an entry for each wanted row that the agent does not have. `moved` are the rows of its planned moves.
    pub fn additions(&self, file: &AgentFile, others: &[&AgentFile], wanted: &Additions, moved: &[String]) -> Plan {
        let mut rows: Vec<_> = self.rows.enabled_names().collect();
        if let Additions::Named(names) = wanted {
            rows.retain(|row| names.iter().any(|name| self.rows.enabled_name(name) == Some(row)));
        }
        // Files in other folders are those of another edition of the agent.
        let neighbours = others.iter().copied().filter(|other| other.path.parent() == file.path.parent());
        let entries: Vec<_> = neighbours.chain([file]).flat_map(AgentFile::entries).collect();
        let program = self.gateway.program.to_string_lossy();

        let mut plan = Plan::default();
        for row in rows {
            if moved.iter().any(|it| it == row)
                || entries.iter().any(|(_, it)| entry::serve_arguments(it, &program).contains(&row))
            {
                continue;
            }
            if entries.iter().all(|(name, _)| *name != row) {
                plan.push(row, self.change(file, row, row, ChangeKind::Added, &BTreeMap::new()));
            } else if matches!(wanted, Additions::Named(_)) {
                plan.push(row, Err(Obstacle::NameTaken));
            }
        }
        plan
    }

    fn move_server(
        &mut self,
        file: &AgentFile,
        name: &str,
        before: &Value,
        Source { mut server, references }: Source,
        plan: &mut Plan,
    ) -> Result<Change, Obstacle> {
        let config = self.gateway.config.as_deref();
        if let Some((row, edits)) = self.rows.share(&server, |row| self.record.uses_row(config, row)) {
            let change = self.change(file, name, &row, ChangeKind::Moved, &references)?;
            for edit in edits {
                match plan.new_rows.iter_mut().find(|new| new.server.name == row) {
                    // Two entries of one file can differ only in the time that they allow for a start or a call.
                    Some(NewRow { server: planned, .. }) => {
                        planned.call_timeout_ms = planned.call_timeout_ms.max(server.call_timeout_ms);
                        planned.startup_timeout_ms = planned.startup_timeout_ms.max(server.startup_timeout_ms);
                    }
                    None => plan.row_edits.push(edit),
                }
            }
            return Ok(Change { before: before.clone(), ..change });
        }
        // Some agents wait ten minutes for a start, which is too long for a person who is watching.
        let is_stated = ["startup_timeout_sec", "startup_timeout_ms"].iter().any(|key| before.get(key).is_some());
        let startup_timeout_of_entry = server.startup_timeout_ms.filter(|it| is_stated || *it < DEFAULT_TIMEOUT_MS);
        self.rows.add(&mut server, file.agent.id);
        let change = self.change(file, name, &server.name, ChangeKind::Moved, &references)?;
        let startup_timeout_of_row = std::mem::replace(&mut server.startup_timeout_ms, startup_timeout_of_entry);
        let trial = server.to_row(&server.name);
        server.startup_timeout_ms = startup_timeout_of_row;
        plan.new_rows.push(NewRow { server, trial });
        Ok(Change { before: before.clone(), ..change })
    }

    fn update(
        &self,
        file: &AgentFile,
        name: &str,
        before: &Value,
        connection: &Connection,
    ) -> Result<Change, Obstacle> {
        if connection.config != self.gateway.config {
            return Err(Obstacle::Connected);
        }
        let row = connection.row_in(before, self.rows);
        let mut change = self.change(file, name, row, ChangeKind::Updated, &BTreeMap::new())?;
        // A program that the user has put in front of ours stays, and so does another path to the same file.
        let program = entry::command_line(before).first().copied().unwrap_or_default();
        if program != connection.program() || cordis_os::files::is_same_path(program.as_ref(), &self.gateway.program) {
            change.launch.program = program.into();
        }
        if entry::updated(file.agent, before, &change.launch) == *before {
            return Err(Obstacle::Connected);
        }
        Ok(Change { before: before.clone(), ..change })
    }

    fn change(
        &self,
        file: &AgentFile,
        name: &str,
        row: &str,
        kind: ChangeKind,
        references: &BTreeMap<String, String>,
    ) -> Result<Change, Obstacle> {
        let needs = self.rows.needs(row).ok_or_else(|| Obstacle::RowIsGone(row.into()))?;
        let launch = self.gateway.launch(file.agent, row, &needs, references)?;
        Ok(Change { name: name.into(), row: row.into(), kind, launch, before: Value::Null })
    }

    fn serves_all_rows(&self, gateway_entry: &Value) -> bool {
        let words = entry::command_line(gateway_entry);
        !words.iter().any(|word| self.rows.get(word).is_some() || ["--config", "-c"].contains(word))
    }
}
