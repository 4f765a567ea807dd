//! A socket path on which at most one process listens, even if several try at once or one is killed.
//!
//! Beside the socket lies a lock file. Only the holder of its lock creates or removes either of them.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use crate::files::{is_same_file, make_private, private_options};

/// The extension of a socket's lock file.
pub const LOCK_EXTENSION: &str = "lock";

/// The sole right to a socket path. Dropping it removes the socket and the lock file.
pub struct Claim {
    socket: PathBuf,
    lock: File,
}

impl Claim {
    /// `None` while another process holds it.
    pub fn try_take(socket: &Path) -> io::Result<Option<Self>> {
        loop {
            let lock = private_options().create(true).open(socket.with_extension(LOCK_EXTENSION))?;
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            // The last holder may have removed the file between our opening and locking it.
            let claim = Self { socket: socket.into(), lock };
            if claim.holds_lock_file() {
                return Ok(Some(claim));
            }
        }
    }

    /// Whether some process holds the claim on this path now.
    pub fn is_taken(socket: &Path) -> bool {
        let Ok(lock) = File::open(socket.with_extension(LOCK_EXTENSION)) else { return false };
        let outcome = lock.try_lock_shared();
        // Closing is not enough, because a child that is between `fork` and `exec` has a copy of the descriptor.
        let _ = lock.unlock();
        matches!(outcome, Err(TryLockError::WouldBlock))
    }

    /// Opens the socket, in place of any that a killed process has left. The listener does not block.
    pub fn listen(&self) -> io::Result<UnixListener> {
        if !self.holds_lock_file() {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        // The system shows all users the path that a socket was bound to, so it gets its real name only afterwards.
        let temporary = self.socket.with_file_name(format!("new-{}", self.lock.metadata()?.ino()));
        let _ = fs::remove_file(&temporary);
        let listener = UnixListener::bind(&temporary)?;
        make_private(&temporary)?;
        fs::rename(&temporary, &self.socket)?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    /// Whether both files are still there. A clean-up of their folder may have removed them.
    pub fn is_in_place(&self) -> bool {
        self.holds_lock_file() && self.socket.exists()
    }

    /// Removes the socket, but still keeps others from opening a new one.
    pub fn remove_socket(&self) {
        if self.holds_lock_file() {
            let _ = fs::remove_file(&self.socket);
        }
    }

    fn holds_lock_file(&self) -> bool {
        match (self.lock.metadata(), self.socket.with_extension(LOCK_EXTENSION).metadata()) {
            (Ok(held), Ok(at_path)) => is_same_file(&held, &at_path),
            _ => false,
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.holds_lock_file() {
            let _ = fs::remove_file(&self.socket);
            let _ = fs::remove_file(self.socket.with_extension(LOCK_EXTENSION));
        }
    }
}
