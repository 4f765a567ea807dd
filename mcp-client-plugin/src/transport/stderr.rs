//! Reads a server's standard error: passes it to the server's log, and keeps its last lines for error messages.

use std::collections::VecDeque;
use std::time::Duration;

use host_abi::{Pipe, Runtime};
use mcp_wire::{Line, LineBuffer};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

use crate::excerpt::excerpt;
use crate::fairness::Turn;
use crate::server_log::ServerLog;

const TAIL_LINES: usize = 12;
const MAX_LINE: usize = 16 << 10;
/// How much goes to the log in one window of time, so that a flood costs the host little more than reading it.
const WINDOW: Duration = Duration::from_secs(1);
const LINES_PER_WINDOW: usize = 2000;
const BYTES_PER_WINDOW: usize = 256 << 10;
/// Of the lines past those limits, this many of the last are logged when the window ends. They often name a cause.
const HELD_LINES: usize = 20;

/// The last lines of the stream.
#[derive(Default)]
pub struct Tail(Mutex<VecDeque<String>>);

impl Tail {
    /// Reads until the stream ends.
    pub async fn drain(&self, mut stderr: Pipe, log: &ServerLog, turn: &Turn, runtime: &Runtime) {
        let mut lines = LineBuffer::new(MAX_LINE);
        let mut throttle = Throttle::new(log);
        let mut is_open = stderr.readable().await.is_ok();
        while is_open {
            let room = lines.room();
            let start = room.len();
            let read = match throttle.release_time() {
                None => Some(stderr.read_buf(room).await),
                Some(time) => runtime.timeout(time.saturating_sub(runtime.now()), stderr.read_buf(room)).await.ok(),
            };
            throttle.advance_to(runtime.now());
            let Some(read) = read else { continue };
            is_open = read.is_ok_and(|bytes| bytes > 0);
            // Progress bars end their lines with carriage returns alone.
            for byte in room[start..].iter_mut().filter(|byte| **byte == b'\r') {
                *byte = b'\n';
            }
            if !is_open {
                lines.finish();
            }
            for line in lines.by_ref() {
                let text = text_of(line);
                let length = text.len();
                if length > 0 {
                    log.write("on stderr", &text);
                    self.remember(text.trim_start());
                    throttle.take(text);
                }
                turn.spend(length).await;
            }
        }
    }

    fn remember(&self, text: &str) {
        let mut lines = self.0.lock();
        // Node prints the cause first, and a stack trace would push it out.
        if text.starts_with("at ") && lines.back().is_some_and(|last| last.starts_with("at ")) {
            return;
        }
        let oldest = if lines.len() == TAIL_LINES { lines.pop_front() } else { None };
        let mut line = oldest.unwrap_or_default();
        text.clone_into(&mut line);
        lines.push_back(line);
    }

    /// The last lines, as the end of a sentence; empty if there were none.
    pub fn recent_output(&self) -> String {
        let lines: Vec<_> = self.0.lock().iter().map(|line| excerpt(line)).collect();
        if lines.is_empty() { String::new() } else { format!("; its last lines on stderr: {}", lines.join(" | ")) }
    }
}

/// Empty for a blank line. Of an overlong line, the word at the cut is dropped: it may be half a secret.
fn text_of(line: Line) -> String {
    let is_space = u8::is_ascii_whitespace;
    let bytes = match &line {
        Line::Whole(line) => &line[..],
        Line::Overlong(head) => &head[..head.iter().rposition(is_space).unwrap_or(0)],
        Line::OverlongEnd(tail) => &tail[tail.iter().position(is_space).unwrap_or(tail.len())..],
    };
    String::from_utf8_lossy(bytes.trim_ascii_end()).into()
}

/// Limits the rate at which lines go to the log.
struct Throttle<'a> {
    log: &'a ServerLog,
    window_end: Duration,
    /// What has come in this window.
    lines: usize,
    bytes: usize,
    held: VecDeque<String>,
    left_out: u64,
}

impl<'a> Throttle<'a> {
    fn new(log: &'a ServerLog) -> Self {
        Self { log, window_end: Duration::ZERO, lines: 0, bytes: 0, held: VecDeque::new(), left_out: 0 }
    }

    /// When the lines that are held are due, if there are any.
    fn release_time(&self) -> Option<Duration> {
        (!self.held.is_empty()).then_some(self.window_end)
    }

    fn advance_to(&mut self, now: Duration) {
        if now >= self.window_end {
            self.release();
            self.window_end = now + WINDOW;
            self.lines = 0;
            self.bytes = 0;
        }
    }

    fn take(&mut self, text: String) {
        self.lines += 1;
        self.bytes += text.len();
        if self.lines <= LINES_PER_WINDOW && self.bytes <= BYTES_PER_WINDOW {
            return self.log.keep_stderr(&text);
        }
        if self.held.len() == HELD_LINES {
            self.held.pop_front();
            self.left_out += 1;
        }
        self.held.push_back(text);
    }

    fn release(&mut self) {
        if self.left_out > 0 {
            self.log.keep_event(&format!("{} lines are left out here, as they came too fast", self.left_out));
            self.left_out = 0;
        }
        for text in std::mem::take(&mut self.held) {
            self.log.keep_stderr(&text);
        }
    }
}

impl Drop for Throttle<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
