//! The exit status of the command.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Interrupted = 130,
    Terminated = 143,
}
