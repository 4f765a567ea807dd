//! What is asked of a session, and what it gives back.

use host_abi::Caller;
use mcp_wire::Message;
use tokio::sync::watch;

use super::open_request::Reservation;

/// A request, apart from its id and what the server's revision adds to it.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub method: &'a str,
    /// Pieces that add up to our own members of `params`, without the braces.
    pub members: &'a [&'a str],
    /// A JSON object with the members of `params` that the caller has written, or empty.
    pub forwarded: &'a str,
    /// The tool or resource that it is about. If this is `None`, it is looked up in `forwarded`.
    pub subject: Option<&'a str>,
    /// Header names and values, for modern HTTP.
    pub mirrored: &'a [(&'a str, String)],
    /// Whether it calls a tool that a legacy server runs only as a task.
    pub requires_task: bool,
    pub caller: Option<&'a Caller>,
    /// If the request is cancelled, this is kept until the server answers it or the connection closes, for 5 s at most.
    pub reservation: Option<&'a Reservation>,
    /// For `subscriptions/listen`: gets the `params` of the server's acknowledgement of this very request.
    pub acknowledged: Option<&'a watch::Sender<Option<String>>>,
}

/// The result of a forwarded request.
pub struct Reply {
    pub message: Message,
    /// False for a task or a request for input, which the caller follows up itself.
    pub is_final: bool,
}
