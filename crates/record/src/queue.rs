//! Moves writing off the thread that serves calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A batch of this size is written without waiting for the end of the pause.
const FULL_BATCH: usize = 8192;
/// How long the thread waits for another item before it ends.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// A bounded queue whose items a background thread writes in batches.
///
/// Adding an item never waits for the writer: when the queue is full, the item is dropped. The thread exists only while
/// items keep coming, so an unused or idle queue has no thread, timer or buffer.
pub struct BatchQueue<T>(Arc<Shared<T>>);

/// Takes a batch, and how many items have been dropped since the previous one.
type Write<T> = dyn FnMut(&[T], u64) + Send;

struct Shared<T> {
    capacity: usize,
    pause: Duration,
    write: Mutex<Box<Write<T>>>,
    state: Mutex<State<T>>,
    wake_writer: Condvar,
    batch_written: Condvar,
}

struct State<T> {
    items: Vec<T>,
    dropped: u64,
    writer: Writer,
    /// How many items have ever been taken from `items`, and how many of those have been written.
    taken: u64,
    written: u64,
    /// The writer does not pause before `written` has reached this.
    flush_target: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    Absent,
    /// It will look at the queue again without being woken.
    Busy,
    /// It is waiting for the next item.
    Idle,
}

impl<T: Send + 'static> BatchQueue<T> {
    /// The first item is written at once. After each batch, items gather for `pause`. `write` is given a batch, and how
    /// many items have been dropped since the previous one.
    pub fn new(capacity: usize, pause: Duration, write: impl FnMut(&[T], u64) + Send + 'static) -> Self {
        let state =
            State { items: Vec::new(), dropped: 0, writer: Writer::Absent, taken: 0, written: 0, flush_target: 0 };
        Self(Arc::new(Shared {
            capacity,
            pause,
            write: Mutex::new(Box::new(write)),
            state: Mutex::new(state),
            wake_writer: Condvar::new(),
            batch_written: Condvar::new(),
        }))
    }

    /// Adds an item, or drops it if the queue is full.
    pub fn push(&self, item: T) {
        let mut state = self.0.state.lock();
        if state.items.len() < self.0.capacity {
            state.items.push(item);
        } else {
            state.dropped += 1;
        }
        if state.writer != Writer::Busy || state.items.len() == FULL_BATCH {
            self.wake_writer(&mut state);
        }
    }

    /// Blocks until all items that were added before have been written, or until `deadline`. Returns how many have not.
    pub fn flush(&self, deadline: Instant) -> u64 {
        let mut state = self.0.state.lock();
        let target = state.taken + state.items.len() as u64;
        if state.written < target {
            state.flush_target = target;
            self.wake_writer(&mut state);
            self.0.batch_written.wait_while_until(&mut state, |state| state.written < target, deadline);
        }
        target.saturating_sub(state.written)
    }

    #[cold]
    fn wake_writer(&self, state: &mut State<T>) {
        if state.writer == Writer::Absent {
            let shared = Arc::clone(&self.0);
            // Without a thread the items stay queued, and the next item brings another attempt.
            if std::thread::Builder::new().name("writer".into()).spawn(move || shared.keep_writing()).is_err() {
                return;
            }
        }
        state.writer = Writer::Busy;
        self.0.wake_writer.notify_one();
    }
}

impl<T> Shared<T> {
    fn keep_writing(&self) {
        cordis_os::files::survive_file_size_limit();
        let mut batch = Vec::new();
        let mut state = self.state.lock();
        loop {
            if state.items.is_empty() {
                state.writer = Writer::Idle;
                self.wake_writer.wait_for(&mut state, IDLE_TIMEOUT);
            }
            if state.items.is_empty() {
                state.items = Vec::new();
                state.writer = Writer::Absent;
                return;
            }
            std::mem::swap(&mut batch, &mut state.items);
            state.taken += batch.len() as u64;
            let dropped = std::mem::take(&mut state.dropped);
            MutexGuard::unlocked(&mut state, || {
                self.write.lock()(&batch, dropped);
                batch.clear();
            });
            state.written = state.taken;
            self.batch_written.notify_all();
            if state.items.len() < FULL_BATCH && state.written >= state.flush_target {
                self.wake_writer.wait_for(&mut state, self.pause);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn a_flush_cuts_the_pause_short_and_the_order_is_kept() {
        let (sender, written) = channel();
        let queue = BatchQueue::new(100_000, LONG * 10, move |batch: &[u32], _| sender.send(batch.to_vec()).unwrap());
        for round in 0..3 {
            let items = round * 10_000..(round + 1) * 10_000;
            items.clone().for_each(|item| queue.push(item));
            queue.flush(Instant::now() + LONG);
            assert!(written.try_iter().flatten().eq(items));
        }
    }

    #[test]
    fn a_stuck_writer_costs_items_and_blocks_nobody() {
        let (report, reports) = channel();
        let (release, released) = channel::<()>();
        let queue = BatchQueue::new(10, Duration::ZERO, move |batch: &[u32], dropped| {
            report.send((batch.len(), dropped)).unwrap();
            let _ = released.recv();
        });
        queue.push(0);
        assert_eq!(reports.recv(), Ok((1, 0)));
        (0..25).for_each(|item| queue.push(item));
        assert_eq!(queue.flush(Instant::now() + Duration::from_millis(20)), 11);
        drop(release);
        assert_eq!(reports.recv(), Ok((10, 15)));
    }

    #[test]
    fn the_thread_ends_when_idle_and_comes_back() {
        let (sender, written) = channel();
        let queue = BatchQueue::new(10, Duration::ZERO, move |batch: &[u32], _| sender.send(batch[0]).unwrap());
        for item in 0..2 {
            let deadline = Instant::now() + LONG;
            while Arc::strong_count(&queue.0) > 1 {
                assert!(Instant::now() < deadline);
                std::thread::sleep(Duration::from_millis(20));
            }
            queue.push(item);
            assert_eq!(written.recv(), Ok(item));
        }
    }
}
