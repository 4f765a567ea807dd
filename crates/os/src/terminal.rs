//! The terminal on standard input.

use std::io;
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{FlushArg, SetArg, Termios, tcflush, tcgetattr, tcsetattr};

/// Drops what has been typed and not yet read.
pub fn discard_typeahead() {
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
}

/// Reads one byte, or fails with `WouldBlock`; `None` is the end of input. The terminal is shared with the shell, so it
/// stays in blocking mode.
pub fn try_read_byte(terminal: impl AsFd) -> io::Result<Option<u8>> {
    if poll(&mut [PollFd::new(terminal.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)? == 0 {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    let mut byte = [0];
    let count = nix::unistd::read(terminal, &mut byte)?;
    Ok((count == 1).then_some(byte[0]))
}

/// The terminal's settings at one time.
pub struct Settings(Termios);

impl Settings {
    /// `None` if standard input is no terminal.
    pub fn current() -> Option<Self> {
        tcgetattr(io::stdin()).ok().map(Self)
    }

    /// Puts these settings back.
    pub fn restore(&self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}
