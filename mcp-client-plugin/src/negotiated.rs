//! What a handshake has agreed with a server.

use std::sync::OnceLock;

use mcp_wire::protocol::{self, method};
use mcp_wire::{Message, Revision, json};
use url::Url;

/// The outcome of one handshake. When an HTTP server forgets its session, a new handshake replaces this.
#[derive(Default)]
pub struct NegotiatedSession {
    /// `None` until the server has named one.
    pub version: Option<Revision>,
    /// The server's result of `initialize` or `server/discover`, as it is written.
    pub handshake: String,
    /// Whether the handshake is over.
    pub is_established: bool,
    pub id: OnceLock<SessionId>,
    pub offers: Offers,
}

impl NegotiatedSession {
    pub fn is_modern(&self) -> bool {
        self.version.is_some_and(Revision::is_modern)
    }

    pub fn runs_calls_as_legacy_tasks(&self) -> bool {
        !self.is_modern()
            && json::get(&self.handshake, &["capabilities", "tasks", "requests", "tools", "call"]).is_some()
    }

    /// The request that asks for a sign of life. The modern era has no `ping`.
    pub fn ping_method(&self) -> &'static str {
        if self.is_modern() { method::DISCOVER } else { method::PING }
    }
}

/// A legacy HTTP session's id, and the address that issued it.
#[derive(Clone)]
pub struct SessionId {
    pub value: String,
    pub issuer: Url,
}

/// The capabilities that the server has declared.
#[derive(Debug, Clone, Copy, Default)]
pub struct Offers {
    /// A server that has not declared tools may still have some.
    pub tools: ListOffer,
    pub prompts: ListOffer,
    /// This covers resource templates too.
    pub resources: ListOffer,
    pub resource_subscriptions: bool,
}

/// What the server has declared about one of its lists.
#[derive(Debug, Clone, Copy, Default)]
pub struct ListOffer {
    pub is_declared: bool,
    pub announces_changes: bool,
}

impl Offers {
    /// Reads the result of `initialize` or `server/discover`.
    pub fn in_result(result: &Message) -> Self {
        let capabilities = json::get(result.body(), &["capabilities"]).unwrap_or("{}");
        let is_true = |path: &[&str]| json::get(capabilities, path) == Some("true");
        let list = |name| ListOffer {
            is_declared: protocol::declares(capabilities, &[name]),
            announces_changes: is_true(&[name, "listChanged"]),
        };
        Self {
            tools: list("tools"),
            prompts: list("prompts"),
            resources: list("resources"),
            resource_subscriptions: is_true(&["resources", "subscribe"]),
        }
    }
}
