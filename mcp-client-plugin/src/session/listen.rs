//! Keeps open the channel on which a server announces changes: a subscription, or a legacy session's GET stream.

use std::sync::Arc;
use std::time::Duration;

use mcp_wire::EventParser;

use super::connection::Session;
use super::renewal::Probe;
use super::subscriptions;
use crate::backoff::Backoff;
use crate::failure::Failure;
use crate::negotiated::NegotiatedSession;
use crate::quirks;
use crate::transport::{Link, Streamable};

const FIRST_REOPENING_DELAY: Duration = Duration::from_millis(500);
const REOPENING: Backoff = Backoff::new(FIRST_REOPENING_DELAY, Duration::from_secs(30));
/// How long the first fetch of the tools waits for the channel. If it opens later, they are fetched again.
const OPENING_TIMEOUT: Duration = Duration::from_millis(200);

pub async fn start(session: &Arc<Session>) {
    let negotiated = session.negotiated();
    let mut opened = session.inbox.tools_changed.subscribe();
    // The task runs even if there is no channel now, as a renewed session may have one.
    session.spawn(listen_across_renewals);
    let has_channel = match *session.link {
        _ if negotiated.is_modern() => !subscriptions::filter_of_lists(&negotiated.offers).is_empty(),
        Link::Streamable(_) => true,
        _ => false,
    };
    if has_channel {
        let _ = session.runtime.timeout(OPENING_TIMEOUT, opened.changed()).await;
    }
}

async fn listen_across_renewals(session: Arc<Session>) {
    let mut renewals = session.negotiated.subscribe();
    // All sessions share one backoff, or a server that drops each session with its stream would get no rest.
    let mut backoff = REOPENING;
    loop {
        let negotiated = Arc::clone(&renewals.borrow_and_update());
        let listen = async {
            if negotiated.is_modern() {
                tokio::join!(
                    subscriptions::follow_lists(&session, &negotiated, REOPENING),
                    subscriptions::follow_resources(&session, &negotiated, REOPENING),
                );
            } else if let Link::Streamable(http) = &*session.link {
                read_stream(&session, http, &negotiated, &mut backoff).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            _ = renewals.changed() => {}
            () = listen => {}
        }
    }
}

/// Returns if the server offers no stream to this session.
async fn read_stream(session: &Session, http: &Streamable, negotiated: &Arc<NegotiatedSession>, backoff: &mut Backoff) {
    let new_parser = || EventParser::new(session.settings.max_message_bytes);
    let mut parser = new_parser();
    let mut is_first_attempt = true;
    let mut has_worked = false;
    loop {
        let began = session.runtime.now();
        let opened = http.open_stream(negotiated, parser.last_id()).await;
        let is_open = opened.is_ok();
        let retry_after = opened.as_ref().err().and_then(Failure::retry_after);
        // The first signal ends the wait in `start`. Later ones make up for what was announced between two streams.
        if is_first_attempt || (is_open && negotiated.offers.tools.announces_changes) {
            session.inbox.tools_changed.send_replace(());
        }
        if is_open {
            session.inbox.prompts_changed.send_replace(());
            session.inbox.resources_changed.send_replace(());
        }
        is_first_attempt = false;
        match opened {
            Ok(response) => {
                has_worked = true;
                if let Err(Failure::TooLarge(_)) = http.read_session_stream(response, &mut parser).await {
                    parser = new_parser();
                }
            }
            // A server without a GET route says 404 too, so only a stream that has worked tells of a lost session.
            Err(failure) if has_worked && is_forgotten(session, negotiated, &failure).await => {
                let _ = session.renew(negotiated).await;
            }
            // The server may only be unable to resume, so the next attempt starts afresh.
            Err(failure) if denies_the_stream(&failure) && parser.last_id().is_some() => parser = new_parser(),
            // A stream that has worked is given up only for a 405, as any other refusal may be a proxy's.
            Err(failure) if denies_the_stream(&failure) && (!has_worked || failure.status() == Some(405)) => return,
            Err(_) => {}
        }
        let own_delay = backoff.after(session.runtime.now() - began);
        let delay = match parser.retry() {
            // A server that ends resumable streams on purpose is polled at the pace that it asks for.
            Some(asked) if is_open && parser.last_id().is_some() => asked.max(FIRST_REOPENING_DELAY),
            asked => own_delay.max(retry_after.or(asked).unwrap_or_default()),
        };
        session.runtime.sleep(delay).await;
    }
}

async fn is_forgotten(session: &Session, negotiated: &Arc<NegotiatedSession>, failure: &Failure) -> bool {
    quirks::sessions::may_be_forgotten(negotiated, failure)
        && matches!(session.probe(negotiated).await, Probe::Refused(_))
}

fn denies_the_stream(failure: &Failure) -> bool {
    matches!(failure, Failure::Invalid(_)) || failure.status().is_some_and(quirks::streams::lacks_session_stream)
}
