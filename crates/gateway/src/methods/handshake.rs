//! `initialize` and `server/discover`: what a view says about itself.

use std::sync::Arc;
use std::time::Duration;

use mcp_wire::protocol::{extension, kind, method};
use mcp_wire::{Object, Revision, RpcError, json, translate};
use serde_json::json;
use tokio::time::timeout;

use crate::client::Standing;
use crate::exchange::{Exchange, Outcome, Reply};
use crate::profile::{Profile, supported_versions};
use crate::servers::Server;
use crate::view::WAIT_FOR_HURRIED_CLIENTS;

/// How long the view of all servers waits for their instructions.
const INSTRUCTIONS_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a narrowed view of one server waits for the lists that decide whether it shows the instructions. A server may
/// hold those back until it has the client's roots, which it gets only after the handshake.
const GUARD_TIMEOUT: Duration = Duration::from_secs(3);
/// Each session keeps its client's capabilities.
const MAX_CAPABILITIES_BYTES: usize = 16 << 10;

pub async fn initialize(exchange: &Exchange<'_>) -> Outcome {
    let proposed = Profile::of_handshake(exchange.params());
    if proposed.capabilities().len() > MAX_CAPABILITIES_BYTES {
        return Err(RpcError::invalid_params(format!(
            "`capabilities` may have at most {} KiB",
            MAX_CAPABILITIES_BYTES >> 10
        )));
    }
    let server = server_of_view(exchange, &proposed).await?;
    // A server that has only an older revision answers with that one, and so do we on its behalf.
    let revision = server.as_ref().map_or(proposed.revision, |server| server.revision.min(proposed.revision));
    exchange.client.set_profile(Arc::new(proposed.agreed(revision)));
    if exchange.client.standing != Standing::Transient {
        exchange.client.subscriber();
    }
    let description = describe(exchange, server.as_deref(), revision);
    let info = server.as_ref().and_then(|server| server.info.as_deref()).unwrap_or(&exchange.state.info);
    let mut result =
        Object::parse(&description).with_text("protocolVersion", revision.as_str()).with("serverInfo", info);
    result.remove("supportedVersions");
    Ok(Reply::Written(result.to_json()))
}

pub async fn discover(exchange: &Exchange<'_>) -> Outcome {
    let server = server_of_view(exchange, &exchange.profile).await?;
    let description = describe(exchange, server.as_deref(), Revision::MODERN);
    let mut result = Object::parse(&description).with("supportedVersions", supported_versions());
    result.retain(|key, _| !["protocolVersion", "serverInfo"].contains(&key));
    Ok(exchange.own_result(result.to_json()))
}

/// Waits for what the handshake needs. Returns the server of a one-server view, unless its row is of another plugin.
async fn server_of_view(exchange: &Exchange<'_>, client: &Profile) -> Result<Option<Arc<Server>>, RpcError> {
    let host = &exchange.state.host;
    let Some(row) = exchange.view().row(host) else {
        let mut limit = INSTRUCTIONS_TIMEOUT;
        if client.is_hurried() {
            exchange.view().hurry();
            limit = WAIT_FOR_HURRIED_CLIENTS;
        }
        let lists = async {
            host.all_listed().await;
            exchange.view().await_rows(&exchange.state.servers).await;
        };
        let _ = timeout(limit, lists).await;
        return Ok(None);
    };
    // The server may ask the client for its roots before it lists its tools, so this must not wait for those.
    let mut changes = host.subscribe_to_entries();
    tokio::select! {
        () = host.attempted(&row) => {}
        () = async { while exchange.state.servers.get(&row).is_none() && changes.changed().await {} } => {}
    }
    let _ = timeout(GUARD_TIMEOUT, exchange.view().await_row(host, &row)).await;
    match exchange.state.servers.get(&row) {
        Some(server) => Ok(Some(server)),
        None => check_ready(exchange, &row).map(|()| None),
    }
}

/// Fails with the cause if the row is not ready.
pub fn check_ready(exchange: &Exchange<'_>, row: &str) -> Result<(), RpcError> {
    let cause = match exchange.state.host.row(row) {
        Ok(status) if status.state.is_healthy() => return Ok(()),
        Ok(status) => status.error.unwrap_or_else(|| format!("it is {}", status.state)),
        Err(_) => "it is no longer in the config".into(),
    };
    Err(RpcError::new(RpcError::INTERNAL, format!("{row} is not available: {cause}")))
}

/// The members that the results of both handshakes have, for a client of revision `to`.
fn describe(exchange: &Exchange<'_>, server: Option<&Server>, to: Revision) -> String {
    // Without a session, a legacy client has no stream on which to hear of a change, and can own no task.
    let has_stream = to.is_modern() || exchange.client.standing != Standing::Transient;
    match server {
        Some(server) => {
            let result =
                translate::result(method::DISCOVER, &server.handshake, server.revision, to.min(server.revision));
            let capabilities = translate::server_capabilities(server.capabilities(), server.revision, to);
            let mut capabilities = Object::parse(&capabilities);
            capabilities.retain(|name, _| has_stream || name != "tasks");
            let mut capabilities = with_listed_tools(exchange, server, &capabilities.to_json());
            if has_stream && exchange.state.host.entries(kind::STORED).iter().any(|row| row.row() == server.row) {
                capabilities = with_changing_lists(capabilities);
            }
            let mut result = Object::parse(&result).with("capabilities", capabilities);
            if !exchange.view().keeps_row(&exchange.state.host, &server.row) {
                result.remove("instructions");
            }
            if exchange.view().guard.narrows() && result.get("cacheScope").is_some() {
                result.set_text("cacheScope", "private");
            }
            result.to_json()
        }
        None if exchange.view().is_merged() => {
            let mut result = Object::new().with("capabilities", merged_capabilities(exchange, to, has_stream));
            let instructions = exchange.view().instructions(&exchange.state.servers);
            if !instructions.is_empty() {
                result.set_text("instructions", &instructions);
            }
            result.to_json()
        }
        None => json!({"capabilities": {"tools": {"listChanged": has_stream}}}).to_string(),
    }
}

/// A row can have tools although its server declares none, as with `resources: true`.
fn with_listed_tools(exchange: &Exchange<'_>, server: &Server, capabilities: &str) -> String {
    if server.declares("tools") || exchange.state.host.tools_of(&server.row).is_empty() {
        return capabilities.into();
    }
    json::set(capabilities, &["tools"], "{}")
}

/// A stored list may have to be corrected, and a client heeds that only if it has been told that lists can change.
fn with_changing_lists(mut capabilities: String) -> String {
    for list in ["tools", "prompts", "resources"] {
        if json::get(&capabilities, &[list]).is_some_and(|declared| declared.starts_with('{')) {
            capabilities = json::set(&capabilities, &[list, "listChanged"], "true");
        }
    }
    capabilities
}

/// All that any row might offer, because rows come and go after the handshake.
fn merged_capabilities(exchange: &Exchange<'_>, to: Revision, has_stream: bool) -> String {
    let mut capabilities = json!({
        "tools": {"listChanged": has_stream && !exchange.state.options.is_on_demand},
        "prompts": {"listChanged": has_stream},
        "resources": {"listChanged": has_stream, "subscribe": has_stream},
        "completions": {},
        "logging": {},
    });
    if to.is_modern() {
        capabilities["extensions"] = json!({extension::TASKS: {}, extension::APPS: {}});
    } else if to == Revision::V2025_11_25 && has_stream {
        capabilities["tasks"] = json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
    }
    capabilities.to_string()
}
