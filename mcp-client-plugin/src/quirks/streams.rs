//! Streamable HTTP servers that deliver their answers in unusual ways.

use host_abi::HttpResponse;
use mcp_wire::{EventParser, Message};

/// Whether the answer to a request will come on the session's GET stream instead of in this response.
///
/// Needed by early versions of the Ruby SDK, which answered there whenever that stream was open.
pub fn answers_on_session_stream(response: &HttpResponse) -> bool {
    response.status() == 202
}

/// The last event of a stream that has ended without the blank line after it, if it holds a whole message.
///
/// Needed by Productboard's server.
pub fn unterminated_message(parser: &mut EventParser) -> Option<Vec<u8>> {
    let event = parser.unfinished()?;
    let is_whole = event.is_message() && Message::parse(event.data.clone()).is_ok();
    is_whole.then_some(event.data)
}

/// Whether the refusal of a GET says that the server has no such stream. It should say so with 405.
///
/// Needed by servers on Express without a GET route (404), and by lara-mcp (400).
pub fn lacks_session_stream(status: u16) -> bool {
    matches!(status, 400 | 404 | 405 | 406 | 410 | 501)
}
