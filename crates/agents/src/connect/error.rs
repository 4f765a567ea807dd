//! Why a file cannot be edited, and why a single entry is left as it is.

#![allow(missing_docs, reason = "each variant's message says what it means")]

use std::path::PathBuf;

use crate::error::{FileError, ServerError, WriteError};

/// A fault of an agent's whole file, or of the record.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Read(#[from] FileError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("the entry {0} cannot be edited without changing something else in the file; edit it by hand")]
    NotEditable(String),
    #[error("the row {row} needs `{setting}` to serve this agent, and cannot be edited; set that by hand")]
    RowNotEditable { row: String, setting: String },
    #[error("after the edit it could not be read again, because {0}")]
    WouldBeUnreadable(String),
    #[error("there is no home folder; set HOME")]
    NoHome,
    #[error("cannot write {}: {cause}", file.display())]
    State { file: PathBuf, cause: WriteError },
    #[error("cannot read the record of connected agents, {}: {cause}", file.display())]
    UnreadableRecord { file: PathBuf, cause: std::io::Error },
    #[error(
        "the record of connected agents, {}, is damaged at line {line}; mend or remove it. The agents' earlier files are in `backups` beside it",
        file.display()
    )]
    DamagedRecord { file: PathBuf, line: usize },
    #[error("the record of connected agents, {}, has version {version}; use the cordis-mcp that wrote it", file.display())]
    RecordVersion { file: PathBuf, version: u64 },
}

/// Why an entry is left as it is.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("it is connected already")]
    Connected,
    #[error("it runs cordis-mcp already")]
    RunsGateway,
    #[error("it is turned off; connect again after you turn it on")]
    TurnedOff,
    #[error("{0}; correct the entry, or go on using it directly")]
    Unreadable(ServerError),
    #[error("only the agent can act on its `{0}`; go on using it directly, or remove that setting and connect again")]
    NeedsAgent(&'static str),
    #[error("its `envFile` differs from project to project; move those variables into `env`, and connect again")]
    EnvFileOfProject,
    #[error("the agent merges it from several files; gather it in one, and connect again")]
    InSeveralFiles,
    #[error("it stands under `mcp.servers`, which is not edited; move it up into `mcp`, and connect again")]
    Nested,
    #[error("the agent has another server of this name; rename that or the row")]
    NameTaken,
    #[error(
        "its row reads {0}, which this agent cannot pass on; store it with `cordis-mcp secret set {0}`, and write ${{credential:{0}}} in the row"
    )]
    CannotPass(String),
    #[error("it gives {0} two different defaults; use one, and connect again")]
    TwoDefaults(String),
    #[error("the agent would take part of {0} for a variable; use a path without `$` and `{{`")]
    WouldExpand(String),
    #[error("its row {0} is gone from the config; run `cordis-mcp disconnect`, and connect again")]
    RowIsGone(String),
    #[error("it was changed while its server was being checked; connect again")]
    ChangedMeanwhile,
    #[error(
        "its server does not work through cordis-mcp, with the variables that this agent passes: {0}. Fix that, and connect again"
    )]
    ServerFails(String),
    #[error("{cause}. Its row {row} is in the config, so do that and connect again")]
    Blocked { row: String, cause: String },
}

impl Obstacle {
    /// Whether the user has asked for something that is not done.
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Connected | Self::RunsGateway | Self::TurnedOff)
    }
}
