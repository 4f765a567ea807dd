//! What a client gets when its request has no result.

use cordis_host::{ReportedError, RequestError};
use cordis_secrets::text::redact;
use mcp_wire::protocol::method;
use mcp_wire::{Object, Revision, RpcError, json, protocol, translate};

use super::mask;
use crate::backchannel::name_form;
use crate::exchange::{Exchange, Outcome, Reply, text_result};
use crate::rounds::input_required;

/// The `requestState` with which a modern client asks for a request to be sent anew.
pub const STATE_OF_NEW_ATTEMPT: &str = "cordis-mcp/new-attempt";

pub fn for_client(exchange: &Exchange<'_>, row: &str, from: Revision, mut error: RequestError) -> Outcome {
    // The tool has gone since it was looked up, and the host would suggest one from beyond the view.
    if let RequestError::UnknownTool { suggestion, disabled, .. } = &mut error
        && exchange.view().guard.narrows()
    {
        *suggestion = None;
        disabled.clear();
    }
    // A model gets to read a failed call, so that it can go on. But it is the client that must act on these two errors.
    let is_for_the_client = |code| [RpcError::URL_ELICITATION_REQUIRED, RpcError::MISSING_CAPABILITY].contains(&code);
    let is_call = exchange.method == method::CALL_TOOL;
    match &error {
        RequestError::Reported { error, .. }
            if !is_call || !exchange.view().is_merged() || is_for_the_client(error.code) =>
        {
            if error.code == RpcError::URL_ELICITATION_REQUIRED && exchange.profile.is_modern() {
                return urls_to_visit(exchange, row, error);
            }
            Err(as_reported(exchange, from, error))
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
fn urls_to_visit(exchange: &Exchange<'_>, row: &str, error: &ReportedError) -> Outcome {
    let (profile, message) = (&exchange.profile, redact(&error.message));
    let is_named = exchange.client.needs_forms_named && exchange.state.servers.are_several();
    let asked = error.data.as_deref().and_then(|data| json::get(data, &["elicitations"])).unwrap_or("[]");
    let mut pages = Vec::new();
    for (index, params) in json::items(asked).into_iter().enumerate() {
        let params = translate::server_request(method::ELICIT, params, profile.revision, profile.capabilities());
        let params = params.map_err(|why| match why.required_capabilities() {
            Some(required) => RpcError::new(RpcError::MISSING_CAPABILITY, format!("{message}: {why}"))
                .with_data(Object::new().with("requiredCapabilities", required).to_json()),
            None => RpcError::new(RpcError::INTERNAL, format!("{message}: {why}")),
        })?;
        pages.push((format!("url-{index}"), if is_named { name_form(row, &params) } else { params.into() }));
    }
    if pages.is_empty() || !protocol::may_ask_for_input(&exchange.method) {
        return Err(RpcError::new(RpcError::INTERNAL, message)
            .with_data(mask::secrets_in(error.data.as_deref().unwrap_or_default())));
    }
    let requests = pages.iter().map(|(key, params)| (key.as_str(), method::ELICIT, params.as_str()));
    Ok(exchange.sign(Reply::Written(input_required(requests, STATE_OF_NEW_ATTEMPT)), Some(row)))
}

/// Whether the user has agreed to visit each page, by the params of the client's next request.
pub fn has_accepted_all(params: &str) -> bool {
    let responses = Object::parse(json::get(params, &["inputResponses"]).unwrap_or("{}"));
    responses.iter().all(|(_, response)| json::get(response, &["action"]) == Some("\"accept\""))
}
