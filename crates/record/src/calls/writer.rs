//! Writes batches of ended calls to the record, on the queue's thread.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::call::{EndedCall, StartedCall};
use super::entry::{EncodedNames, rolling_file};
use crate::queue::BatchQueue;
use crate::rolling::RollingFile;
use crate::time::Timestamp;

/// About half a second of calls at the gateway's highest rate, in 10 MiB of memory.
const MAX_QUEUED_CALLS: usize = 1 << 17;
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(25);
const USUAL_LINE_BYTES: usize = 64;

/// `lost` counts the calls that could not be written.
pub fn queue(state_folder: &Path, lost: Arc<AtomicU64>) -> BatchQueue<EndedCall> {
    let mut writer = Writer { file: rolling_file(state_folder), lost, is_failing: false };
    BatchQueue::new(MAX_QUEUED_CALLS, PAUSE_BETWEEN_BATCHES, move |batch, dropped| writer.write(batch, dropped))
}

struct Writer {
    file: RollingFile,
    lost: Arc<AtomicU64>,
    /// Keeps a lasting failure from being logged for each batch.
    is_failing: bool,
}

impl Writer {
    fn write(&mut self, batch: &[EndedCall], dropped: u64) {
        let (lost, cause) = match self.file.append(&encode(batch)) {
            Ok(_) if dropped == 0 => return self.is_failing = false,
            Ok(_) => (dropped, "the disk is too slow".into()),
            Err(error) => (dropped + batch.len() as u64, error.to_string()),
        };
        self.lost.fetch_add(lost, Ordering::Relaxed);
        if !self.is_failing {
            tracing::warn!("calls are missing from the record in {}: {cause}", self.file.folder().display());
        }
        self.is_failing = true;
    }
}

fn encode(batch: &[EndedCall]) -> Vec<u8> {
    // A call reads only the monotonic clock. The time of day is worked out here, once for the batch.
    let (now, time_of_day) = (Instant::now(), Timestamp::now());
    let mut lines = Vec::with_capacity(batch.len() * USUAL_LINE_BYTES);
    let mut known: Vec<(&StartedCall, EncodedNames)> = Vec::new();
    for ended in batch {
        let names = encoded_names(&mut known, &ended.call);
        let time = time_of_day.minus(now.saturating_duration_since(ended.call.started_at));
        let duration_us = ended.duration().as_micros() as u64;
        names.write_line(time, duration_us, ended.ending.result_bytes, ended.ending.outcome, &mut lines);
    }
    lines
}

/// Masking and escaping the names costs more than the rest of a line, so the latest are kept in `known`.
fn encoded_names<'a, 'k>(
    known: &'k mut Vec<(&'a StartedCall, EncodedNames)>,
    call: &'a StartedCall,
) -> &'k EncodedNames {
    const MAX_KNOWN: usize = 64;
    let has_same_names = |other: &StartedCall| {
        other.tool.is_same_as(&call.tool) && other.client == call.client && other.token == call.token
    };
    let index = known.iter().position(|(other, _)| has_same_names(other)).unwrap_or_else(|| {
        if known.len() == MAX_KNOWN {
            known.clear();
        }
        let client = call.client.as_deref().unwrap_or_default();
        let token = call.token.as_deref().unwrap_or_default();
        known.push((call, EncodedNames::new([call.tool.row(), call.tool.own_name(), client, token])));
        known.len() - 1
    });
    &known[index].1
}
