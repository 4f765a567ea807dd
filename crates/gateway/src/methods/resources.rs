//! Reading resources, and a legacy client's subscriptions to them.

use std::sync::atomic::Ordering;

use mcp_wire::{Object, RpcError, json};

use super::{definitions, lists, tools};
use crate::client::Standing;
use crate::exchange::{Exchange, Outcome};
use crate::forward::{self, show_uri_at, uris_in};
use crate::subscriber::{MAX_SUBSCRIPTIONS, MAX_URI_BYTES};
use crate::upstream::RowUri;
use crate::uris::{self, Lookup};

/// The row that a URI or a template belongs to, and that row's own spelling of it.
pub async fn locate(exchange: &Exchange<'_>, uri: &str) -> Result<RowUri, RpcError> {
    let (state, view) = (exchange.state, exchange.view());
    let look_up = |is_complete| view.uris.look_up(uri, &view.offers(&state.servers), is_complete);
    let mut found = match view.row(&state.host) {
        Some(row) => Lookup::Found(row, uri.into()),
        None => look_up(state.has_fetched_resources.load(Ordering::Relaxed)),
    };
    if found == Lookup::Unknown {
        // The client may know the URI from an earlier run, in which it has listed the resources or the tools.
        let (_, list) = tokio::join!(lists::fetch_resources(exchange), tools::current(state, view));
        for (name, tool) in list.tools.iter().filter(|(_, tool)| definitions::shows_an_app(tool)) {
            definitions::tool(state, view, name, tool);
        }
        found = look_up(true);
    }
    let message = match found {
        Lookup::Found(row, own) if view.await_row(&state.host, &row).await => return Ok((row, own)),
        Lookup::Found(..) | Lookup::Unknown => "Resource not found: no server has listed or named this URI".into(),
        Lookup::Ambiguous(rows) => {
            let choices: Vec<_> = rows.iter().map(|row| uris::qualify(row, uri)).collect();
            format!("several servers offer this URI; use one of {}", choices.join(", "))
        }
    };
    let code = if exchange.profile.is_modern() { RpcError::INVALID_PARAMS } else { RpcError::RESOURCE_NOT_FOUND };
    Err(RpcError::new(code, message).with_data(Object::new().with_text("uri", uri).to_json()))
}

/// Passes the request on, with the URI as its row knows it.
async fn forward_to_owner(exchange: &Exchange<'_>, (row, own): &RowUri) -> Outcome {
    forward::to_row(exchange, row, &json::set(exchange.params(), &["uri"], &json::quote(own))).await
}

/// In the view of all servers.
pub async fn read(exchange: &Exchange<'_>) -> Outcome {
    let asked = exchange.text_param(&["uri"])?;
    let key = locate(exchange, &asked).await?;
    let result = forward_to_owner(exchange, &key).await?;
    let (row, own) = key;
    if asked == own && uris_in(&result).all(|uri| uri == own) {
        return Ok(result);
    }
    let asked = asked.into_owned();
    let bytes = result.len();
    let show_contents = move |exchange: &Exchange<'_>| {
        let show = |content: &str| match json::unquote(json::get(content, &["uri"])?)? {
            uri if uri != own => show_uri_at(exchange.state, exchange.view(), &row, content, &["uri"]),
            _ => (asked != own).then(|| json::set(content, &["uri"], &json::quote(&asked))),
        };
        result
            .edit(|json| Some(json::set(json, &["contents"], &json::map_items(json::get(json, &["contents"])?, show)?)))
    };
    Ok(exchange.process(bytes, show_contents).await)
}

pub async fn subscribe(exchange: &Exchange<'_>) -> Outcome {
    if exchange.client.standing == Standing::Transient {
        return Err(RpcError::invalid_params("a subscription needs a session, and this gateway keeps none"));
    }
    let asked = exchange.text_param(&["uri"])?;
    let key = locate(exchange, &asked).await?;
    let (subscriber, upstream) = (exchange.client.subscriber(), &exchange.state.upstream);
    let is_new = !subscriber.is_subscribed(&key);
    // It is noted first, because an update may come before the server's answer.
    if !subscriber.subscribe(key.clone(), upstream.share(key.clone()), asked != key.1) {
        return Err(RpcError::invalid_params(format!(
            "a client may have at most {MAX_SUBSCRIPTIONS} subscriptions, to URIs of up to {MAX_URI_BYTES} bytes"
        )));
    }
    let outcome = forward_to_owner(exchange, &key).await;
    if outcome.is_err() && is_new {
        upstream.release(&key, subscriber.unsubscribe(&key));
    }
    match outcome {
        // We have declared subscriptions for all rows. One whose server has none just never tells of an update.
        Err(error) if error.code == RpcError::METHOD_NOT_FOUND && exchange.view().is_merged() => {
            Ok(exchange.own_result("{}"))
        }
        outcome => outcome,
    }
}

pub async fn unsubscribe(exchange: &Exchange<'_>) -> Outcome {
    let key = locate(exchange, &exchange.text_param(&["uri"])?).await?;
    let share = exchange.client.subscriber().unsubscribe(&key);
    let is_known_to_server = share.is_some() || !exchange.view().is_merged();
    if exchange.state.upstream.release(&key, share) && is_known_to_server {
        forward_to_owner(exchange, &key).await
    } else {
        Ok(exchange.own_result("{}"))
    }
}
