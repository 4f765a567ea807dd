//! Gives a new session the subscriptions and the log level that clients had set up in earlier ones.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcp_wire::Object;
use mcp_wire::protocol::method;

use super::connection::Session;
use super::request::Request;
use crate::excerpt::excerpt;
use crate::negotiated::NegotiatedSession;

/// How long all other requests are held back for this.
const TIMEOUT: Duration = Duration::from_secs(10);
const REQUESTS_AT_ONCE: usize = 16;

/// A server that refuses any of it is still of use, so that only gives a warning. The next session is asked again.
pub async fn restore(session: &Session, negotiated: &Arc<NegotiatedSession>) {
    let restore = async {
        if negotiated.is_modern() {
            session.set_log_level(*session.setup.log_level.lock());
            await_subscriptions(session, negotiated).await;
        } else {
            tokio::join!(send_log_level(session, negotiated), send_subscriptions(session, negotiated));
        }
    };
    let limit = TIMEOUT.min(session.settings.startup_timeout / 2);
    if session.runtime.timeout(limit, restore).await.is_err() {
        let name = &session.settings.server_name;
        tracing::warn!("{name}: it has not restored its subscriptions and log level within {} ms", limit.as_millis());
    }
}

/// The session's listener asks a modern server for them.
async fn await_subscriptions(session: &Session, negotiated: &Arc<NegotiatedSession>) {
    // The listener of a renewed session starts only when that has become the current one.
    let has_listener = negotiated.offers.resource_subscriptions && Arc::ptr_eq(negotiated, &session.negotiated());
    let wanted = session.setup.subscriptions().borrow().uris.clone();
    if wanted.is_empty() || !has_listener {
        return;
    }
    // With a new version, the answer of an earlier session does not count.
    let version = session.setup.edit_subscriptions(|_| {});
    let name = &session.settings.server_name;
    match session.setup.granted(version, |granted| wanted.difference(granted).count()).await {
        Ok(0) => {}
        Ok(refused) => tracing::warn!("{name}: it no longer grants {refused} of the subscriptions to its resources"),
        Err(failure) => tracing::warn!("{name}: cannot restore the subscriptions to its resources: {failure}"),
    }
}

/// For a level that a client has set while the session was being opened, and that [`restore`] may have missed.
pub async fn restore_log_level(session: &Session) {
    let negotiated = session.negotiated();
    if negotiated.is_modern() {
        session.set_log_level(*session.setup.log_level.lock());
    } else {
        let limit = TIMEOUT.min(session.settings.startup_timeout / 2);
        let _ = session.runtime.timeout(limit, send_log_level(session, &negotiated)).await;
    }
}

async fn send_log_level(session: &Session, negotiated: &Arc<NegotiatedSession>) {
    let level = *session.setup.log_level.lock();
    if let Some(level) = level {
        send(session, negotiated, method::SET_LOG_LEVEL, "level", level.as_str()).await;
    }
}

async fn send_subscriptions(session: &Session, negotiated: &Arc<NegotiatedSession>) {
    let uris = session.setup.subscriptions().borrow().uris.clone();
    let subscribe = |uri: String| async move { send(session, negotiated, method::SUBSCRIBE, "uri", &uri).await };
    stream::iter(uris).for_each_concurrent(REQUESTS_AT_ONCE, subscribe).await;
}

async fn send(session: &Session, negotiated: &Arc<NegotiatedSession>, method: &str, key: &str, value: &str) {
    let params = Object::new().with_text(key, value).to_json();
    let request = Request { method, members: &[mcp_wire::json::inside_braces(&params)], ..Request::default() };
    if let Err(failure) = session.attempt(negotiated, &request).await {
        tracing::warn!("{}: cannot repeat {method} for {}: {failure}", session.settings.server_name, excerpt(value));
    }
}
