//! The process's call record.

use std::sync::OnceLock;
use std::time::Instant;

use cordis_record::CallRecord;

use crate::paths;

/// It outlives the runtime, because the calls that end with the runtime are recorded too.
static RECORD: OnceLock<CallRecord> = OnceLock::new();

/// It costs nothing until a tool is called.
pub fn get() -> &'static CallRecord {
    RECORD.get_or_init(|| paths::state().map_or_else(|_| CallRecord::unstored(), |folder| CallRecord::new(&folder)))
}

/// Waits until all calls are written, or until `deadline`.
pub fn finish(deadline: Instant) {
    if let Some(record) = RECORD.get() {
        record.finish(deadline);
    }
}
