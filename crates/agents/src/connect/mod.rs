//! Points the entries of an agent at `cordis-mcp serve NAME`, and back.
//!
//! A [`Planner`] says what would change in one [`AgentFile`]. The caller checks the servers and writes their rows, and
//! then has the [`Record`] edit the file. The writes come in an order that makes a kill harmless at any moment:
//!
//! - to connect: the rows, a backup, the record of the original entries, and last the agent's file;
//! - to disconnect: a backup, the agent's file, and last the record.

mod agent;
mod edit;
mod entry;
mod error;
mod file;
mod inspect;
mod launch;
mod plan;
mod projects;
mod record;
mod row_edit;
mod rows;
mod source;
mod write;

pub use self::agent::{AGENTS, Agent};
pub use self::error::{ConnectError, Obstacle};
pub use self::file::AgentFile;
pub use self::inspect::{Problem, inspect};
pub use self::launch::{Gateway, Launch};
pub use self::plan::{Additions, Change, ChangeKind, NewRow, Plan, Planner};
pub use self::projects::{ProjectEntries, project_entries};
pub use self::record::{Connection, LockedRecord, Record};
pub use self::row_edit::RowEdit;
pub use self::rows::Rows;
pub use self::write::{Undone, connect, disconnect, plan_disconnect};
