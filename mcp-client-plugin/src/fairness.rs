//! Keeps a server that writes without pause from holding up the other rows, which share its thread.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use host_abi::Runtime;

/// How many short lines or messages a reader takes before the others get a turn.
const ITEMS_PER_TURN: usize = 256;
/// A longer item counts once more for each this many bytes.
const BYTES_PER_ITEM: usize = 512;

/// What a reader has used of its turn.
pub struct Turn {
    runtime: Runtime,
    used: AtomicUsize,
}

impl Turn {
    pub fn new(runtime: &Runtime) -> Self {
        Self { runtime: runtime.clone(), used: AtomicUsize::new(0) }
    }

    /// Counts an item that has been handled, and yields if the turn is used up.
    pub async fn spend(&self, bytes: usize) {
        let cost = 1 + bytes / BYTES_PER_ITEM;
        if self.used.fetch_add(cost, Relaxed) + cost >= ITEMS_PER_TURN {
            self.used.store(0, Relaxed);
            self.runtime.sleep(Duration::ZERO).await;
        }
    }
}
