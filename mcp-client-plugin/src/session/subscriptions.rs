//! Keeps a modern server's `subscriptions/listen` requests open: one for changes of its lists, and one for all
//! resources that clients have subscribed to. They are separate so that a new subscriber never interrupts the first.

use std::collections::BTreeSet;
use std::sync::Arc;

use host_abi::Task;
use mcp_wire::protocol::method;
use mcp_wire::{Object, RpcError, json};
use tokio::sync::{oneshot, watch};

use super::connection::Session;
use super::request::Request;
use crate::backoff::Backoff;
use crate::failure::Failure;
use crate::negotiated::{NegotiatedSession, Offers};

const RESOURCES_KEY: &str = "resourceSubscriptions";

/// An open `subscriptions/listen`. Dropping it cancels the request.
struct Listen {
    acknowledgement: watch::Receiver<Option<String>>,
    end: oneshot::Receiver<Failure>,
    _request: Task,
}

impl Listen {
    fn open(session: &Arc<Session>, negotiated: &Arc<NegotiatedSession>, filter: &Object<'_>) -> Self {
        let (acknowledged, acknowledgement) = watch::channel(None);
        let (ended, end) = oneshot::channel();
        let params = Object::new().with("notifications", filter.to_json()).to_json();
        let (runtime, session, negotiated) = (&session.runtime, Arc::clone(session), Arc::clone(negotiated));
        let request = runtime.spawn(async move {
            let request = Request {
                method: method::LISTEN,
                members: &[json::inside_braces(&params)],
                acknowledged: Some(&acknowledged),
                ..Request::default()
            };
            let failure = session.attempt(&negotiated, &request).await.err();
            let _ = ended.send(failure.unwrap_or_else(|| Failure::Invalid("the server ended the subscription".into())));
        });
        Self { acknowledgement, end, _request: request }
    }

    /// Waits for the `params` of the acknowledgement. After an error, the request is over.
    async fn acknowledged(&mut self) -> Result<String, Failure> {
        if let Ok(params) = self.acknowledgement.wait_for(Option::is_some).await {
            return Ok(params.clone().unwrap_or_default());
        }
        Err(self.ended().await)
    }

    async fn ended(&mut self) -> Failure {
        (&mut self.end).await.unwrap_or_else(|_| Failure::closed())
    }
}

/// Asks for the changes of each list for which the server has declared that it announces them.
pub fn filter_of_lists(offers: &Offers) -> Object<'static> {
    let lists = [
        ("toolsListChanged", offers.tools),
        ("promptsListChanged", offers.prompts),
        ("resourcesListChanged", offers.resources),
    ];
    let announced = lists.into_iter().filter(|(_, offer)| offer.announces_changes);
    announced.fold(Object::new(), |filter, (key, _)| filter.with(key, "true"))
}

/// Returns if the server offers no such subscription.
pub async fn follow_lists(session: &Arc<Session>, negotiated: &Arc<NegotiatedSession>, mut backoff: Backoff) {
    let filter = filter_of_lists(&negotiated.offers);
    if filter.is_empty() {
        return;
    }
    loop {
        let began = session.runtime.now();
        let mut listen = Listen::open(session, negotiated, &filter);
        let failure = match listen.acknowledged().await {
            Ok(_) => {
                // Changes from before the subscription began were not announced.
                mark_lists_changed(session);
                listen.ended().await
            }
            Err(failure) => failure,
        };
        if failure.has_code(RpcError::METHOD_NOT_FOUND) {
            return mark_lists_changed(session);
        }
        let delay = backoff.after(session.runtime.now() - began).max(failure.retry_after().unwrap_or_default());
        tracing::debug!("{}: the subscription has ended; renewing it in {delay:?}", session.settings.server_name);
        session.runtime.sleep(delay).await;
    }
}

fn mark_lists_changed(session: &Session) {
    for notices in [&session.inbox.tools_changed, &session.inbox.prompts_changed, &session.inbox.resources_changed] {
        notices.send_replace(());
    }
}

/// Replaces the request whenever the subscribed resources change. The old one stays open until the new one has been
/// acknowledged, so that no update is lost.
pub async fn follow_resources(session: &Arc<Session>, negotiated: &Arc<NegotiatedSession>, mut backoff: Backoff) {
    if !negotiated.offers.resource_subscriptions {
        return;
    }
    let Session { runtime, setup, settings, .. } = &**session;
    let mut subscriptions = setup.subscriptions();
    let mut current = None;
    loop {
        let wanted = subscriptions.borrow_and_update().clone();
        if wanted.uris.is_empty() {
            current = None;
            setup.note_grant(wanted.version, Ok(wanted.uris));
            let _ = subscriptions.changed().await;
            continue;
        }
        let began = runtime.now();
        let failure = match ask_for_resources(session, negotiated, &wanted.uris).await {
            Ok((listen, granted)) => {
                let listen = current.insert(listen);
                setup.note_grant(wanted.version, Ok(granted));
                tokio::select! {
                    _ = subscriptions.changed() => continue,
                    failure = listen.ended() => failure,
                }
            }
            Err(failure) => {
                setup.note_grant(wanted.version, Err(failure.clone()));
                failure
            }
        };
        let delay = backoff.after(runtime.now() - began).max(failure.retry_after().unwrap_or_default());
        tracing::debug!("{}: {failure}; subscribing to its resources again in {delay:?}", settings.server_name);
        let _ = runtime.timeout(delay, subscriptions.changed()).await;
    }
}

/// Returns the open request, and the URIs that the server has granted.
async fn ask_for_resources(
    session: &Arc<Session>,
    negotiated: &Arc<NegotiatedSession>,
    uris: &BTreeSet<String>,
) -> Result<(Listen, BTreeSet<String>), Failure> {
    let filter = Object::new().with(RESOURCES_KEY, json::list(uris.iter().map(|uri| json::quote(uri))));
    let mut listen = Listen::open(session, negotiated, &filter);
    let limit = session.settings.call_timeout;
    let acknowledged = session.runtime.timeout(limit, listen.acknowledged()).await;
    let params = acknowledged.unwrap_or(Err(Failure::call_timeout(limit)))?;
    let granted = json::items(json::get(&params, &["notifications", RESOURCES_KEY]).unwrap_or("[]"));
    Ok((listen, granted.into_iter().filter_map(json::unquote).map(Into::into).collect()))
}
