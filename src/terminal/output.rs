//! Writes to standard output and standard error.

use std::io::{self, IsTerminal, Write};

use cordis_mcp::text::{is_unprintable, printable};
use cordis_os::streams::BlockingWriter;

use super::progress::without_progress;

/// Blocks until the reader has taken all of `text`.
pub fn write_stdout(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = BlockingWriter(io::stdout().lock());
    stdout.write_all(text.as_ref())?;
    stdout.flush()
}

/// Writes whole lines, with any spinner, bar or prompt out of their way. A failure has nowhere to be reported.
pub fn write_stderr(lines: &str) {
    without_progress(|| _ = BlockingWriter(io::stderr().lock()).write_all(lines.as_bytes()));
}

/// A result's text for standard output, ended by a line feed. A pipe gets it as it is.
pub fn text_for_stdout(text: String) -> String {
    let mut text = if io::stdout().is_terminal() { printable(&text).into() } else { text };
    if !text.ends_with('\n') {
        text.push('\n');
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
