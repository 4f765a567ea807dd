//! `subscriptions/listen`: a modern client's stream of changes. It lasts until the client cancels it or the gateway stops.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use mcp_wire::protocol::{extension, method};
use mcp_wire::{Object, RpcError, json};

use super::{resources, tasks};
use crate::exchange::{Exchange, Outcome};
use crate::subscriber::Subscriber;

/// Each list's key in the filter, and the notification that announces its changes.
const LISTS: [(&str, &str); 3] = [
    ("toolsListChanged", method::TOOLS_CHANGED),
    ("promptsListChanged", method::PROMPTS_CHANGED),
    ("resourcesListChanged", method::RESOURCES_CHANGED),
];
const RESOURCES: &str = "resourceSubscriptions";
/// How many of one request's subscriptions are sent to servers at once.
const CONCURRENT_SUBSCRIPTIONS: usize = 16;

pub async fn listen(exchange: &Exchange<'_>) -> Outcome {
    let filter = json::get(exchange.params(), &["notifications"])
        .ok_or_else(|| RpcError::invalid_params("`notifications` is required"))?;
    if json::get(filter, &["taskIds"]).is_some() && !exchange.profile.declares(&["extensions", extension::TASKS]) {
        return Err(tasks::extension_required());
    }
    let has_fixed_tools = exchange.state.options.is_on_demand && exchange.view().is_merged();
    let is_granted = |(key, method): &(&str, &str)| {
        json::get(filter, &[key]) == Some("true") && !(has_fixed_tools && *method == method::TOOLS_CHANGED)
    };
    let (keys, lists): (Vec<_>, _) = LISTS.into_iter().filter(is_granted).unzip();
    let subscriber = Arc::new(Subscriber::new(exchange.request.id().map(Into::into), lists, false));
    exchange.view().add_subscriber(&subscriber);

    let mut granted = keys.into_iter().fold(Object::new(), |granted, key| granted.with(key, "true"));
    if let Some(uris) = json::get(filter, &[RESOURCES]) {
        let attempts: Vec<_> = json::items(uris).into_iter().map(|uri| subscribe(exchange, &subscriber, uri)).collect();
        let accepted: Vec<_> = stream::iter(attempts).buffered(CONCURRENT_SUBSCRIPTIONS).collect().await;
        granted.set(RESOURCES, json::list(accepted.into_iter().flatten()));
    }
    let acknowledgement = subscriber.tag(&Object::new().with("notifications", granted.to_json()).to_json());
    exchange.channel.notify(method::LISTENING, &acknowledgement).await;
    tokio::select! {
        () = subscriber.deliver_to(&**exchange.channel) => {}
        () = exchange.state.stopping.cancelled() => {}
        _ = exchange.client.has_left.wait() => {}
    }
    Ok(exchange.own_result(subscriber.tag("{}")))
}

/// Gives `uri`, which is JSON, back if its server has accepted the subscription.
async fn subscribe<'a>(exchange: &Exchange<'_>, subscriber: &Subscriber, uri: &'a str) -> Option<&'a str> {
    let upstream = &exchange.state.upstream;
    let asked = json::unquote(uri)?;
    let key = resources::locate(exchange, &asked).await.ok()?;
    if subscriber.subscribe(key.clone(), upstream.share(key.clone()), asked != key.1)
        && upstream.send(method::SUBSCRIBE, &key).await
    {
        return Some(uri);
    }
    upstream.release(&key, subscriber.unsubscribe(&key));
    None
}
