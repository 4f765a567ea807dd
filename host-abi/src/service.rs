use crate::{Caller, Failure, Output, Text};

/// The kind with which [`Service::refresh`] asks a row to confirm its tools with their source, even if it must start
/// that source to do so.
pub const TOOL_KIND: &str = "tool";

/// Takes a row's requests other than tool calls. Its methods, and its kinds of catalogue entries, are the plugin's to
/// define. Register it with [`Row::offer`](crate::Row::offer).
pub trait Service: Send + Sync + 'static {
    /// What a request returns.
    type Output: Output;

    /// Answers one request, on the caller's task. The future is dropped when the request is cancelled.
    fn request(&self, request: Request) -> impl Future<Output = Result<Self::Output, Failure>> + Send;

    /// Takes a message that has no answer. `params` is JSON.
    fn notify(&self, _method: &str, _params: &str) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Runs before a client reads the entries of this kind. If they are missing or out of date, publish them with
    /// [`Row::publish_entries`](crate::Row::publish_entries) before returning.
    fn refresh(&self, _kind: &str) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// A request to a [`Service`].
#[non_exhaustive]
pub struct Request {
    /// What is asked for.
    pub method: Text,
    /// As JSON.
    pub params: Text,
    /// Takes what the request causes before its answer.
    pub caller: Caller,
}
