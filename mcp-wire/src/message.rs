use std::borrow::Cow;
use std::ops::Range;

use crate::json::{self, Cursor, JsonError};
use crate::text::Text;
use crate::{RpcError, Unreadable, salvage};

/// The members of `params` or `result` whose places are noted while a message is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    /// `content`
    Content,
    /// `structuredContent`
    StructuredContent,
    /// `isError`
    IsError,
    /// `resultType`
    ResultType,
    /// `tools`
    Tools,
    /// `nextCursor`
    NextCursor,
    /// `name`
    Name,
    /// `arguments`
    Arguments,
    /// `_meta`
    Meta,
}

impl Field {
    const COUNT: usize = Self::Meta as usize + 1;

    fn named(key: &str) -> Option<Self> {
        Some(match key {
            "content" => Self::Content,
            "structuredContent" => Self::StructuredContent,
            "isError" => Self::IsError,
            "resultType" => Self::ResultType,
            "tools" => Self::Tools,
            "nextCursor" => Self::NextCursor,
            "name" => Self::Name,
            "arguments" => Self::Arguments,
            "_meta" => Self::Meta,
            _ => return None,
        })
    }
}

/// What a message is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A method and an id.
    Request,
    /// A method and no id.
    Notification,
    /// A successful response.
    Result,
    /// An error response.
    Error,
}

/// Where the parts of a message lie. An empty range is a part that is absent or null.
#[derive(Debug, Default)]
struct Layout {
    id: Range<usize>,
    method: Range<usize>,
    error: Range<usize>,
    body: Range<usize>,
    has_null_id: bool,
    has_result: bool,
    has_protocol: bool,
    has_foreign_key: bool,
    has_log_level: bool,
    fields: [Range<usize>; Field::COUNT],
}

enum Part {
    Protocol,
    Id,
    Method,
    Error,
    Params,
    Result,
    LogLevel,
    Other,
}

impl Layout {
    fn of(text: &str) -> Result<Self, JsonError> {
        let mut layout = Self::default();
        let present = |span: Range<usize>| if &text[span.clone()] == "null" { 0..0 } else { span };
        let classify = |key: &str| match key {
            "jsonrpc" => Part::Protocol,
            "id" => Part::Id,
            "method" => Part::Method,
            "error" => Part::Error,
            "params" => Part::Params,
            "result" => Part::Result,
            "level" | "levelname" | "severity" => Part::LogLevel,
            _ => Part::Other,
        };
        let mut cursor = Cursor::new(text);
        cursor.object(classify, |part, cursor| {
            let is_body = matches!(part, Part::Params | Part::Result);
            let span = present(cursor.span(|cursor| {
                if !(is_body && cursor.at_object()) {
                    return cursor.skip();
                }
                layout.fields = Default::default();
                cursor.object(Field::named, |field, cursor| {
                    let span = cursor.span(Cursor::skip)?;
                    if let Some(field) = field {
                        layout.fields[field as usize] = present(span);
                    }
                    Ok(())
                })
            })?);
            layout.has_result |= matches!(part, Part::Result);
            match part {
                Part::Protocol => layout.has_protocol = true,
                Part::Other => layout.has_foreign_key = true,
                Part::LogLevel => layout.has_log_level = true,
                Part::Id => {
                    layout.has_null_id = span.is_empty();
                    layout.id = span;
                }
                Part::Method => layout.method = span,
                Part::Error => layout.error = span,
                Part::Params | Part::Result if !span.is_empty() => layout.body = span,
                _ => {}
            }
            Ok(())
        })?;
        cursor.finish()?;
        Ok(layout)
    }

    fn kind(&self, text: &str) -> Option<Kind> {
        // A line of a structured log can have an `id`, a `result` or a `method` too.
        if (self.has_foreign_key || self.has_log_level) && !self.has_protocol {
            None
        } else if text[self.method.clone()].starts_with('"') {
            Some(if self.id.is_empty() { Kind::Notification } else { Kind::Request })
        } else if !self.error.is_empty() {
            Some(Kind::Error)
        } else {
            self.has_result.then_some(Kind::Result)
        }
    }
}

/// One JSON-RPC message that has been checked, with its text.
///
/// ```
/// use mcp_wire::{Field, Kind, Message};
///
/// let line = br#"{"result":{"structuredContent":{"n":1e999}},"jsonrpc":"2.0","id":7}"#;
/// let message = Message::parse(line.to_vec()).unwrap();
/// assert_eq!((message.kind(), message.numeric_id()), (Kind::Result, Some(7)));
/// assert_eq!(message.field(Field::StructuredContent), Some(r#"{"n":1e999}"#));
/// ```
#[derive(Debug)]
pub struct Message(Box<Checked>);

