//! The messages that wait to be sent as events of one HTTP response.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::budget::{Budget, Held};
use crate::channel::Channel;

const BACKLOG: usize = 256;

struct Events {
    budget: Arc<Budget>,
    /// `None` once the response has ended.
    waiting: Mutex<Option<VecDeque<Held>>>,
    /// Signals that an event has been added or taken, or that the response has ended.
    changed: Notify,
}

/// The response's end of the queue.
pub struct EventReceiver(Arc<Events>);

pub fn queue(budget: &Arc<Budget>) -> (Arc<dyn Channel>, EventReceiver) {
    let events =
        Events { budget: Arc::clone(budget), waiting: Mutex::new(Some(VecDeque::new())), changed: Notify::new() };
    let events = Arc::new(events);
    (Arc::clone(&events) as _, EventReceiver(events))
}

/// The event that carries the message which `encode` appends.
pub fn event(encode: &dyn Fn(&mut Vec<u8>)) -> Vec<u8> {
    let mut event = b"event: message\ndata: ".to_vec();
    mcp_wire::append_line(&mut event, encode);
    event.push(b'\n');
    event
}

impl Channel for Events {
    fn offer(&self, encode: &dyn Fn(&mut Vec<u8>)) -> bool {
        let mut guard = self.waiting.lock();
        let Some(waiting) = guard.as_mut().filter(|waiting| waiting.len() < BACKLOG) else { return false };
        match self.budget.hold(event(encode)) {
            Ok(held) => waiting.push_back(held),
            Err(cause) => {
                tracing::warn!("a client gets no more events of one request: {cause}");
                *guard = None;
            }
        }
        self.changed.notify_waiters();
        guard.is_some()
    }

    fn has_ended(&self) -> bool {
        self.waiting.lock().is_none()
    }

    fn caught_up(&self) -> BoxFuture<'_, bool> {
        async {
            loop {
                let changed = self.changed.notified();
                match self.waiting.lock().as_ref().map(VecDeque::len) {
                    Some(BACKLOG..) => {}
                    waiting => return waiting.is_some(),
                }
                changed.await;
            }
        }
        .boxed()
    }
}

impl EventReceiver {
    /// Ends the queue and returns what is left in it, in one step. So another thread cannot add an event that is lost.
    pub fn finish(self) -> VecDeque<Held> {
        self.0.waiting.lock().take().unwrap_or_default()
    }

    fn try_next(&self) -> Option<Held> {
        let event = self.0.waiting.lock().as_mut()?.pop_front()?;
        self.0.changed.notify_waiters();
        Some(event)
    }

    pub async fn next(&self) -> Held {
        loop {
            let changed = self.0.changed.notified();
            if let Some(event) = self.try_next() {
                return event;
            }
            changed.await;
        }
    }
}

impl Drop for EventReceiver {
    fn drop(&mut self) {
        *self.0.waiting.lock() = None;
        self.0.changed.notify_waiters();
    }
}
