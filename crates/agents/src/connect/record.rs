//! The record of connected entries and of what they were before, and the backups of agents' files.
//!
//! Both may hold secrets, so they are in a folder that only the user can enter.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use cordis_os::Environment;
use cordis_os::files::private_options;
use cordis_os::folders::create_private;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::edit::Hunk;
use super::entry;
use super::error::ConnectError;
use super::file::AgentFile;
use super::rows::Rows;
use crate::error::WriteError;
use crate::file::LockedFile;

const VERSION: u64 = 1;
const FILE_NAME: &str = "connections.json";
/// For each agent.
const MAX_BACKUPS: usize = 10;

/// The entries that `connect` has written.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    version: u64,
    /// In the order in which they were written.
    pub connections: Vec<Connection>,
}

/// One entry that `connect` has written, or was about to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Connection {
    /// The agent's id.
    pub agent: String,
    /// The agent's file.
    pub file: PathBuf,
    /// The entry's name.
    pub name: String,
    /// The `serverName` of its row.
    pub row: String,
    /// The config that has the row, unless it is the user's.
    pub config: Option<PathBuf>,
    /// Null if the agent did not have the entry.
    pub(super) original: Value,
    pub(super) written: Value,
    /// How the file's text has changed.
    pub(super) hunk: Option<Hunk>,
}

impl Connection {
    pub(super) fn program(&self) -> &str {
        entry::command_line(&self.written).first().copied().unwrap_or_default()
    }

    pub(super) fn is_in(&self, file: &AgentFile) -> bool {
        self.agent == file.agent.id && self.file == file.path
    }

    /// Whether an entry still runs the gateway, for this row or for another that the user has chosen.
    pub(super) fn is_run_by(&self, entry: &Value) -> bool {
        !entry::serve_arguments(entry, self.program()).is_empty()
    }

    /// The row that such an entry names now.
    pub(super) fn row_in<'a>(&'a self, entry: &'a Value, rows: &Rows) -> &'a str {
        let arguments = entry::serve_arguments(entry, self.program());
        if arguments.contains(&self.row.as_str()) {
            return &self.row;
        }
        let known = arguments.iter().find(|word| rows.get(word).is_some());
        known.or(arguments.last()).copied().unwrap_or(self.row.as_str())
    }

    /// The variables whose values only the agent has, as it prompts for them or computes them.
    pub fn variables_of_agent(&self) -> impl Iterator<Item = &str> {
        let is_agents = |text: &str| ["${input:", "${config:", "${command:"].iter().any(|it| text.starts_with(it));
        let variables = self.written["env"].as_object().into_iter().flatten();
        variables.filter(move |(_, value)| value.as_str().is_some_and(is_agents)).map(|(name, _)| name.as_str())
    }
}

impl Record {
    /// It is empty until an agent has been connected.
    pub fn read(environment: &Environment) -> Result<Self, ConnectError> {
        let file = folder_of(environment)?.join(FILE_NAME);
        match fs::read(&file) {
            Ok(bytes) => Self::parse(&bytes, file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self { version: VERSION, connections: Vec::new() })
            }
            Err(cause) => Err(ConnectError::UnreadableRecord { file, cause }),
        }
    }

    /// `file` names it in errors, which never quote it.
    pub fn parse(bytes: &[u8], file: PathBuf) -> Result<Self, ConnectError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged = |error: serde_json::Error| ConnectError::DamagedRecord { file: file.clone(), line: error.line() };
        match serde_json::from_slice(bytes).map_err(damaged)? {
            Versioned { version: VERSION } => serde_json::from_slice(bytes).map_err(damaged),
            Versioned { version } => Err(ConnectError::RecordVersion { file, version }),
        }
    }

    /// The record of an entry that still runs the gateway.
    pub(super) fn connection_of(&self, file: &AgentFile, name: &str) -> Option<&Connection> {
        let entry = file.entry(name)?;
        self.connections.iter().find(|it| it.is_in(file) && it.name == name && it.is_run_by(entry))
    }

    /// The name under which the file has a connection now, which the user may have changed.
    pub(super) fn present_name(&self, file: &AgentFile, connection: &Connection) -> Option<String> {
        if self.connection_of(file, &connection.name).is_some() {
            return Some(connection.name.clone());
        }
        let is_unclaimed = |name: &str| self.connection_of(file, name).is_none();
        let mut copies = file.entries().filter(|(_, entry)| entry::have_same_server(entry, &connection.written));
        copies.find(|(name, _)| is_unclaimed(name)).map(|(name, _)| name.clone())
    }

    pub(super) fn uses_row(&self, config: Option<&Path>, row: &str) -> bool {
        self.connections.iter().any(|it| it.config.as_deref() == config && it.row == row)
    }
}

/// The record, while no other `connect` or `disconnect` runs.
pub struct LockedRecord {
    /// As it is on disk.
    pub record: Record,
    folder: PathBuf,
    _lock: File,
}

impl LockedRecord {
    /// Waits for the lock.
    pub fn open(environment: &Environment) -> Result<Self, ConnectError> {
        let folder = folder_of(environment)?;
        let file = folder.join("lock");
        let take_lock = || {
            create_private(&folder)?;
            let lock = private_options().create(true).open(&file)?;
            lock.lock()?;
            Ok(lock)
        };
        let lock = take_lock().map_err(|cause| ConnectError::State { file: file.clone(), cause })?;
        Ok(Self { record: Record::read(environment)?, folder, _lock: lock })
    }

    pub(super) fn save(&mut self, record: Record) -> Result<(), ConnectError> {
        let file = self.folder.join(FILE_NAME);
        let json = serde_json::to_vec_pretty(&record).map_err(io::Error::from);
        let written = json.map_err(WriteError::from).and_then(|json| LockedFile::open(&file)?.replace(&json));
        written.map_err(|cause| ConnectError::State { file, cause })?;
        self.record = record;
        Ok(())
    }

    /// Keeps a copy of an agent's file, and returns its path.
    pub(super) fn back_up(&self, file: &AgentFile, bytes: &[u8]) -> Result<PathBuf, ConnectError> {
        let folder = self.folder.join("backups").join(file.agent.id);
        let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let backup = folder.join(format!("{millis}-{}", file.path.file_name().unwrap_or_default().display()));
        let written = LockedFile::open(&backup).and_then(|new_file| new_file.replace(bytes));
        written.map_err(|cause| ConnectError::State { file: backup.clone(), cause })?;

        let mut older: Vec<_> = fs::read_dir(&folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
        older.retain(|path| *path != backup);
        older.sort();
        for path in older.iter().rev().skip(MAX_BACKUPS - 1) {
            let _ = fs::remove_file(path);
        }
        Ok(backup)
    }
}

fn folder_of(environment: &Environment) -> Result<PathBuf, ConnectError> {
    Ok(environment.state_folder().ok_or(ConnectError::NoHome)?.join("agents"))
}
