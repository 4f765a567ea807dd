//! What a client gets when its request has no result.

use cordis_host::{ReportedError, RequestError};
use cordis_secrets::text::redact;
use mcp_wire::protocol::method;
use mcp_wire::{Revision, RpcError, json, protocol, translate};

use super::mask;
use crate::backchannel::name_form;
use crate::exchange::{Exchange, Outcome, Reply, text_result};
use crate::rounds::input_required;

/// The `requestState` with which a modern client asks for a request to be sent anew.
pub const STATE_OF_NEW_ATTEMPT: &str = "cordis-mcp/new-attempt";

pub fn for_client(exchange: &Exchange<'_>, row: &str, from: Revision, error: RequestError) -> Outcome {
    // A model gets to read a failed call, so that it can go on. But it is the client that must act on these two errors.
    let is_for_the_client = |code| [RpcError::URL_ELICITATION_REQUIRED, RpcError::MISSING_CAPABILITY].contains(&code);
    let is_call = exchange.method == method::CALL_TOOL;
    match &error {
        RequestError::Reported { error, .. }
            if !is_call || !exchange.view().is_merged() || is_for_the_client(error.code) =>
        {
            match urls_to_visit(exchange, row, error) {
                Some(result) => Ok(exchange.sign(Reply::Written(result), Some(row))),
                None => Err(as_reported(exchange, from, error)),
            }
        }
        _ if is_call => Ok(exchange.own_result(text_result(&error.to_string(), true))),
        _ => Err(RpcError::new(RpcError::INTERNAL, error.to_string())),
    }
}

fn as_reported(exchange: &Exchange<'_>, from: Revision, error: &ReportedError) -> RpcError {
    let code = translate::error_code(&exchange.method, error.code, from, exchange.profile.revision);
    let masked = RpcError::new(code, redact(&error.message));
    match &error.data {
        Some(data) => masked.with_data(mask::secrets_in(data)),
        None => masked,
    }
}

/// A legacy server fails a request until the user has visited some pages. A modern client is asked for that as input.
fn urls_to_visit(exchange: &Exchange<'_>, row: &str, error: &ReportedError) -> Option<String> {
    let profile = &exchange.profile;
    if error.code != RpcError::URL_ELICITATION_REQUIRED
        || !profile.is_modern()
        || !protocol::may_ask_for_input(&exchange.method)
    {
        return None;
    }
    let is_named = exchange.client.needs_forms_named && exchange.state.servers.are_several();
    let mut pages = Vec::new();
    for (index, params) in json::items(json::get(error.data.as_deref()?, &["elicitations"])?).into_iter().enumerate() {
        let params =
            translate::server_request(method::ELICIT, params, profile.revision, profile.capabilities()).ok()?;
        pages.push((format!("url-{index}"), if is_named { name_form(row, &params) } else { params.into() }));
    }
    let requests = pages.iter().map(|(key, params)| (key.as_str(), method::ELICIT, params.as_str()));
    (!pages.is_empty()).then(|| input_required(requests, STATE_OF_NEW_ATTEMPT))
}
