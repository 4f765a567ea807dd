//! The call record, the servers' logs and the metrics.

mod calls;
mod kit;
mod logs;
mod metrics;
mod open_calls;
mod summary;
