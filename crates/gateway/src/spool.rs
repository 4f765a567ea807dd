//! Temporary files for messages that do not fit in memory until their client reads them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_KIB: usize = 4 << 20;
/// A file is freed only once all of its messages have been read, so it takes no more beyond this size.
const FILE_BYTES: u64 = 256 << 20;
const PIECE_BYTES: usize = 1 << 20;

pub struct Spool {
    /// Counts in KiB.
    room: Arc<Semaphore>,
    /// The file that takes new messages. It has no name, and only the user could open it.
    file: Mutex<Weak<Mutex<File>>>,
}

/// A message in the spool, or what is left to read of it.
pub struct Spooled {
    file: Arc<Mutex<File>>,
    offset: u64,
    length: usize,
    _room: OwnedSemaphorePermit,
}

impl Spool {
    pub fn new() -> Self {
        Self { room: Arc::new(Semaphore::new(MAX_KIB)), file: Mutex::default() }
    }

    pub fn store(&self, message: &[u8]) -> io::Result<Spooled> {
        let kib = u32::try_from(message.len().div_ceil(1024)).unwrap_or(u32::MAX);
        let is_full = |_| io::Error::other(format!("{} GiB of unread results wait on disk already", MAX_KIB >> 20));
        let room = Arc::clone(&self.room).try_acquire_many_owned(kib).map_err(is_full)?;
        let file = self.current_file()?;
        let offset = {
            let mut file = file.lock();
            let offset = file.seek(SeekFrom::End(0))?;
            file.set_len(offset + message.len() as u64)?;
            offset
        };
        // The lock is given up between pieces, so that a thread which writes a large message holds up no reader.
        for (start, piece) in (offset..).step_by(PIECE_BYTES).zip(message.chunks(PIECE_BYTES)) {
            let mut file = file.lock();
            file.seek(SeekFrom::Start(start))?;
            file.write_all(piece)?;
            MutexGuard::unlock_fair(file);
        }
        Ok(Spooled { file, offset, length: message.len(), _room: room })
    }

    fn current_file(&self) -> io::Result<Arc<Mutex<File>>> {
        let mut current = self.file.lock();
        let has_room = |file: &Arc<Mutex<File>>| file.lock().metadata().is_ok_and(|found| found.len() < FILE_BYTES);
        let file = match current.upgrade().filter(has_room) {
            Some(file) => file,
            None => Arc::new(Mutex::new(tempfile::tempfile()?)),
        };
        *current = Arc::downgrade(&file);
        Ok(file)
    }
}

impl Spooled {
    pub fn len(&self) -> usize {
        self.length
    }

    /// Reads the next bytes, at most `limit`.
    pub fn take(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; limit.min(self.length)];
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_exact(&mut bytes)?;
        self.offset += bytes.len() as u64;
        self.length -= bytes.len();
        Ok(bytes)
    }
}
