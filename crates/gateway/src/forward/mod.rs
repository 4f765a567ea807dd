//! Sends a client's request to a row, and makes the row's answer fit that client.

mod failure;
mod links;
pub mod mask;
mod result;

use std::sync::Arc;

use cordis_host::{Entry, Listener, Output, Request, RequestError};
use futures_util::FutureExt;
use mcp_wire::{Field, Revision, RpcError, json, protocol, translate};
use tokio::sync::mpsc;

pub use self::links::{APP_URIS, show_uri_at, uris_in};
use crate::budget::SLOW_TO_PROCESS;
use crate::exchange::{Exchange, Outcome, Reply};
use crate::rounds::{Round, Running};
use crate::servers::Server;
use crate::task_ids;

/// Passes the request on to a row, with these params.
pub async fn to_row(exchange: &Exchange<'_>, row: &str, params: &str) -> Outcome {
    // How a modern request is sent depends on the server's revision, which its handshake tells.
    if exchange.profile.is_modern() && exchange.state.servers.get(row).is_none() {
        exchange.state.host.attempted(row).await;
    }
    if !exchange.view().await_row(&exchange.state.host, row).await {
        return Err(RpcError::method_not_found());
    }
    let params = with_own_task(exchange, row, params.into())?;
    send(exchange, row, None, Request::to_row(row, exchange.method.to_string(), params)).await
}

/// Calls a tool.
pub async fn to_tool(exchange: &Exchange<'_>, tool: &Entry, mut call: Request) -> Outcome {
    call.meta = call.meta.map(|meta| with_own_task(exchange, tool.row(), meta)).transpose()?;
    send(exchange, tool.row(), Some(tool), call).await
}

/// The params with the task that they belong to, if any, under the row's own id.
fn with_own_task(exchange: &Exchange<'_>, row: &str, mut params: String) -> Result<String, RpcError> {
    let view = exchange.view();
    if view.is_merged() {
        params = task_ids::unqualify(&params, task_ids::RELATED, row).unwrap_or(params);
    }
    // A server sends a task's questions in the response to any request that names the task.
    let related = json::get(&params, task_ids::RELATED).and_then(json::unquote);
    if related.is_some_and(|id| !exchange.state.task_owners.belongs_to(row, &id, view.guard.token().map(Arc::as_ref))) {
        return Err(RpcError::invalid_params("Task not found"));
    }
    Ok(params)
}

async fn send(exchange: &Exchange<'_>, row: &str, tool: Option<&Entry>, mut request: Request) -> Outcome {
    let state = exchange.state;
    request.context.client = exchange.profile.name.clone();
    request.context.token = exchange.view().guard.token().map(|token| Arc::clone(&token.name));
    let outcome =
        if exchange.profile.is_modern() && needs_bridging(exchange) && !state.servers.revision_of(row).is_modern() {
            match Box::pin(send_to_legacy_server(exchange, row, request)).await? {
                Round::Last(outcome) => outcome,
                Round::InputRequired(result) => return Ok(exchange.sign(Reply::Written(result), Some(row))),
            }
        } else {
            state.host.request(request.with_listener(exchange.listener())).await
        };
    let server = state.servers.get(row);
    let from = server.as_ref().map_or(Revision::LATEST_LEGACY, |server| server.revision);
    let output = match outcome {
        Ok(output) => output,
        Err(error) => return failure::for_client(exchange, row, from, error),
    };
    let has_uris = exchange.view().is_merged() && links::may_have_uris(output.json());
    if has_uris {
        Box::pin(links::await_offers(state)).await;
    }
    let source = Source { server, from, has_uris };
    let bytes = output.json().len();
    if bytes < SLOW_TO_PROCESS {
        return Ok(source.fit(exchange, row, tool, output));
    }
    let (row, tool) = (row.to_owned(), tool.cloned());
    Ok(Box::pin(exchange.process(bytes, move |exchange| source.fit(exchange, &row, tool.as_ref(), output))).await)
}

/// What is known of a result before it is read.
struct Source {
    server: Option<Arc<Server>>,
    from: Revision,
    /// Whether it may have URIs that the view of all servers must note.
    has_uris: bool,
}

impl Source {
    fn fit(&self, exchange: &Exchange<'_>, row: &str, tool: Option<&Entry>, output: Output) -> Reply {
        let mut reply = result::for_client(exchange, row, self.from, tool, output);
        if self.has_uris {
            reply = links::show_uris_in(exchange.state, exchange.view(), row, reply);
        }
        let is_read = exchange.method == protocol::method::READ_RESOURCE;
        if is_read && !self.from.is_modern() && exchange.profile.shows_whole_reads() {
            return reply;
        }
        let signature = exchange.signature(self.server.as_deref());
        reply.map(|json| {
            translate::signed_result(&exchange.method, json, self.from, exchange.profile.revision, signature)
        })
    }
}

/// Whether a modern request has anything that a legacy server handles in another way.
fn needs_bridging(exchange: &Exchange<'_>) -> bool {
    exchange.profile.capabilities() != "{}"
        || exchange.metadata.log_level().is_some()
        || json::contains(exchange.params(), "requestState")
}

/// Sends a modern client's request. The server keeps a log level, and asks its questions while it works.
async fn send_to_legacy_server(exchange: &Exchange<'_>, row: &str, request: Request) -> Result<Round, RpcError> {
    let state = exchange.state;
    if let Some(level) = exchange.metadata.log_level()
        && state.upstream.log_level(row).is_none_or(|current| current > level)
        && state.servers.get(row).is_some_and(|server| server.declares("logging"))
    {
        state.upstream.set_log_level(row, level).await;
    }
    let may_ask = protocol::may_ask_for_input(&exchange.method);
    let params = exchange.params();
    if may_ask
        && json::contains(params, "requestState")
        && let Some(given) = json::get(params, &["requestState"])
    {
        let given = json::unquote(given).unwrap_or_default();
        if given != failure::STATE_OF_NEW_ATTEMPT {
            let view = &exchange.client.view;
            return state.rounds.resume(&given, view, &subject(exchange), params, exchange.open_request()).await;
        }
        if !failure::has_accepted_all(params) {
            let why = format!("{row} needs the user to visit a page first, and the user has not agreed to");
            return Ok(Round::Last(Err(RequestError::Refused(why))));
        }
    }
    if !may_ask || state.options.is_stateless || exchange.profile.capabilities() == "{}" {
        return Ok(Round::Last(state.host.request(request.with_listener(exchange.listener())).await));
    }
    let (asked, questions) = mpsc::channel(1);
    let backchannel = exchange.backchannel(Some(asked));
    let request = request.with_listener(Listener::of(Arc::clone(&backchannel) as _));
    let (host, reservation) = (state.host.clone(), exchange.reservation.lock().take());
    let outcome = async move {
        let _reservation = reservation;
        host.request(request).await
    };
    Ok(state
        .rounds
        .advance(Running { subject: subject(exchange), outcome: outcome.boxed(), questions, backchannel })
        .await)
}

/// The method and the name or URI of a request.
fn subject(exchange: &Exchange<'_>) -> String {
    let named = exchange.request.field(Field::Name).or_else(|| json::get(exchange.params(), &["uri"]));
    let named = named.and_then(json::unquote).unwrap_or_default();
    [exchange.method.as_ref(), &named].join("\n")
}
