//! The gateway's one budget of memory, which all of its clients share.
//!
//! A request waits for its share before it is read or run. The size of a result is not known until its call has run, so
//! a result that does not fit waits on disk instead. Large and small requests have separate shares, so that a queue of
//! uploads does not hold up a small call. An HTTP body has a third share while it arrives, before either of those is known
//! to have room.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinError;

use crate::spool::{Spool, Spooled};

const MIB: usize = 1 << 20;
const FOR_LARGE_REQUESTS: usize = 128 * MIB;
const FOR_SMALL_REQUESTS: usize = 64 * MIB;
#[cfg(feature = "http")]
const FOR_ARRIVING_BODIES: usize = 32 * MIB;
const FOR_RESULTS: usize = 32 * MIB;
/// The most that one result counts as, so that small ones need not go to disk beside it.
const FOR_ONE_RESULT: usize = 28 * MIB;
#[cfg(feature = "http")]
pub const TOTAL_MIB: usize = (FOR_LARGE_REQUESTS + FOR_SMALL_REQUESTS + FOR_ARRIVING_BODIES + FOR_RESULTS) / MIB;

/// The size above which a request is large.
pub const LARGE_REQUEST: usize = 64 << 10;
/// What a request costs besides its text.
const OVERHEAD: usize = 4 << 10;
/// A request is in memory twice: as it came, and on its way to the row.
const COPIES: usize = 2;
/// The size from which a result or a list is worked on by another thread, so that other clients do not wait for that.
pub const SLOW_TO_PROCESS: usize = MIB;
/// How many results other threads work on at once.
const MAX_ON_THREADS: usize = 3;

pub struct Budget {
    large_requests: Arc<Semaphore>,
    small_requests: Arc<Semaphore>,
    #[cfg(feature = "http")]
    arriving_bodies: Arc<Semaphore>,
    results: Arc<Semaphore>,
    threads: Arc<Semaphore>,
    spool: Spool,
}

/// The share of a message whose requests have not been let in yet. Those of one batch hold it together.
#[derive(Clone, Default)]
pub enum MessageShare {
    #[default]
    None,
    #[cfg(feature = "http")]
    Arriving {
        _permit: Arc<OwnedSemaphorePermit>,
    },
    Large(Arc<OwnedSemaphorePermit>),
}

/// The share of one request, which it holds until it is answered.
pub struct Reservation {
    _small: OwnedSemaphorePermit,
    _large: Option<Arc<OwnedSemaphorePermit>>,
}

/// A message that waits for its client to read it.
pub enum Held {
    InMemory(Bytes),
    OnDisk(Spooled),
}

/// Gives its share back when the last of its bytes has been written.
struct Counted<T> {
    bytes: T,
    _share: OwnedSemaphorePermit,
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Counted<T> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}

async fn acquire(share: &Arc<Semaphore>, bytes: usize) -> OwnedSemaphorePermit {
    Arc::clone(share).acquire_many_owned(bytes as u32).await.expect("the budget is never closed")
}

impl Budget {
    pub fn new() -> Self {
        Self {
            large_requests: Arc::new(Semaphore::new(FOR_LARGE_REQUESTS)),
            small_requests: Arc::new(Semaphore::new(FOR_SMALL_REQUESTS)),
            #[cfg(feature = "http")]
            arriving_bodies: Arc::new(Semaphore::new(FOR_ARRIVING_BODIES)),
            results: Arc::new(Semaphore::new(FOR_RESULTS)),
            threads: Arc::new(Semaphore::new(MAX_ON_THREADS)),
            spool: Spool::new(),
        }
    }

    /// Waits until this many bytes of an HTTP body may be read.
    #[cfg(feature = "http")]
    pub async fn share_for_arriving(&self, bytes: usize) -> MessageShare {
        MessageShare::Arriving { _permit: Arc::new(acquire(&self.arriving_bodies, bytes).await) }
    }

    /// Waits until a message of this size may be read. A small one never waits here, so a cancellation gets through.
    pub async fn share_for_message(&self, bytes: usize) -> MessageShare {
        if bytes <= LARGE_REQUEST {
            return MessageShare::None;
        }
        MessageShare::Large(Arc::new(acquire(&self.large_requests, (COPIES * bytes).min(FOR_LARGE_REQUESTS)).await))
    }

    /// Gives back what the share of a large message has beyond one of this size.
    #[cfg(feature = "http")]
    pub fn shrink(large: &mut Arc<OwnedSemaphorePermit>, bytes: usize) {
        if let Some(permit) = Arc::get_mut(large) {
            drop(permit.split(permit.num_permits().saturating_sub(COPIES * bytes)));
        }
    }

    /// Waits until a request of this size may run. `share` is that of the message that it came in.
    pub async fn reserve(&self, bytes: usize, share: MessageShare) -> Reservation {
        let large = if let MessageShare::Large(large) = &share { Some(Arc::clone(large)) } else { None };
        let text = if large.is_some() { 0 } else { COPIES * bytes.min(LARGE_REQUEST) };
        Reservation { _small: acquire(&self.small_requests, OVERHEAD + text).await, _large: large }
    }

    /// Keeps a message until it is read. One that is larger than the whole share may stay in memory if only small ones
    /// are there.
    pub fn hold(&self, bytes: impl AsRef<[u8]> + Send + 'static) -> io::Result<Held> {
        match Arc::clone(&self.results).try_acquire_many_owned(bytes.as_ref().len().min(FOR_ONE_RESULT) as u32) {
            Ok(share) => Ok(Held::InMemory(Bytes::from_owner(Counted { bytes, _share: share }))),
            Err(_) => self.spool.store(bytes.as_ref()).map(Held::OnDisk),
        }
    }

    /// Has another thread do slow work. If enough are at work already, this thread does it, and so reads no further
    /// results meanwhile: those would pile up outside the budget.
    pub async fn on_thread<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let Ok(permit) = Arc::clone(&self.threads).try_acquire_owned() else { return work() };
        let counted_work = move || {
            let _permit = permit;
            work()
        };
        match tokio::task::spawn_blocking(counted_work).await.map_err(JoinError::try_into_panic) {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

impl Held {
    /// How many bytes are left to read.
    pub fn len(&self) -> usize {
        match self {
            Self::InMemory(bytes) => bytes.len(),
            Self::OnDisk(spooled) => spooled.len(),
        }
    }

    /// Reads the next bytes: at most `limit`.
    pub fn take(&mut self, limit: usize) -> io::Result<Bytes> {
        match self {
            Self::InMemory(bytes) => Ok(bytes.split_to(limit.min(bytes.len()))),
            Self::OnDisk(spooled) => spooled.take(limit).map(Into::into),
        }
    }
}
