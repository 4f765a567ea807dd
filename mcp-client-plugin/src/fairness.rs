//! Keeps a server that writes without pause, or whose messages are huge, from holding up the other rows, which
//! share its thread.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use host_abi::Runtime;
use tokio::sync::Semaphore;

/// How many short lines or messages a reader takes before the others get a turn.
const ITEMS_PER_TURN: usize = 256;
/// A longer item counts once more for each this many bytes.
const BYTES_PER_ITEM: usize = 512;

/// How many threads may do slow work at once, for all rows together.
static THREADS: Semaphore = Semaphore::const_new(2);

/// Has another thread do slow work. If enough are at work already, this thread does it, and so reads no further messages
/// meanwhile, which would only pile up.
pub async fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let Ok(permit) = THREADS.try_acquire() else { return work() };
    let counted_work = move || {
        let _permit = permit;
        work()
    };
    host_abi::unblock(counted_work).await
}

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
