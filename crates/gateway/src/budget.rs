//! The gateway's one budget of memory, which all of its clients share.
//!
//! A request waits for its share before it is read or run. The size of a result is not known until its call has run, so
//! a result that does not fit waits on disk instead. Large and small requests have separate shares, so that a queue of
//! uploads does not hold up a small call.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::spool::{Spool, Spooled};

const MIB: usize = 1 << 20;
const FOR_LARGE_REQUESTS: usize = 128 * MIB;
const FOR_SMALL_REQUESTS: usize = 96 * MIB;
const FOR_RESULTS: usize = 32 * MIB;
#[cfg(feature = "http")]
pub const TOTAL_MIB: usize = (FOR_LARGE_REQUESTS + FOR_SMALL_REQUESTS + FOR_RESULTS) / MIB;

/// The size above which a request is large.
pub const LARGE_REQUEST: usize = 64 << 10;
/// What a request costs besides its text.
const OVERHEAD: usize = 4 << 10;
/// A request is in memory twice: as it came, and on its way to the row.
const COPIES: usize = 2;

pub struct Budget {
    large_requests: Arc<Semaphore>,
    small_requests: Arc<Semaphore>,
    results: Arc<Semaphore>,
    spool: Spool,
}

/// The share of a large message. The requests of one batch hold it together.
pub type LargeShare = Option<Arc<OwnedSemaphorePermit>>;

/// The share of one request, which it holds until it is answered.
pub struct Reservation {
    _small: OwnedSemaphorePermit,
    _large: LargeShare,
}

/// A message that waits for its client to read it.
pub enum Held {
    InMemory(Bytes),
    OnDisk(Spooled),
}

/// Gives its share back when the last of its bytes has been written.
struct Counted {
    bytes: Vec<u8>,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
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
            results: Arc::new(Semaphore::new(FOR_RESULTS)),
            spool: Spool::new(),
        }
    }

    /// Waits until a message of this size may be read. A small one never waits here, so a cancellation gets through.
    pub async fn share_for_message(&self, bytes: usize) -> LargeShare {
        if bytes <= LARGE_REQUEST {
            return None;
        }
        Some(Arc::new(acquire(&self.large_requests, (COPIES * bytes).min(FOR_LARGE_REQUESTS)).await))
    }

    /// Waits until a request of this size may run. `large` is the share of the message that it came in.
    pub async fn reserve(&self, bytes: usize, large: LargeShare) -> Reservation {
        let text = if large.is_some() { 0 } else { COPIES * bytes.min(LARGE_REQUEST) };
        Reservation { _small: acquire(&self.small_requests, OVERHEAD + text).await, _large: large }
    }

    /// Keeps a message until it is read. One that is larger than the whole share may stay in memory if it is alone.
    pub fn hold(&self, bytes: Vec<u8>) -> io::Result<Held> {
        match Arc::clone(&self.results).try_acquire_many_owned(bytes.len().min(FOR_RESULTS) as u32) {
            Ok(share) => Ok(Held::InMemory(Bytes::from_owner(Counted { bytes, _share: share }))),
            Err(_) => self.spool.store(&bytes).map(Held::OnDisk),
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

    /// Reads the next bytes: all that are in memory, or at most `limit` from disk.
    pub fn take(&mut self, limit: usize) -> io::Result<Bytes> {
        match self {
            Self::InMemory(bytes) => Ok(std::mem::take(bytes)),
            Self::OnDisk(spooled) => spooled.take(limit).map(Into::into),
        }
    }
}
