//! What is asked of a session, and what it gives back.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use host_abi::Caller;
use mcp_wire::protocol::{self, meta, method};
use mcp_wire::{Message, json};
use tokio::sync::watch;

use crate::inbox::TaskRole;
use crate::negotiated::NegotiatedSession;

/// Something that must live for as long as the server may be running a request, such as its place under a limit.
pub type Reservation = Arc<dyn Any + Send + Sync>;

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
    /// Whether we follow a task ourselves. That asks a legacy server for one, and lets a modern server create one.
    pub as_task: bool,
    pub caller: Option<&'a Caller>,
    /// If the request is cancelled, this is kept until the server answers it or the connection closes, for 5 s at most.
    pub reservation: Option<&'a Reservation>,
    /// For `subscriptions/listen`: gets the `params` of the server's acknowledgement of this very request.
    pub acknowledged: Option<&'a watch::Sender<Option<String>>>,
}

impl<'a> Request<'a> {
    pub(super) fn is_of_modern_caller(&self) -> bool {
        !self.forwarded.is_empty() && json::get(self.forwarded, &["_meta", meta::VERSION]).is_some()
    }

    /// Whether the caller asks for a task of the legacy era.
    pub(super) fn asks_for_task(&self) -> bool {
        !self.forwarded.is_empty()
            && json::contains(self.forwarded, r#""task""#)
            && json::get(self.forwarded, &["task"]).is_some()
            && !self.is_of_modern_caller()
    }

    pub(super) fn subject(&self) -> Option<Cow<'a, str>> {
        self.subject.map(Cow::Borrowed).or_else(|| self.forwarded_text(protocol::subject_key(self.method)?))
    }

    pub(super) fn task_role(&self, negotiated: &NegotiatedSession) -> TaskRole {
        if negotiated.is_modern() {
            TaskRole::None
        } else if self.as_task {
            TaskRole::CreatesForUs
        } else if self.method == method::TASK_RESULT {
            self.forwarded_text("taskId").map_or(TaskRole::None, |id| TaskRole::Awaits(id.into()))
        } else if self.asks_for_task() {
            TaskRole::CreatesForCaller
        } else {
            TaskRole::None
        }
    }

    fn forwarded_text(&self, key: &str) -> Option<Cow<'a, str>> {
        json::unquote(json::get(self.forwarded, &[key])?)
    }
}

/// The result of a forwarded request.
pub struct Reply {
    pub message: Message,
    /// False for a task or a request for input, which the caller follows up itself.
    pub is_final: bool,
}

impl Reply {
    pub(super) fn last(message: Message) -> Self {
        Self { message, is_final: true }
    }
}
