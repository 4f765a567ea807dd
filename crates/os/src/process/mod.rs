//! Child processes that end together with all that they have started, even if this process is killed.
//!
//! Each child leads a session of its own. That marks its descendants, even those in other process groups, and leaves
//! alone those that start a session themselves.

mod child;
mod launch;
mod leader;
mod stop;
mod watchdog;

pub use self::child::{Child, Spawned, Streams};
pub use self::launch::{Command, DEFAULT_PATH, is_unknown_format};
pub use self::leader::ExitStatus;
