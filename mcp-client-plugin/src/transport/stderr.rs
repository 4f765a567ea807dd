//! Drains a server's standard error, and remembers how it ended.

use std::collections::VecDeque;

use host_abi::Pipe;
use mcp_wire::{Line, LineBuffer};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

use crate::excerpt::excerpt;
use crate::fairness::Turn;
use crate::server_log::ServerLog;

const KEPT_LINES: usize = 12;
const MAX_LINE: usize = 16 << 10;

/// The last lines of the stream.
#[derive(Default)]
pub struct Tail(Mutex<VecDeque<String>>);

impl Tail {
    /// Reads until the stream ends.
    pub async fn drain(&self, mut stderr: Pipe, log: &ServerLog, turn: &Turn) {
        let mut lines = LineBuffer::new(MAX_LINE);
        let mut is_open = stderr.readable().await.is_ok();
        while is_open {
            let room = lines.room();
            let start = room.len();
            is_open = stderr.read_buf(room).await.is_ok_and(|read| read > 0);
            // Progress bars end their lines with carriage returns alone.
            room[start..].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            if !is_open {
                lines.finish();
            }
            for line in lines.by_ref() {
                let text = text_of(line);
                let length = text.as_ref().map_or(0, String::len);
                if let Some(text) = text {
                    self.remember(text, log);
                }
                turn.spend(length).await;
            }
        }
    }

    fn remember(&self, text: String, log: &ServerLog) {
        log.write("on stderr", &text);
        let mut lines = self.0.lock();
        // Node prints the cause first, and a stack trace would push it out.
        if text.starts_with("at ") && lines.back().is_some_and(|last| last.starts_with("at ")) {
            return;
        }
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(text);
    }

    /// The last lines, as the end of a sentence; empty if there were none.
    pub fn recent_output(&self) -> String {
        let lines: Vec<_> = self.0.lock().iter().map(|line| excerpt(line)).collect();
        if lines.is_empty() { String::new() } else { format!("; its last lines on stderr: {}", lines.join(" | ")) }
    }
}

/// Of an overlong line, the word at the cut is dropped: it may be half a secret.
fn text_of(line: Line) -> Option<String> {
    let bytes = match &line {
        Line::Whole(line) => &line[..],
        Line::Overlong(head) => &head[..head.iter().rposition(u8::is_ascii_whitespace)?],
        Line::OverlongEnd(tail) => &tail[tail.iter().position(u8::is_ascii_whitespace)?..],
    };
    let bytes = bytes.trim_ascii();
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into())
}
