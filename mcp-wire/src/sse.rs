use std::time::Duration;

/// Room for field names and the like, on top of the limit on an event's data.
const OVERHEAD: usize = 1 << 10;

/// A server-sent event.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// The event's type; empty when it was not given.
    pub name: String,
    /// The data lines, joined by line feeds. Not necessarily UTF-8.
    pub data: Vec<u8>,
}

impl Event {
    /// Whether the event carries a message, as opposed to priming the stream or being of a foreign type.
    pub fn is_message(&self) -> bool {
        matches!(self.name.as_str(), "" | "message") && !self.data.trim_ascii().is_empty()
    }
}

/// An event has passed the parser's limit. The stream cannot be read further.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event is larger than the limit")]
pub struct EventTooLarge;

/// Reads an event stream in pieces of any size. Unlike the parsers on offer, it has a size limit and lets invalid
/// UTF-8 through to be mended.
///
/// ```
/// let mut parser = mcp_wire::EventParser::new(100);
/// assert_eq!(parser.next_event(&mut &b"id: 7\r\ndata: h"[..]), Ok(None));
/// let event = parser.next_event(&mut &b"i\r\n\r\n"[..]).unwrap().unwrap();
/// assert_eq!((&event.data[..], parser.last_id()), (&b"hi"[..], Some("7")));
/// ```
pub struct EventParser {
    limit: usize,
    /// The data so far, each line ended by a line feed; then, from `line_start`, the line being read.
    buffer: Vec<u8>,
    line_start: usize,
    name: String,
    next_id: Option<String>,
    last_id: Option<String>,
    retry: Option<Duration>,
    after_carriage_return: bool,
    on_first_line: bool,
}

impl EventParser {
    /// For events with at most `limit` bytes of data.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            buffer: Vec::new(),
            line_start: 0,
            name: String::new(),
            next_id: None,
            last_id: None,
            retry: None,
            after_carriage_return: false,
            on_first_line: true,
        }
    }

    /// The id to resume from.
    pub fn last_id(&self) -> Option<&str> {
        self.last_id.as_deref().filter(|id| !id.is_empty())
    }

    /// How long the server asked clients to wait before they reconnect.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }

    /// How many bytes of an unfinished event are held.
    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// Drops a half-read event, to go on with a new connection.
    pub fn reconnect(&mut self) {
        *self = Self { last_id: self.last_id.take(), retry: self.retry, ..Self::new(self.limit) };
    }

    /// Consumes `input` up to the end of the next event, or all of it if it completes none.
    pub fn next_event(&mut self, input: &mut &[u8]) -> Result<Option<Event>, EventTooLarge> {
        while !input.is_empty() {
            if std::mem::take(&mut self.after_carriage_return) {
                *input = input.strip_prefix(b"\n").unwrap_or(input);
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let (piece, rest) = input.split_at(end.unwrap_or(input.len()));
            if self.buffer.len() + piece.len() > self.limit.saturating_add(OVERHEAD) {
                return Err(EventTooLarge);
            }
            // One more byte, so that the line feed after a data line does not move a large buffer.
            crate::spare::reserve(&mut self.buffer, piece.len() + 1);
            self.buffer.extend_from_slice(piece);
            *input = rest.get(1..).unwrap_or_default();
            self.after_carriage_return = rest.starts_with(b"\r");
            if let Some(event) = end.and_then(|_| self.end_line()) {
                return if event.data.len() > self.limit { Err(EventTooLarge) } else { Ok(Some(event)) };
            }
        }
        Ok(None)
    }

    /// The event that the end of the stream has cut off, which the standard would have dropped. Its id is not taken.
    pub fn unfinished(&mut self) -> Option<Event> {
        let last_id = self.last_id.clone();
        let event = self.end_line().or_else(|| self.end_event());
        self.last_id = last_id;
        event
    }

    fn end_line(&mut self) -> Option<Event> {
        if std::mem::take(&mut self.on_first_line) && self.buffer.starts_with("\u{feff}".as_bytes()) {
            self.buffer.drain(..3);
        }
        let line = &self.buffer[self.line_start..];
        if line.is_empty() {
            return self.end_event();
        }
        let (field, rest) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        let value = rest.strip_prefix(b": ").or(rest.get(1..)).unwrap_or_default();
        match field {
            b"data" => {
                self.buffer.drain(self.line_start..self.buffer.len() - value.len());
                self.buffer.push(b'\n');
                self.line_start = self.buffer.len();
            }
            b"event" => self.name = String::from_utf8_lossy(value).into(),
            b"id" if !value.contains(&0) => self.next_id = Some(String::from_utf8_lossy(value).into()),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                self.retry = String::from_utf8_lossy(value).parse().ok().map(Duration::from_millis).or(self.retry)
            }
            _ => {}
        }
        self.buffer.truncate(self.line_start);
        None
    }

    fn end_event(&mut self) -> Option<Event> {
        self.last_id = self.next_id.take().or(self.last_id.take());
        self.line_start = 0;
        let name = std::mem::take(&mut self.name);
        self.buffer.pop()?;
        Some(Event { name, data: std::mem::take(&mut self.buffer) })
    }
}
