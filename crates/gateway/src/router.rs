//! The table that says which handler takes which method.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use mcp_wire::protocol::{self, meta, method};
use mcp_wire::{Message, RpcError, json};

use crate::client::{Client, Standing};
use crate::exchange::{Exchange, Outcome};
use crate::methods::{handshake, listen, lists, logging, on_demand, prompts, relay, resources, tasks, tools};
use crate::state::State;

pub async fn answer(exchange: &Exchange<'_>) -> Outcome {
    // Calls are most of the traffic, so their futures are not made larger by those of the other methods.
    if exchange.method == method::CALL_TOOL && !on_demand::is_own_call(exchange) {
        tools::call(exchange).await
    } else {
        answer_other(exchange).await
    }
}

fn answer_other<'a>(exchange: &'a Exchange<'_>) -> BoxFuture<'a, Outcome> {
    async move {
        let is_modern = exchange.profile.is_modern();
        match &*exchange.method {
            // The error then tells a client without metadata what it lacks.
            method::DISCOVER | method::LISTEN if !is_modern => {
                exchange.metadata.check().and(Err(RpcError::method_not_found()))
            }
            method if !protocol::exists_in(method, exchange.profile.revision) => Err(RpcError::method_not_found()),

            method::INITIALIZE => handshake::initialize(exchange).await,
            method::DISCOVER => handshake::discover(exchange).await,
            method::PING => Ok(exchange.own_result("{}")),
            method::LISTEN => listen::listen(exchange).await,
            method::SET_LOG_LEVEL => logging::set_level(exchange).await,

            method::LIST_TOOLS => on_demand::list(exchange).await,
            method::CALL_TOOL => on_demand::call(exchange).await,
            method::LIST_PROMPTS => lists::list(exchange, lists::PROMPTS).await,
            method::LIST_RESOURCES => lists::list(exchange, lists::RESOURCES).await,
            method::LIST_TEMPLATES => lists::list(exchange, lists::TEMPLATES).await,
            method::SUBSCRIBE => resources::subscribe(exchange).await,
            method::UNSUBSCRIBE => resources::unsubscribe(exchange).await,
            method::LIST_TASKS => tasks::list(exchange).await,
            method::GET_TASK | method::TASK_RESULT | method::UPDATE_TASK | method::CANCEL_TASK => {
                tasks::about_one(exchange).await
            }

            // One server takes all other methods as they are, also those that we do not know.
            _ if let Some(row) = exchange.view().row(&exchange.state.host) => relay::request(exchange, &row).await,
            method::GET_PROMPT => prompts::get(exchange).await,
            method::COMPLETE => prompts::complete(exchange).await,
            method::READ_RESOURCE => resources::read(exchange).await,
            _ => Err(RpcError::method_not_found()),
        }
    }
    .boxed()
}

/// Takes a client's notification other than a cancellation, which is its transport's affair.
pub async fn take_notification(state: &State, client: &Client, notification: &Message) {
    let method = notification.method();
    let rows = match (&*method, client.view.row(&state.host)) {
        (method::INITIALIZED, _) => return drop(client.is_initialized.set(())),
        (method::PROGRESS, _) => {
            let token = json::get(notification.body(), &[meta::PROGRESS_TOKEN]);
            token.and_then(|token| client.row_with_progress_token(token)).into_iter().collect()
        }
        // A server with several clients would take one client's word for that of all.
        (method::ROOTS_CHANGED | method::TASK_STATUS, _) if client.standing != Standing::Only => {
            return;
        }
        (method, Some(row)) if is_known_notification(method) || relay::passes_unknown(client, method) => vec![row],
        (method::ROOTS_CHANGED, None) => state.servers.all().keys().cloned().collect(),
        _ => return,
    };
    let pass_on = async |row: &String| {
        // A server gets its roots before its lists show whether the view keeps it, so it must hear of a change too.
        if method == method::ROOTS_CHANGED || client.view.await_row(&state.host, row).await {
            state.host.notify(row, &method, notification.body()).await;
        }
    };
    join_all(rows.iter().map(pass_on)).await;
}

fn is_known_notification(method: &str) -> bool {
    [method::ROOTS_CHANGED, method::TASK_STATUS].contains(&method)
}
