use crate::json::Cursor;
use crate::salvage::{self, MessageStart};

/// A text that is not a JSON-RPC message.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Unreadable {
    /// The text.
    pub text: String,
    /// Whether it is at least a JSON object.
    pub is_json: bool,
    pub(crate) reason: String,
}

impl Unreadable {
    /// Whether the text starts as a response does, and then stops being JSON.
    pub fn is_broken_response(&self) -> bool {
        let may_be_response = matches!(self.start(), MessageStart::Response(_) | MessageStart::Undecided);
        // A whole object with more text after it is a log line that quotes that object.
        may_be_response && salvage::has_outcome(self.text.as_bytes()) && Cursor::new(&self.text).skip().is_err()
    }

    /// The id at either end of the text, if that is the start of an object without a method.
    pub fn response_id(&self) -> Option<u64> {
        match self.start() {
            MessageStart::Response(id) => Some(id),
            MessageStart::Undecided => salvage::id_in_tail(self.text.as_bytes()),
            MessageStart::NoResponse => None,
        }
    }

    fn start(&self) -> MessageStart {
        MessageStart::of(self.text.as_bytes())
    }
}
