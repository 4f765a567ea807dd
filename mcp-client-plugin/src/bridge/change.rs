//! The requests with which a client sets something up at a server: subscriptions, and the log level.
//!
//! The modern revision has none of them, so for such a server they change what the session itself sends.

use mcp_wire::protocol::method;
use mcp_wire::{LogLevel, Object, RpcError, json};

use crate::failure::Failure;
use crate::session::Session;
use crate::setup::Setup;

pub enum Change {
    Subscribe(String),
    Unsubscribe(String),
    LogLevel(LogLevel),
}

impl Change {
    /// `None` for any other request, and an error for one whose params are wrong.
    pub fn asked_by(method: &str, params: &str) -> Option<Result<Self, RpcError>> {
        let text = |key| json::get(params, &[key]).and_then(json::unquote);
        let uri = || text("uri").map(String::from).ok_or("`uri` must be a string");
        let change = match method {
            method::SUBSCRIBE => uri().map(Self::Subscribe),
            method::UNSUBSCRIBE => uri().map(Self::Unsubscribe),
            method::SET_LOG_LEVEL => {
                let level = text("level").and_then(|level| LogLevel::parse(&level));
                level.map(Self::LogLevel).ok_or("`level` is no log level")
            }
            _ => return None,
        };
        Some(change.map_err(|why| RpcError::new(RpcError::INVALID_PARAMS, why)))
    }

    /// Has each later session set up this way.
    pub fn remember(&self, setup: &Setup) {
        match self {
            Self::Subscribe(uri) => _ = setup.edit_subscriptions(|uris| _ = uris.insert(uri.clone())),
            Self::Unsubscribe(uri) => _ = setup.edit_subscriptions(|uris| _ = uris.remove(uri)),
            Self::LogLevel(level) => *setup.log_level.lock() = Some(*level),
        }
    }

    /// Makes the change for a modern server, and remembers it.
    pub async fn make(&self, session: &Session, setup: &Setup) -> Result<(), Failure> {
        match self {
            Self::LogLevel(level) => {
                session.set_log_level(Some(*level));
                self.remember(setup);
                Ok(())
            }
            _ if !session.negotiated().offers.resource_subscriptions => Err(Failure::Rpc(RpcError::method_not_found())),
            Self::Subscribe(uri) => tokio::select! {
                outcome = subscribe(uri, setup) => outcome,
                cause = session.inbox.closed() => Err(cause),
            },
            Self::Unsubscribe(_) => {
                self.remember(setup);
                Ok(())
            }
        }
    }
}

async fn subscribe(uri: &str, setup: &Setup) -> Result<(), Failure> {
    let mut pending = Pending { setup, added: (!setup.is_subscribed(uri)).then_some(uri) };
    let version = setup.edit_subscriptions(|uris| _ = uris.insert(uri.into()));
    if !setup.granted(version, |granted| granted.contains(uri)).await? {
        let error = RpcError::new(RpcError::INVALID_PARAMS, "The server grants no subscription to this resource");
        return Err(Failure::Rpc(error.with_data(Object::new().with_text("uri", uri).to_json())));
    }
    pending.added = None;
    // A request for the same URI may have been cancelled meanwhile, and have taken it out again.
    if !setup.is_subscribed(uri) {
        setup.edit_subscriptions(|uris| _ = uris.insert(uri.into()));
    }
    Ok(())
}

/// Takes a new URI out again if the request for it fails or is cancelled.
struct Pending<'a> {
    setup: &'a Setup,
    added: Option<&'a str>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(uri) = self.added {
            self.setup.edit_subscriptions(|uris| _ = uris.remove(uri));
        }
    }
}
