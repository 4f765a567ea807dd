//! Reads HTTP responses, within bounds.

use std::time::Duration;

use host_abi::{HttpResponse, Runtime};
use mcp_wire::{EventParser, Message};

use super::large_bodies::Reader;
use crate::excerpt::excerpt;
use crate::failure::{Failure, Refusal};

const MAX_ERROR_BODY: usize = 64 << 10;
/// The status says enough, so a body that stalls is not waited for.
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(1);

/// The most memory that is reserved for a `Content-Length` before the body has come.
const MAX_RESERVED: usize = 64 << 20;

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

pub fn has_type(response: &HttpResponse, media_type: &str) -> bool {
    response
        .header("content-type")
        .and_then(|value| value.split(';').next())
        .is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
}

/// Without a `reader`, the body does not wait for its turn.
pub async fn read_body(
    response: &mut HttpResponse,
    limit: usize,
    mut reader: Option<&mut Reader<'_>>,
) -> Result<Vec<u8>, Failure> {
    let announced = response.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    if announced > limit {
        return Err(Failure::TooLarge(limit));
    }
    if let Some(reader) = &mut reader {
        reader.admit(announced).await;
    }
    let mut body = Vec::new();
    mcp_wire::spare::reserve(&mut body, announced.min(MAX_RESERVED));
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(Failure::TooLarge(limit));
        }
        body.extend_from_slice(chunk);
        if let Some(reader) = &mut reader {
            reader.hold(body.len()).await;
        }
    }
    Ok(body)
}

pub async fn refusal(mut response: HttpResponse, id: Option<u64>, runtime: &Runtime) -> Box<Refusal> {
    let read = async {
        if has_type(&response, "text/html") { None } else { read_body(&mut response, MAX_ERROR_BODY, None).await.ok() }
    };
    let mut body = runtime.timeout(ERROR_BODY_TIMEOUT, read).await.ok().flatten().unwrap_or_default();
    if has_type(&response, EVENT_STREAM) {
        let first = EventParser::new(MAX_ERROR_BODY).next_event(&mut &body[..]);
        body = first.ok().flatten().unwrap_or_default().data;
    }
    let text = String::from_utf8_lossy(&body).into_owned();
    let message = Message::parse(body).ok();
    let error = message.as_ref().and_then(Message::error);
    let detail =
        error.as_ref().map_or(if text.trim_start().starts_with('<') { "" } else { &text }, |error| &error.message);
    Box::new(Refusal {
        status: response.status(),
        is_answer: id.is_some() && message.and_then(|message| message.numeric_id()) == id,
        detail: excerpt(detail),
        retry_after: response.header("retry-after").map(excerpt),
        challenge: challenge(&response),
        error,
    })
}

/// All `WWW-Authenticate` headers as one.
pub fn challenge(response: &HttpResponse) -> String {
    let values = response.headers().filter(|(name, _)| *name == "www-authenticate");
    values.map(|(_, value)| String::from_utf8_lossy(value)).collect::<Vec<_>>().join(", ")
}

/// For a success whose body is not what MCP allows.
pub fn unexpected(response: &HttpResponse) -> Failure {
    // The HTTP client removes this header from a response that it has decoded.
    if let Some(coding) = response.header("content-encoding").filter(|coding| *coding != "identity") {
        let coding = excerpt(coding);
        return Failure::Invalid(format!("the server's response is compressed with {coding}, which was not asked for"));
    }
    let media_type = excerpt(response.header("content-type").unwrap_or("no content type"));
    Failure::Invalid(format!(
        "the server answered HTTP {} with {media_type} and no MCP response; check `url` and `transport`",
        response.status()
    ))
}
