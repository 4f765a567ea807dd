//! A counting semaphore that all of a user's processes share, and that survives the death of any of them.
//!
//! Each slot is a file, which its holder locks with `flock`. Those who wait line up on the lock of one more file. The
//! first in line sleeps on a named pipe, to which a holder writes when it releases its slot. It also keeps
//! touching that file, so that the others can pass it if its process is paused.

mod marker;
mod slot;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;
use nix::unistd::{geteuid, mkfifo};

use self::slot::FileLock;
pub use self::slot::Slot;
use crate::folders::{create_private, is_private};

/// No variable decides this, because agents start their servers with different parts of the environment left out.
const PARENT_FOLDER: &str = "/tmp";
/// How often the first in line looks at the slots without being woken, since a holder that is killed wakes nobody.
const RECHECK_INTERVAL_MS: u8 = 100;
/// How often the others try to become first in line.
const QUEUE_INTERVAL: Duration = Duration::from_millis(5);
/// The first in line counts as paused if it has not looked at the slots for this long.
const PAUSED_AFTER: Duration = Duration::from_millis(500);

/// The folder of the user's lock files.
pub(crate) fn default_folder() -> PathBuf {
    folder_under(PARENT_FOLDER.as_ref())
}

fn folder_under(parent: &Path) -> PathBuf {
    parent.join(format!("cordis-mcp-slots-v1-{}", geteuid()))
}

/// The slots of one shared resource.
#[derive(Debug, Clone)]
pub struct Slots {
    parent: PathBuf,
    folder: PathBuf,
    digest: [u8; 32],
    limit: usize,
}

impl Slots {
    /// Processes that pass the same `digest` share the slots. Each uses only the first `limit` of them, so the highest
    /// limit bounds the total.
    pub fn new(digest: [u8; 32], limit: usize) -> Self {
        Self::under(PARENT_FOLDER.as_ref(), digest, limit)
    }

    fn under(parent: &Path, digest: [u8; 32], limit: usize) -> Self {
        Self { parent: parent.into(), folder: folder_under(parent), digest, limit }
    }

    /// The folder of the lock files, for messages.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Takes a slot if one is free and nobody is waiting for it. It does not block.
    pub fn try_take(&self) -> io::Result<Option<Slot>> {
        self.prepare_folder()?;
        match FileLock::try_acquire(&self.file("queue"))? {
            Some(_first_in_line) => self.take_free_slot(),
            None => Ok(None),
        }
    }

    /// Blocks until it has a slot. Returns `None` once `is_wanted` says no.
    pub fn take(&self, is_wanted: impl Fn() -> bool) -> io::Result<Option<Slot>> {
        self.prepare_folder()?;
        let queue = self.file("queue");
        loop {
            if let Some(first_in_line) = FileLock::try_acquire(&queue)? {
                return self.take_as_first(&first_in_line, is_wanted);
            }
            if !is_wanted() {
                return Ok(None);
            }
            let touched = queue.metadata().and_then(|file| file.modified());
            let is_first_paused = touched.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > PAUSED_AFTER));
            if is_first_paused && let Some(slot) = self.take_free_slot()? {
                return Ok(Some(slot));
            }
            std::thread::sleep(QUEUE_INTERVAL);
            self.prepare_folder()?;
        }
    }

    fn take_as_first(&self, first_in_line: &FileLock, is_wanted: impl Fn() -> bool) -> io::Result<Option<Slot>> {
        while is_wanted() {
            first_in_line.touch();
            // The pipe is opened before the slots are tried, so that no release is missed. It is opened in each round,
            // because the folder may have been cleaned.
            self.prepare_folder()?;
            let mut wakeups = self.open_wakeups()?;
            if let Some(slot) = self.take_free_slot()? {
                return Ok(Some(slot));
            }
            match poll(&mut [PollFd::new(wakeups.as_fd(), PollFlags::POLLIN)], RECHECK_INTERVAL_MS) {
                Ok(0) | Err(Errno::EINTR) => {}
                Ok(_) => drop(wakeups.read(&mut [0; 256])),
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(None)
    }

    fn take_free_slot(&self) -> io::Result<Option<Slot>> {
        for index in 0..self.limit {
            let Some(lock) = FileLock::try_acquire(&self.file(&index.to_string()))? else { continue };
            let Some(marker) = marker::try_set(&self.parent, &self.digest, index)? else { continue };
            if let Some(slot) = Slot::claim(lock, marker, self.file("wakeups"))? {
                return Ok(Some(slot));
            }
        }
        Ok(None)
    }

    /// Opens the pipe for writing as well, as it would otherwise read as closed while no holder writes to it.
    fn open_wakeups(&self) -> io::Result<File> {
        let path = self.file("wakeups");
        match mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR) {
            Ok(()) | Err(Errno::EEXIST) => {}
            Err(errno) => return Err(errno.into()),
        }
        File::options().read(true).write(true).custom_flags(nix::libc::O_NONBLOCK).open(path)
    }

    fn file(&self, extension: &str) -> PathBuf {
        let (name, _) = self.digest.split_first_chunk().expect("a digest has more than 16 bytes");
        self.folder.join(format!("{:032x}.{extension}", u128::from_be_bytes(*name)))
    }

    /// Anybody can create the folder first, so it is used only if it is ours alone.
    fn prepare_folder(&self) -> io::Result<()> {
        create_private(&self.folder)?;
        if is_private(&self.folder) {
            Ok(())
        } else {
            Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is not a folder of this user alone; remove it"))
        }
    }
}

#[cfg(test)]
mod tests;
