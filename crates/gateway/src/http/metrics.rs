//! `/metrics`

use std::collections::HashSet;

use hyper::{HeaderMap, StatusCode};

use super::endpoint::Endpoint;
use super::response::{self, Refusal, Response};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn handle(endpoint: &Endpoint, headers: &HeaderMap) -> Result<Response, Refusal> {
    Ok(response::with_type(StatusCode::OK, CONTENT_TYPE, response::whole(page(endpoint, headers)?)))
}

fn page(endpoint: &Endpoint, headers: &HeaderMap) -> Result<String, Refusal> {
    let gateway = &endpoint.gateway;
    if endpoint.identify(headers)?.is_some_and(|token| token.filter.narrows()) {
        let why = "the metrics cover all clients, so they need a token without --only, --except or --read-only";
        return Err(Refusal::new(StatusCode::FORBIDDEN, why));
    }
    let render = gateway.metrics.as_ref().ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "there are no metrics"))?;
    if !gateway.state.options.filter.narrows() {
        return Ok(render(&|_, _| true));
    }
    // Agents hold this token too, so the page must not name what the gateway's own options hide from them.
    let view = gateway.view(None, None).map_err(|error| Refusal::new(StatusCode::NOT_FOUND, error.to_string()))?;
    let list = view.tools(gateway.host());
    let listed: HashSet<_> = list.tools.iter().map(|(_, tool)| (tool.row(), tool.own_name())).collect();
    Ok(render(&|row, tool| match tool {
        Some(tool) => listed.contains(&(row, tool)),
        None => view.guard.may_keep_row(row) || view.keeps_row(gateway.host(), row),
    }))
}
