//! Checks that a modern request's headers say what its body says. A proxy may have acted on the headers alone.

use hyper::HeaderMap;
use mcp_wire::headers::{self, Mirror, decode_value};
use mcp_wire::protocol::{self, method};
use mcp_wire::{Field, Message, RpcError, json};

use crate::exchange::Exchange;
use crate::methods::{on_demand, tools};
use crate::profile::Metadata;

/// The headers that every modern request has.
pub fn check_standard(given: &HeaderMap, request: &Message) -> Result<(), RpcError> {
    let metadata = Metadata::of(request);
    if let Some(version) = metadata.version.and_then(json::unquote) {
        expect(given, headers::VERSION, Some(&version))?;
    }
    metadata.check()?;
    let method = request.method();
    expect(given, headers::METHOD, Some(&method))?;
    let subject = match protocol::subject_key(&method) {
        Some("name") => request.field(Field::Name),
        key => key.and_then(|key| json::get(request.body(), &[key])),
    };
    match subject.and_then(json::unquote) {
        Some(subject) => expect(given, headers::NAME, Some(&subject)),
        None => Ok(()),
    }
}

/// The headers that a tool's definition asks for. A tool that is not known yet is waited for.
pub async fn check_parameters(given: &HeaderMap, exchange: &Exchange<'_>) -> Result<(), RpcError> {
    if exchange.method != method::CALL_TOOL {
        return Ok(());
    }
    let name = tools::called_name(exchange)?;
    if on_demand::is_own_call(exchange) {
        return Ok(());
    }
    let tool = tools::find(exchange, &name).await.map_err(RpcError::invalid_params)?;
    if !json::contains(tool.fields(), headers::ANNOTATION) {
        return Ok(());
    }
    let arguments = exchange.request.field(Field::Arguments).unwrap_or("{}");
    let schema = json::get(tool.fields(), &["inputSchema"]).unwrap_or("{}");
    for mirror in Mirror::all_in(schema).unwrap_or_default() {
        expect(given, &mirror.header, mirror.value(arguments).as_deref())?;
    }
    Ok(())
}

fn expect(given: &HeaderMap, name: &str, in_body: Option<&str>) -> Result<(), RpcError> {
    let mut values = given.get_all(name).iter().map(|value| decode_value(value.as_bytes()));
    let is_same = match (values.next(), in_body) {
        (Some(Some(header)), Some(body)) => {
            header == body || name.starts_with("mcp-param-") && is_same_number(&header, body)
        }
        (header, body) => header.is_none() && body.is_none(),
    };
    if is_same && values.next().is_none() {
        return Ok(());
    }
    Err(RpcError::new(RpcError::HEADER_MISMATCH, format!("the header {name} is missing, or differs from the body")))
}

fn is_same_number(header: &str, body: &str) -> bool {
    header.split_once('.').is_some_and(|(whole, fraction)| {
        whole == body && body.parse::<i64>().is_ok() && fraction.bytes().all(|digit| digit == b'0')
    })
}
