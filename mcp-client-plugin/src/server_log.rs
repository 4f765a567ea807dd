//! Logs what a server writes besides its messages, within bounds.

use std::time::Duration;

use host_abi::Runtime;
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
        }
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
