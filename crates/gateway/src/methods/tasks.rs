//! Requests about tasks.
//!
//! A task passes only between a client and a server of the same era; otherwise the plugin runs it to its end within the
//! call. A legacy task belongs to the session that created it. A modern one belongs to whoever knows its id, as its
//! specification says, provided that they have the token with which it was created.

use std::sync::Arc;

use cordis_host::{Request, RequestError};
use futures_util::{StreamExt, stream};
use mcp_wire::protocol::{extension, method};
use mcp_wire::{Object, RpcError, json};
use serde_json::json;

use crate::client::Standing;
use crate::exchange::{Exchange, Outcome};
use crate::{forward, guard, task_ids};

/// How many tasks of a list are asked for at once.
const CONCURRENT_REQUESTS: usize = 16;

pub fn extension_required() -> RpcError {
    let data = json!({"requiredCapabilities": {"extensions": {extension::TASKS: {}}}});
    RpcError::new(RpcError::MISSING_CAPABILITY, "the client has not declared the tasks extension")
        .with_data(data.to_string())
}

/// `tasks/get`, `tasks/result`, `tasks/update` and `tasks/cancel`.
pub async fn about_one(exchange: &Exchange<'_>) -> Outcome {
    let (state, is_modern) = (exchange.state, exchange.profile.is_modern());
    if is_modern && exchange.view().is_merged() && !exchange.profile.declares(&["extensions", extension::TASKS]) {
        return Err(extension_required());
    }
    let id = exchange.text_param(task_ids::OWN)?;
    let unknown = || RpcError::invalid_params("Task not found");
    let one_row = exchange.view().row(&state.host);
    let (row, own) = one_row.as_deref().map(|row| (row, &*id)).or_else(|| task_ids::split(&id)).ok_or_else(unknown)?;
    let is_same_era = state.servers.get(row).is_some_and(|server| server.revision.is_modern() == is_modern);
    let must_own_it = !is_modern && exchange.client.standing != Standing::Only;
    let is_of_this_token = state.task_owners.belongs_to(row, own, exchange.view().guard.token().map(Arc::as_ref));
    if !is_same_era || !is_of_this_token || !exchange.view().await_row(&state.host, row).await {
        return Err(unknown());
    }
    if must_own_it && !exchange.client.subscriber().has_task(row, own) {
        return Err(unknown());
    }
    let mut params = Object::parse(exchange.params());
    guard::remove_other_spellings(&mut params, "taskId");
    forward::to_row(exchange, row, &params.with_text("taskId", own).to_json()).await
}

/// A server's own list has the tasks of all its clients, so each task of this client is asked for instead.
pub async fn list(exchange: &Exchange<'_>) -> Outcome {
    if exchange.client.is_direct()
        && !exchange.view().guard.narrows()
        && let Some(row) = exchange.view().row(&exchange.state.host)
    {
        return forward::to_row(exchange, &row, exchange.params()).await;
    }
    exchange.refuse_cursor()?;
    let requests: Vec<_> =
        exchange.client.subscriber().tasks().into_iter().map(|(row, id)| status(exchange, row, id)).collect();
    let tasks: Vec<_> = stream::iter(requests).buffered(CONCURRENT_REQUESTS).collect().await;
    Ok(exchange.own_result(Object::new().with("tasks", json::list(tasks.into_iter().flatten())).to_json()))
}

async fn status(exchange: &Exchange<'_>, row: String, id: String) -> Option<String> {
    let request = Request::to_row(&row, method::GET_TASK, Object::new().with_text("taskId", &id).to_json());
    let outcome = exchange.state.host.request(request).await;
    // The server has forgotten the task.
    if matches!(&outcome, Err(RequestError::Reported { error, .. }) if error.code == RpcError::INVALID_PARAMS) {
        exchange.client.subscriber().remove_task(&row, &id);
    }
    let output = outcome.ok()?;
    let task = forward::mask::failed_task(output.json());
    let qualified = task_ids::qualify(&task, task_ids::OWN, &row).filter(|_| exchange.view().is_merged());
    Some(qualified.unwrap_or_else(|| task.into()))
}
