//! The requests that one connected client has in flight: their limit, and their cancellation.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::{AbortHandle, AbortRegistration};
use mcp_wire::{Message, json};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The limit on the bytes of all its requests, so that one client cannot use up the gateway's budget.
const MAX_BYTES: usize = 64 << 20;
/// Each request counts as at least this, which allows 4,096 of them.
const MIN_BYTES: usize = 16 << 10;

pub struct InFlight {
    room: Arc<Semaphore>,
    requests: Mutex<Requests>,
}

#[derive(Default)]
struct Requests {
    /// By their ids as JSON.
    by_id: HashMap<Box<str>, (Serial, AbortHandle)>,
    last: Serial,
}

/// Tells apart the requests for which a careless client has used the same id.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub struct Serial(u64);

impl InFlight {
    pub fn new() -> Self {
        Self { room: Arc::new(Semaphore::new(MAX_BYTES)), requests: Mutex::default() }
    }

    /// Waits until the request fits beside the others.
    pub async fn room_for(&self, request: &Message) -> OwnedSemaphorePermit {
        let bytes = request.body().len().clamp(MIN_BYTES, MAX_BYTES) as u32;
        Arc::clone(&self.room).acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }

    /// Notes a request, so that the client can cancel it. Its work must be made `Abortable` with the registration.
    pub fn begin(&self, id: &str) -> (Serial, AbortRegistration) {
        let (handle, registration) = AbortHandle::new_pair();
        let mut requests = self.requests.lock();
        let serial = Serial(requests.last.0 + 1);
        requests.last = serial;
        requests.by_id.insert(id.into(), (serial, handle));
        (serial, registration)
    }

    pub fn end(&self, id: &str, serial: Serial) {
        let mut requests = self.requests.lock();
        if let Some((id, later)) = requests.by_id.remove_entry(id).filter(|(_, (noted, _))| *noted != serial) {
            requests.by_id.insert(id, later);
        }
    }

    /// Takes a `notifications/cancelled`.
    pub fn cancel(&self, notification: &Message) {
        let Some(id) = json::get(notification.body(), &["requestId"]) else { return };
        if let Some((_, request)) = self.requests.lock().by_id.remove(id) {
            request.abort();
        }
    }

    #[cfg(feature = "http")]
    pub fn cancel_all(&self) {
        for (_, (_, request)) in self.requests.lock().by_id.drain() {
            request.abort();
        }
    }
}
