//! Child processes that end together with all that they have started, even if this process is killed.
//!
//! Each child leads a session of its own. That marks its descendants, even those in other process groups, and leaves
//! alone those that start a session themselves. In a [sandbox](crate::sandbox), those end too.

mod child;
mod detached;
#[cfg(any(target_os = "macos", all(test, target_os = "linux")))]
mod forked_watchdog;
mod launch;
mod leader;
mod stop;
mod table;
mod watchdog;

pub use self::child::{Child, Spawned, Streams};
pub use self::detached::{is_in_session_of, kill_detached, spawn_detached};
pub use self::launch::{Command, is_unknown_format};
pub use self::leader::ExitStatus;
pub use self::table::ProcessTable;
pub use crate::environment::DEFAULT_PATH;
