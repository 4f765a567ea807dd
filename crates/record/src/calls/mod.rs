//! The call record. The `layer` times each `call`, and keeps it among the `open` ones while it spans several requests.
//! The `writer` stores it as an `entry`, and a `summary` adds the entries up.

mod call;
mod entry;
mod layer;
mod metrics;
mod open;
mod summary;
mod writer;

pub use self::entry::{CallEntry, CallReader, Outcome};
pub use self::layer::CallRecord;
pub use self::summary::{ServerUsage, Summary, Usage};
