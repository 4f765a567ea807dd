//! `maxConcurrentCalls`, which holds across all of the user's hosts that run the same server.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cordis_os::slots::{Slot, Slots};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, oneshot};

use crate::config::Target;
use crate::failure::Failure;

pub struct CallLimit {
    /// Orders this row's own calls, so that they do not ask for more slots than there are.
    permits: Arc<Semaphore>,
    /// Held by the one call of this row that stands in line with other hosts, as that takes a thread.
    in_line: Arc<Mutex<()>>,
    slots: Slots,
    is_stopping: Arc<AtomicBool>,
}

/// The right to run one call, until this is dropped.
pub struct Permit {
    slot: Slot,
    _local: OwnedSemaphorePermit,
    is_answered: AtomicBool,
    is_stopping: Arc<AtomicBool>,
}

impl CallLimit {
    pub fn new(target: &Target, limit: usize) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(limit)),
            in_line: Arc::default(),
            slots: Slots::new(target.fingerprint(), limit),
            is_stopping: Arc::default(),
        }
    }

    /// Fails if the shared lock cannot be used, because a call without it could overwrite another host's.
    pub async fn acquire(&self) -> Result<Permit, Failure> {
        let local = Arc::clone(&self.permits).acquire_owned().await.expect("the semaphore is never closed");
        let slot = self.take_slot().await.map_err(|error| {
            let folder = self.slots.folder().display();
            Failure::Local(format!(
                "not sent: the host cannot take the lock for maxConcurrentCalls in {folder}: {error}"
            ))
        })?;
        Ok(Permit { slot, _local: local, is_answered: false.into(), is_stopping: Arc::clone(&self.is_stopping) })
    }

    async fn take_slot(&self) -> io::Result<Slot> {
        let in_line = Arc::clone(&self.in_line).lock_owned().await;
        if let Some(slot) = self.slots.try_take()? {
            return Ok(slot);
        }
        let (sender, receiver) = oneshot::channel();
        let slots = self.slots.clone();
        std::thread::Builder::new().name("mcp-slot".into()).spawn(move || {
            // If the call has been given up meanwhile, the failed send releases the slot.
            if let Some(taken) = slots.take(|| !sender.is_closed()).transpose() {
                let _ = sender.send(taken);
            }
            drop(in_line);
        })?;
        receiver.await.map_err(io::Error::other)?
    }

    /// Says that the row stops, and so can no longer wait for the answers to its cancelled calls.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }
}

impl Permit {
    /// Says that the call is about to be sent, and to which process.
    pub fn begin(&self, server_pid: Option<u32>) {
        self.is_answered.store(false, Ordering::Relaxed);
        self.slot.begin_work(server_pid);
    }

    pub fn finish(&self) {
        self.is_answered.store(true, Ordering::Relaxed);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        // The server may still be running the call, so whoever takes the slot next does the waiting.
        if self.is_stopping.load(Ordering::Relaxed) && !*self.is_answered.get_mut() {
            self.slot.leave_work_unfinished();
        }
    }
}
