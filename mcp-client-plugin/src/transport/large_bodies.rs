//! Lets only a few large responses of one connection be read at a time. The others wait in the network's buffers.

use std::pin::pin;
use std::time::Duration;

use host_abi::Runtime;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

/// A body or an event of more bytes than this waits for its turn.
const LARGE: usize = 1 << 20;
const READERS: usize = 4;
/// If no reader has gained [`HEADWAY`] bytes in this time, one more may start. Those who wait can be the cause: a
/// server may write its responses in turn.
const STALL_TIMEOUT: Duration = Duration::from_millis(500);
const HEADWAY: usize = 64 << 10;

pub struct LargeBodies {
    runtime: Runtime,
    readers: Semaphore,
    last_headway: Mutex<Duration>,
}

impl LargeBodies {
    pub fn new(runtime: &Runtime) -> Self {
        Self { runtime: runtime.clone(), readers: Semaphore::new(READERS), last_headway: Mutex::default() }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { bodies: self, turn: None }
    }

    fn note_headway(&self) {
        *self.last_headway.lock() = self.runtime.now();
    }

    /// Gives no permit to a reader that starts because the others have stalled.
    async fn wait_for_turn(&self) -> Option<SemaphorePermit<'_>> {
        let mut acquire = pin!(self.readers.acquire());
        loop {
            if let Ok(permit) = self.runtime.timeout(STALL_TIMEOUT, &mut acquire).await {
                self.note_headway();
                return permit.ok();
            }
            let now = self.runtime.now();
            let mut last_headway = self.last_headway.lock();
            if now.saturating_sub(*last_headway) >= STALL_TIMEOUT {
                *last_headway = now;
                return None;
            }
        }
    }
}

/// The reader of one response.
pub struct Reader<'a> {
    bodies: &'a LargeBodies,
    turn: Option<Turn<'a>>,
}

struct Turn<'a> {
    _permit: Option<SemaphorePermit<'a>>,
    /// How many bytes were held at the last headway.
    held: usize,
}

impl Reader<'_> {
    /// Waits until a message of this size may be read.
    pub async fn admit(&mut self, size: usize) {
        if size > LARGE && self.turn.is_none() {
            // Boxed, so that it does not enlarge the future of a small call.
            self.turn = Some(Turn { _permit: Box::pin(self.bodies.wait_for_turn()).await, held: 0 });
        }
    }

    /// Notes how much of a message has been read, and waits until more may be.
    pub async fn hold(&mut self, held: usize) {
        self.admit(held).await;
        if let Some(turn) = self.turn.as_mut().filter(|turn| held >= turn.held + HEADWAY) {
            turn.held = held;
            self.bodies.note_headway();
            // A fast server could otherwise keep the other rows waiting until its whole message has been read.
            self.bodies.runtime.sleep(Duration::ZERO).await;
        }
    }

    /// The message has been handed on.
    pub fn finish(&mut self) {
        self.turn = None;
    }
}
