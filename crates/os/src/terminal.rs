//! The terminal on standard input.

use std::io;
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{FlushArg, LocalFlags, SetArg, Termios, tcflush, tcgetattr, tcsetattr};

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

/// While this lives, the terminal does not show what is typed, apart from the end of a line.
pub struct HiddenInput(Settings);

impl HiddenInput {
    /// Fails if standard input is no terminal.
    pub fn begin() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut hidden = before.clone();
        hidden.local_flags.remove(LocalFlags::ECHO);
        hidden.local_flags.insert(LocalFlags::ECHONL);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &hidden)?;
        Ok(Self(Settings(before)))
    }

    /// Whether more than white space is waiting to be read, as after a paste of several lines.
    pub fn has_more(&self) -> bool {
        // Outside the mode that reads lines, an unfinished line can be read too.
        if let Ok(mut settings) = tcgetattr(io::stdin()) {
            settings.local_flags.remove(LocalFlags::ICANON);
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &settings);
        }
        std::iter::from_fn(|| try_read_byte(io::stdin()).ok()?).any(|byte| !byte.is_ascii_whitespace())
    }
}

impl Drop for HiddenInput {
    fn drop(&mut self) {
        // The shell would show the rest of a secret, and run it.
        discard_typeahead();
        self.0.restore();
    }
}
