//! Writes to standard output and standard error.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use cordis_host::text::{is_unprintable, printable};
use cordis_os::streams::{BlockingWriter, widen_pipe};

use super::progress::without_progress;

/// From this size on, a wider pipe saves more than it costs.
const LARGE_OUTPUT: usize = 1 << 20;

/// Blocks until the reader has taken all of `text`.
pub fn write_stdout(text: impl AsRef<[u8]>) -> io::Result<()> {
    if text.as_ref().len() > LARGE_OUTPUT {
        widen_pipe(io::stdout().as_fd());
    }
    let mut stdout = BlockingWriter(io::stdout().lock());
    stdout.write_all(text.as_ref())?;
    stdout.flush()
}

/// Writes whole lines, with any spinner, bar or prompt out of their way. A failure has nowhere to be reported.
pub fn write_stderr(lines: &str) {
    without_progress(|| _ = BlockingWriter(io::stderr().lock()).write_all(lines.as_bytes()));
}

/// A result's text for standard output, ended by a line feed. A pipe gets it as it is. It may be a plugin's `Text`, which
/// would have to be copied to become a `String`.
pub fn text_for_stdout<T: AsRef<str> + From<String> + fmt::Write>(text: T) -> T {
    let mut text = if io::stdout().is_terminal() { printable(text.as_ref()).into_owned().into() } else { text };
    if !text.as_ref().ends_with('\n') {
        let _ = text.write_char('\n');
    }
    text
}

/// JSON for standard output. For a terminal, the control characters that JSON allows in strings are escaped too.
pub fn json_for_stdout(json: String) -> String {
    if !io::stdout().is_terminal() {
        return json + "\n";
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars().filter(|character| *character != '\r') {
        if is_unprintable(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped + "\n"
}