#[derive(Debug)]
struct Checked {
    text: Text,
    kind: Kind,
    layout: Layout,
}

impl Message {
    /// Checks a message. Invalid UTF-8 and half a surrogate pair read as U+FFFD.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Unreadable> {
        let mut text = Text::new(bytes);
        let layout = Layout::of(&text).or_else(|error| {
            text = Text::new(json::mend_surrogates(&text).ok_or(error)?);
            Layout::of(&text)
        });
        match layout.map(|layout| (layout.kind(&text), layout)) {
            Ok((Some(kind), layout)) => Ok(Self(Box::new(Checked { text, kind, layout }))),
            Ok((None, _)) => Err(Unreadable {
                text: text.to_string(),
                reason: "it lacks `jsonrpc`, or a method, result or error".into(),
                is_json: true,
            }),
            Err(error) => Err(Unreadable { text: text.to_string(), reason: error.to_string(), is_json: false }),
        }
    }

    fn part(&self, span: &Range<usize>) -> Option<&str> {
        (!span.is_empty()).then(|| &self.0.text[span.clone()])
    }

    /// What the message is.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// The whole message.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Whether it has the member `jsonrpc`.
    pub fn names_its_protocol(&self) -> bool {
        self.0.layout.has_protocol
    }

    /// Whether it has a log level beside the members of JSON-RPC, as a line of a structured log does.
    pub fn has_log_level(&self) -> bool {
        self.0.layout.has_log_level
    }

    /// The id as JSON.
    pub fn id(&self) -> Option<&str> {
        self.part(&self.0.layout.id)
    }

    /// Whether the id is `null`, which [`id`](Self::id) and [`kind`](Self::kind) treat like an absent one.
    pub fn has_null_id(&self) -> bool {
        self.0.layout.has_null_id
    }

    /// The id if it is a whole number, or a string of one: some servers hand numbers back as strings.
    pub fn numeric_id(&self) -> Option<u64> {
        salvage::numeric(self.id()?)
    }

    /// The method; empty for a response.
    pub fn method(&self) -> Cow<'_, str> {
        self.part(&self.0.layout.method).and_then(json::unquote).unwrap_or_default()
    }

    /// `params` or `result` as JSON; `{}` when it is absent.
    pub fn body(&self) -> &str {
        self.part(&self.0.layout.body).unwrap_or("{}")
    }

    /// Whether there is a body, and it is an object.
    pub fn has_object(&self) -> bool {
        self.part(&self.0.layout.body).is_some_and(|body| body.starts_with('{'))
    }

    /// A member of the body as JSON. Null reads as absent.
    pub fn field(&self, field: Field) -> Option<&str> {
        self.part(&self.0.layout.fields[field as usize])
    }

    /// The error of an error response. One of an odd shape is kept as its message.
    pub fn error(&self) -> Option<RpcError> {
        let raw = self.part(&self.0.layout.error)?;
        let odd = |_| RpcError::new(RpcError::INTERNAL, json::unquote(raw).unwrap_or(raw.into()));
        Some(serde_json::from_str(raw).unwrap_or_else(odd))
    }
}

/// What one line, body or event holds: a message, or a batch of them as revision 2025-03-26 allows.
pub struct Payload {
    single: Option<Vec<u8>>,
    batch: std::vec::IntoIter<Vec<u8>>,
}

impl Payload {
    /// Splits a batch, and leaves anything else whole.
    pub fn new(bytes: Vec<u8>) -> Self {
        match Self::split(&bytes) {
            Some(batch) => Self { single: None, batch: batch.into_iter() },
            None => Self { single: Some(bytes), batch: Vec::new().into_iter() },
        }
    }

    /// Whether the payload was a batch. Ask before iterating.
    pub fn is_batch(&self) -> bool {
        self.single.is_none()
    }

    fn split(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
        bytes.trim_ascii_start().strip_prefix(b"[")?.trim_ascii_start().strip_prefix(b"{")?;
        let text = Text::new(bytes.into());
        let text = json::mend_surrogates(&text).map_or(text, Text::new);
        let (mut cursor, mut batch) = (Cursor::new(&text), Vec::new());
        cursor.array(|cursor| cursor.raw().map(|element| batch.push(element.into()))).ok()?;
        cursor.finish().ok().map(|()| batch)
    }
}

impl Iterator for Payload {
    type Item = Result<Message, Unreadable>;

    fn next(&mut self) -> Option<Self::Item> {
        self.single.take().or_else(|| self.batch.next()).map(Message::parse)
    }
}
