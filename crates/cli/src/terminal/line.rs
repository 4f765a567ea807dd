//! Reads an answer from the terminal without a thread, which would stay behind after a cancelled question and take
//! the next line that is typed.

use std::io::{self, Write};
use std::os::fd::AsFd;

use cordis_host::text::printable;
use cordis_os::terminal::try_read_byte;
use tokio::net::unix::pipe::Receiver;

/// Shows `question` and waits for a line. `None` at the end of input.
pub async fn read_line(question: String) -> Option<String> {
    let terminal = io::stdin().as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd_unchecked).ok()?;
    io::stderr().write_all(printable(&question).as_bytes()).ok()?;
    let unanswered = LineEnder;
    let mut line = Vec::new();
    loop {
        terminal.readable().await.ok()?;
        match terminal.try_io(|| try_read_byte(&terminal)) {
            Ok(Some(b'\n')) => break,
            Ok(Some(byte)) => line.push(byte),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
            Ok(None) | Err(_) => return None,
        }
    }
    std::mem::forget(unanswered);
    Some(String::from_utf8_lossy(&line).into())
}

/// Ends the line of a question that gets no answer, so that what follows does not run on from it.
struct LineEnder;

impl Drop for LineEnder {
    fn drop(&mut self) {
        let _ = io::stderr().write_all(b"\n");
    }
}
