//! Pipes and the standard streams.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::{FileStat, SFlag, fstat};

pub use crate::system::{PIPES_ARE_EDGE_TRIGGERED, widen_pipe};

/// Whether a pipe or a file holds something to read.
pub fn has_unread_input(stream: impl AsFd) -> bool {
    let Ok(status) = fstat(&stream) else { return false };
    match file_type(&status) {
        SFlag::S_IFREG => status.st_size > 0,
        SFlag::S_IFIFO => current_events(stream.as_fd()).contains(PollFlags::POLLIN),
        _ => false,
    }
}

/// Whether the other end has been closed, even if there is still input to read.
pub fn is_hung_up(stream: impl AsFd) -> bool {
    current_events(stream.as_fd()).contains(PollFlags::POLLHUP)
}

fn current_events(stream: BorrowedFd<'_>) -> PollFlags {
    let mut watched = [PollFd::new(stream, PollFlags::POLLIN)];
    let _ = poll(&mut watched, PollTimeout::ZERO);
    watched[0].revents().unwrap_or(PollFlags::empty())
}

fn file_type(status: &FileStat) -> SFlag {
    SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT
}

/// Keeps a stream in non-blocking mode. Dropping it restores the old mode, because other processes may share it.
pub struct NonBlocking {
    stream: OwnedFd,
    old_flags: OFlag,
}

impl NonBlocking {
    /// Also returns a copy of the descriptor to put on a reactor. `None` for what is not a pipe or a socket.
    pub fn new(stream: impl AsFd) -> Option<(Self, OwnedFd)> {
        let stream = stream.as_fd();
        if !matches!(file_type(&fstat(stream).ok()?), SFlag::S_IFIFO | SFlag::S_IFSOCK) {
            return None;
        }
        let old_flags = OFlag::from_bits_retain(fcntl(stream, FcntlArg::F_GETFL).ok()?);
        let guard = Self { stream: stream.try_clone_to_owned().ok()?, old_flags };
        let copy = stream.try_clone_to_owned().ok()?;
        fcntl(stream, FcntlArg::F_SETFL(old_flags | OFlag::O_NONBLOCK)).ok()?;
        Some((guard, copy))
    }
}

impl Drop for NonBlocking {
    fn drop(&mut self) {
        let _ = fcntl(&self.stream, FcntlArg::F_SETFL(self.old_flags));
    }
}

/// Waits for a slow reader even if the parent process has left the stream in non-blocking mode.
pub struct BlockingWriter<W>(pub W);

impl<W: Write + AsFd> BlockingWriter<W> {
    fn retry<T>(&mut self, mut operation: impl FnMut(&mut W) -> io::Result<T>) -> io::Result<T> {
        loop {
            match operation(&mut self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                outcome => return outcome,
            }
        }
    }
}

impl<W: Write + AsFd> Write for BlockingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|writer| writer.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.retry(Write::flush)
    }
}
