//! `logging/setLevel`. A server gets the most detailed level that any of its clients wants, and each client's messages
//! are filtered by its own.

use futures_util::future::join_all;
use mcp_wire::{LogLevel, RpcError, json};
use tokio::time::timeout;

use crate::exchange::{Exchange, Outcome};
use crate::forward;
use crate::view::MERGED_LIST_TIMEOUT;

pub async fn set_level(exchange: &Exchange<'_>) -> Outcome {
    let state = exchange.state;
    let level = LogLevel::parse(&exchange.text_param(&["level"])?)
        .ok_or_else(|| RpcError::invalid_params("`level` is no log level"))?;
    *exchange.client.subscriber().log_level.lock() = Some(level);
    let level_for = |row: &str| state.wanted_log_level(row).unwrap_or(level);
    if let Some(row) = exchange.view().row(&state.host) {
        if !exchange.view().await_row(&state.host, &row).await {
            return Ok(exchange.own_result("{}"));
        }
        let level = level_for(&row);
        state.upstream.note_log_level(&row, level);
        return forward::to_row(
            exchange,
            &row,
            &json::set(exchange.params(), &["level"], &json::quote(level.as_str())),
        )
        .await;
    }
    // A server that starts later gets the level then.
    let servers = state.servers.all();
    let guard = &exchange.view().guard;
    let logging = servers.values().filter(|server| server.declares("logging") && guard.may_keep_row(&server.row));
    let set_all = join_all(logging.map(|server| state.upstream.set_log_level(&server.row, level_for(&server.row))));
    let _ = timeout(MERGED_LIST_TIMEOUT, set_all).await;
    Ok(exchange.own_result("{}"))
}
