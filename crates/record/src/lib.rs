//! What cordis-mcp keeps about its work: the call record, the servers' logs, and metrics.
//!
//! Nothing here makes a call wait for the disk. An entry goes into a [`BatchQueue`], whose thread appends it to a
//! rolling file: a bounded set of files that any number of processes write at once.

mod calls;
mod logs;
mod queue;
mod rolling;
mod time;

pub use crate::calls::{CallEntry, CallReader, CallRecord, Outcome, ServerUsage, Summary, Usage};
pub use crate::logs::{LogEntry, LogReader, LogWriter};
pub use crate::queue::BatchQueue;
pub use crate::time::Timestamp;
