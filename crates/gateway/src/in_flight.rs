//! The requests that one connected client has in flight: their limit, and their cancellation.

use std::collections::HashMap;
use std::sync::Arc;

use mcp_wire::{Message, json};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

/// The limit on the bytes of all its requests, so that one client cannot use up the gateway's budget.
const MAX_BYTES: usize = 64 << 20;
/// Each request counts as at least this, which allows 4,096 of them.
const MIN_BYTES: usize = 16 << 10;

pub struct InFlight {
    room: Arc<Semaphore>,
    /// By their ids as JSON.
    tasks: Mutex<HashMap<Box<str>, AbortHandle>>,
}

impl InFlight {
    pub fn new() -> Self {
        Self { room: Arc::new(Semaphore::new(MAX_BYTES)), tasks: Mutex::default() }
    }

    /// Waits until the request fits beside the others.
    pub async fn room_for(&self, request: &Message) -> OwnedSemaphorePermit {
        let bytes = request.body().len().clamp(MIN_BYTES, MAX_BYTES) as u32;
        Arc::clone(&self.room).acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }

    /// Notes a request's task, so that the client can cancel it.
    pub fn begin(&self, id: Box<str>, spawn: impl FnOnce() -> AbortHandle) {
        // The lock is taken first, so that the task cannot end before it is noted.
        let mut tasks = self.tasks.lock();
        tasks.insert(id, spawn());
    }

    /// To be called by the request's task.
    pub fn end(&self, id: &str) {
        let mut tasks = self.tasks.lock();
        // A careless client may have used the id again in the meantime.
        if let Some((id, other)) = tasks.remove_entry(id).filter(|(_, task)| task.id() != tokio::task::id()) {
            tasks.insert(id, other);
        }
    }

    /// Takes a `notifications/cancelled`.
    pub fn cancel(&self, notification: &Message) {
        let task = json::get(notification.body(), &["requestId"]).and_then(|id| self.tasks.lock().remove(id));
        if let Some(task) = task {
            task.abort();
        }
    }

    #[cfg(feature = "http")]
    pub fn cancel_all(&self) {
        for (_, task) in self.tasks.lock().drain() {
            task.abort();
        }
    }
}
