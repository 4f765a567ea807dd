//! The one type for everything that is asked of a row.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use crate::arguments::Arguments;
use crate::catalog::Entry;
use crate::listener::Listener;

/// A tool call, or any other request to a row. Methods and params mean nothing to the host; a row's plugin defines them.
#[non_exhaustive]
pub struct Request {
    /// What is asked for. For a tool it is [`Request::CALL`].
    pub method: Cow<'static, str>,
    /// Who is to answer.
    pub target: Target,
    /// As JSON. For a tool, its arguments.
    pub params: String,
    /// For a tool, a JSON object with whatever the client sent beside the arguments.
    pub meta: Option<String>,
    /// Who asks, and how to reach them.
    pub context: Context,
}

/// Where a request goes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The tool of this name.
    Tool(String),
    /// The row with this label or id.
    Row(String),
}

/// The circumstances of a request.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Context {
    /// The name that the client has given itself.
    pub client: Option<Arc<str>>,
    /// The name of the token with which the client was let in, if that has one. It is never the token's value.
    pub token: Option<Arc<str>>,
    /// When to give up, besides the row's own time limit.
    pub deadline: Option<Instant>,
    /// The way back to the client.
    pub listener: Listener,
    /// What must hold for the tool of a call, or else why the call is refused. It is checked against the definition that
    /// is in force when the call is sent, which for a sleeping server is known only once that has started.
    pub precondition: Option<Precondition>,
}

/// See [`Context::precondition`].
pub type Precondition = fn(&Entry) -> Result<(), String>;

impl Request {
    /// The method of a tool call.
    pub const CALL: &str = "call";

    /// A call of the tool with this name.
    pub fn call(tool: impl Into<String>, arguments: Arguments) -> Self {
        Self::new(Self::CALL.into(), Target::Tool(tool.into()), arguments.into_json())
    }

    /// A request to the row with this label or id. `params` is JSON.
    pub fn to_row(row: impl Into<String>, method: impl Into<Cow<'static, str>>, params: impl Into<String>) -> Self {
        Self::new(method.into(), Target::Row(row.into()), params.into())
    }

    fn new(method: Cow<'static, str>, target: Target, params: String) -> Self {
        Self { method, target, params, meta: None, context: Context::default() }
    }

    /// The same request, with somebody to take its progress and its questions.
    #[must_use]
    pub fn with_listener(mut self, listener: Listener) -> Self {
        self.context.listener = listener;
        self
    }

    /// The name of the tool that is called, if one is.
    pub fn tool(&self) -> Option<&str> {
        if let Target::Tool(name) = &self.target { Some(name) } else { None }
    }
}
