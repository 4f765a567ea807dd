//! Logs what a server writes besides its messages, within bounds. The `keep_` methods write to the server's own log,
//! which `cordis-mcp logs` shows, and the others to the host's.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use host_abi::{RowLogLine, Runtime};
use parking_lot::Mutex;

use crate::excerpt::excerpt;

const WARNINGS_A_MINUTE: u32 = 5;
const LINES_A_MINUTE: u32 = 200;
const MINUTE: Duration = Duration::from_secs(60);
/// A longer line of stray output is not kept for error messages.
const MAX_KEPT_LINE: usize = 16 << 10;

pub struct ServerLog {
    server_name: String,
    runtime: Runtime,
    warnings: Mutex<RateLimit>,
    lines: Mutex<RateLimit>,
    last_skipped: Mutex<Vec<u8>>,
    stdout_lines: Mutex<RateLimit>,
    pid: OnceLock<u32>,
    has_exited: AtomicBool,
}

impl ServerLog {
    pub fn new(server_name: &str, runtime: &Runtime) -> Self {
        let limit = |per_minute| Mutex::new(RateLimit { per_minute, used: 0, minute_start: runtime.now() });
        Self {
            server_name: server_name.into(),
            runtime: runtime.clone(),
            warnings: limit(WARNINGS_A_MINUTE),
            lines: limit(LINES_A_MINUTE),
            last_skipped: Mutex::default(),
            stdout_lines: limit(LINES_A_MINUTE),
            pid: OnceLock::new(),
            has_exited: AtomicBool::new(false),
        }
    }

    pub fn keep_start(&self, pid: u32) {
        let _ = self.pid.set(pid);
        self.keep_event("started");
    }

    /// Only the first account of an exit is kept.
    pub fn keep_exit(&self, how: &str) {
        if !self.has_exited.swap(true, Ordering::Relaxed) {
            self.keep_event(how);
        }
    }

    pub fn has_exited(&self) -> bool {
        self.has_exited.load(Ordering::Relaxed)
    }

    pub fn keep_event(&self, text: &str) {
        self.keep(None, text);
    }

    /// The caller limits the rate.
    pub fn keep_stderr(&self, text: &str) {
        self.keep(Some("stderr"), &without_colours(text));
    }

    /// Takes a line of standard output that is not even JSON. A malformed message is not kept, as it may hold a result.
    pub fn keep_stdout(&self, line: &[u8]) {
        let line = line.trim_ascii_end();
        if (1..=MAX_KEPT_LINE).contains(&line.len()) && self.stdout_lines.lock().admits(self.runtime.now()) {
            self.keep(Some("stdout"), &without_colours(&String::from_utf8_lossy(line)));
        }
    }

    fn keep(&self, stream: Option<&str>, text: &str) {
        RowLogLine { row: &self.server_name, pid: self.pid.get().copied(), stream, text }.write();
    }

    /// Takes output that should have been a message.
    pub fn skip(&self, output: &[u8]) {
        if output.trim_ascii().is_empty() {
            return;
        }
        if output.len() <= MAX_KEPT_LINE {
            output.clone_into(&mut self.last_skipped.lock());
        }
        if self.warnings.lock().admits(self.runtime.now()) {
            let output = excerpt(&String::from_utf8_lossy(output));
            tracing::warn!("{}: skipped output that is not an MCP message: {output}", self.server_name);
        }
    }

    /// The last skipped output, as the end of a sentence; empty if there was none.
    pub fn recent_output(&self) -> String {
        let line = excerpt(&String::from_utf8_lossy(&self.last_skipped.lock()));
        if line.is_empty() { line } else { format!("; its last line on stdout: {line}") }
    }

    /// Takes a line of the server's own log.
    pub fn write(&self, channel: &str, text: &str) {
        if self.lines.lock().admits(self.runtime.now()) {
            tracing::debug!("{} {channel}: {}", self.server_name, excerpt(text));
        }
    }
}

/// Many servers colour their logs even in a pipe, and the codes would be spelled out like any other control character.
fn without_colours(text: &str) -> Cow<'_, str> {
    const START: &str = "\x1b[";
    let Some((first, rest)) = text.split_once(START) else { return text.into() };
    let mut plain = first.to_owned();
    for part in rest.split(START) {
        match part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m') {
            Some(after_code) => plain.push_str(after_code),
            None => plain.extend([START, part]),
        }
    }
    plain.into()
}

struct RateLimit {
    per_minute: u32,
    used: u32,
    minute_start: Duration,
}

impl RateLimit {
    fn admits(&mut self, now: Duration) -> bool {
        if now.saturating_sub(self.minute_start) >= MINUTE {
            self.minute_start = now;
            self.used = 0;
        }
        self.used = self.used.saturating_add(1);
        self.used <= self.per_minute
    }
}
