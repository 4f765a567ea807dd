//! Keeps open the way by which a server announces changes: a subscription, or a legacy session's GET stream.

use std::sync::Arc;
use std::time::Duration;

use mcp_wire::protocol::method;
use mcp_wire::{EventParser, RpcError};

use super::{NegotiatedSession, Request, Session};
use crate::backoff::Backoff;
use crate::failure::Failure;
use crate::transport::{Link, Streamable};

const REOPENING: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// How long the first fetch waits for the way to be open. If it opens later, the tools are fetched again.
const HEAD_START: Duration = Duration::from_millis(200);

pub async fn start(session: &Arc<Session>) {
    let terms = session.negotiated();
    let mut opened = session.inbox.tools_changed.subscribe();
    // Also with nothing to listen to now, as renewed terms may differ.
    session.spawn(follow_terms);
    let has_way =
        if terms.is_modern() { terms.offers.tool_changes } else { matches!(session.link, Link::Streamable(_)) };
    if has_way {
        let _ = session.runtime.timeout(HEAD_START, opened.changed()).await;
    }
}

async fn follow_terms(session: Arc<Session>) {
    // One backoff for all terms, or else a server that drops a session with its stream would be hammered.
    let (mut renewals, mut backoff) = (session.terms.subscribe(), REOPENING);
    loop {
        let terms = Arc::clone(&renewals.borrow_and_update());
        let listen = async {
            match &session.link {
                _ if terms.is_modern() && terms.offers.tool_changes => subscribe(&session, &terms, &mut backoff).await,
                Link::Streamable(http) if !terms.is_modern() => stream(&session, http, &terms, &mut backoff).await,
                _ => {}
            }
            std::future::pending().await
        };
        tokio::select! {
            _ = renewals.changed() => {}
            () = listen => {}
        }
    }
}

/// Returns if the server offers no subscription.
async fn subscribe(session: &Session, terms: &Arc<NegotiatedSession>, backoff: &mut Backoff) {
    let request = Request {
        method: method::LISTEN,
        members: &[r#""notifications":{"toolsListChanged":true}"#],
        ..Request::default()
    };
    loop {
        let began = session.runtime.now();
        let failure = session.attempt(terms, request).await.err();
        if failure.as_ref().and_then(Failure::rpc).is_some_and(|error| error.code == RpcError::METHOD_NOT_FOUND) {
            return session.inbox.tools_changed.send_replace(());
        }
        let delay = backoff.after(session.runtime.now() - began);
        tracing::debug!("{}: the subscription has ended; renewing it in {delay:?}", session.settings.server_name);
        session.runtime.sleep(delay).await;
    }
}

/// Returns if the server offers no stream to this session.
async fn stream(session: &Session, http: &Streamable, terms: &Arc<NegotiatedSession>, backoff: &mut Backoff) {
    let (mut parser, mut is_first, mut has_opened) =
        (EventParser::new(session.settings.max_message_bytes), true, false);
    loop {
        let began = session.runtime.now();
        let opened = http.open_stream(terms, parser.last_id()).await;
        // What was announced while no stream was open is lost.
        if std::mem::take(&mut is_first) || opened.is_ok() && terms.offers.tool_changes {
            session.inbox.tools_changed.send_replace(());
        }
        let was_open = opened.is_ok();
        match opened {
            Ok(response) => {
                has_opened = true;
                if let Err(Failure::TooLarge(_)) = http.read_own_stream(response, &mut parser).await {
                    parser = EventParser::new(session.settings.max_message_bytes);
                }
            }
            // A server without a GET route says 404 too, so only a stream that worked before tells of a lost session.
            Err(failure)
                if has_opened && terms.may_be_behind(&failure) && session.refusal_of_probe(terms).await.is_some() =>
            {
                drop(session.renew(terms).await)
            }
            Err(failure) if is_final(&failure) && parser.last_id().is_some() => {
                parser = EventParser::new(session.settings.max_message_bytes)
            }
            // A stream that has worked may have met a proxy in a bad moment.
            Err(failure) if is_final(&failure) && (!has_opened || failure.status() == Some(405)) => return,
            Err(_) => {}
        }
        let delay = backoff.after(session.runtime.now() - began);
        // A server that paces its clients is polled at its pace, as long as that is no faster than our first delay.
        let asked = parser
            .retry()
            .filter(|_| was_open && parser.last_id().is_some())
            .map(|asked| asked.max(REOPENING.clone().after(Duration::ZERO)));
        session.runtime.sleep(asked.unwrap_or(delay.max(parser.retry().unwrap_or_default()))).await;
    }
}

fn is_final(failure: &Failure) -> bool {
    matches!(failure, Failure::Invalid(_))
        || failure.status().is_some_and(|status| matches!(status, 400 | 404 | 405 | 406 | 410 | 501))
}
