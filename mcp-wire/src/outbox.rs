use std::future::poll_fn;
use std::io;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use crate::append_line;

/// The backlog at which [`Outbox::room`] waits.
const BACKLOG: usize = 1 << 20;
/// A buffer that has grown past this is freed once written.
const KEPT_CAPACITY: usize = 64 << 10;

/// Lines on their way to one writer. Queuing a line never waits, so a cancelled sender cannot leave half of one
/// behind, and all lines that were queued while the writer waited leave in one write.
#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    drained: Notify,
}

#[derive(Default)]
struct State {
    queued: Vec<u8>,
    writer: Option<Waker>,
    closed: bool,
}

/// A line that was written beforehand, perhaps on another thread. As bytes it has no line feed.
pub struct EncodedLine(Vec<u8>);

impl EncodedLine {
    /// The line with what `encode` appends.
    pub fn new(encode: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut line = Vec::new();
        append_line(&mut line, encode);
        Self(line)
    }
}

impl AsRef<[u8]> for EncodedLine {
    fn as_ref(&self) -> &[u8] {
        &self.0[..self.0.len() - 1]
    }
}

impl Outbox {
    /// Queues what `encode` appends as one line.
    pub fn push(&self, encode: impl FnOnce(&mut Vec<u8>)) {
        self.change_queue(|queued| append_line(queued, encode));
    }

    /// Queues a large line in its own buffer, because filling another would take long.
    pub fn push_line(&self, EncodedLine(mut line): EncodedLine) {
        self.change_queue(|queued| {
            if !queued.is_empty() {
                line.splice(..0, queued.iter().copied());
            }
            *queued = line;
        });
    }

    fn change_queue(&self, change: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        change(&mut state.queued);
        if let Some(writer) = state.writer.take() {
            drop(state);
            writer.wake();
        }
    }

    /// Whether the reader at the other end has fallen behind.
    pub fn is_full(&self) -> bool {
        let state = self.state.lock();
        state.queued.len() >= BACKLOG && !state.closed
    }

    /// Waits until the outbox is not full, or closed. Senders that do so first keep it bounded.
    pub async fn room(&self) {
        while self.is_full() {
            let drained = self.drained.notified();
            if self.is_full() {
                drained.await;
            }
        }
    }

    /// Takes no more lines, and lets [`write_to`](Self::write_to) end after those that are queued.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        if let Some(writer) = state.writer.take() {
            writer.wake();
        }
        self.drained.notify_waiters();
    }

    /// Writes lines as they come, until the outbox is closed and empty or a write fails.
    pub async fn write_to(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut batch = Vec::new();
        while poll_fn(|context| self.swap(&mut batch, context.waker())).await {
            if batch.len() >= BACKLOG {
                self.drained.notify_waiters();
            }
            if let Err(error) = async { writer.write_all(&batch).await.and(writer.flush().await) }.await {
                *self.state.lock() = State { closed: true, ..State::default() };
                self.drained.notify_waiters();
                return Err(error);
            }
            batch.clear();
            if batch.capacity() > KEPT_CAPACITY {
                batch = Vec::new();
            }
        }
        Ok(())
    }

    fn swap(&self, batch: &mut Vec<u8>, writer: &Waker) -> Poll<bool> {
        let mut state = self.state.lock();
        if state.queued.is_empty() && !state.closed {
            state.writer = Some(writer.clone());
            return Poll::Pending;
        }
        std::mem::swap(&mut state.queued, batch);
        Poll::Ready(!batch.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::task::Context;

    use super::*;

    #[test]
    fn closing_ends_the_wait_for_room() {
        let outbox = Outbox::default();
        outbox.push(|out| out.resize(BACKLOG, b'x'));
        let (mut room, mut context) = (std::pin::pin!(outbox.room()), Context::from_waker(Waker::noop()));
        assert!(room.as_mut().poll(&mut context).is_pending());
        outbox.close();
        assert!(room.poll(&mut context).is_ready());
    }
}
