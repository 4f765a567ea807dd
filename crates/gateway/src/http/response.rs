//! Makes HTTP responses: JSON if the answer is all there is to say, and otherwise an event stream.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use mcp_wire::{Message, RpcError, encode};

use super::events::{EventReceiver, event};
use crate::budget::{Budget, Held, TOTAL_MIB};
use crate::exchange::{Outcome, encode_response, result_lost};
use crate::intake::Rejection;

/// Keeps proxies from closing a quiet stream, and finds out when its client has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How long a request waits for its share of the budget.
const BUDGET_TIMEOUT: Duration = Duration::from_secs(30);
const CHUNK_FROM_DISK: usize = 64 << 10;

/// Appends a message.
type Encode<'a> = &'a dyn Fn(&mut Vec<u8>);

/// The response to one request.
pub struct Answer {
    /// As JSON.
    pub id: String,
    pub outcome: Outcome,
    pub is_modern: bool,
}

impl Answer {
    /// Its status if it is sent as JSON.
    fn status(&self) -> StatusCode {
        match self.outcome.as_ref().err().filter(|_| self.is_modern).map(|error| error.code) {
            Some(RpcError::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(RpcError::HEADER_MISMATCH | RpcError::MISSING_CAPABILITY) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        }
    }

    /// Writes the message, and keeps it within the budget until the client has read it.
    fn hold(self, budget: &Budget, frame: fn(Encode<'_>) -> Vec<u8>) -> Held {
        let written = frame(&|out| encode_response(out, &self.id, &self.outcome));
        drop(self.outcome);
        let lost = |cause| Held::InMemory(frame(&|out| encode::error(out, &self.id, &result_lost(&cause))).into());
        budget.hold(written).unwrap_or_else(lost)
    }

    pub fn hold_as_json(self, budget: &Budget) -> Held {
        self.hold(budget, |encode| {
            let mut message = Vec::new();
            encode(&mut message);
            message
        })
    }
}

/// A request that is turned away before the gateway sees it.
pub struct Refusal(pub StatusCode, pub Rejection);

impl Refusal {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self(status, Rejection::invalid(why))
    }

    /// The same, with the id of the request.
    pub fn of(self, request: &Message) -> Self {
        Self(self.0, Rejection { id: request.id().map(Into::into), ..self.1 })
    }
}

/// Waits for a share of the budget, but not for good.
pub async fn within_budget<T>(share: impl Future<Output = T>) -> Result<T, Refusal> {
    let mut share = std::pin::pin!(share);
    if let Some(share) = futures_util::FutureExt::now_or_never(share.as_mut()) {
        return Ok(share);
    }
    tokio::time::timeout(BUDGET_TIMEOUT, share).await.map_err(|_| over_budget())
}

pub fn over_budget() -> Refusal {
    let why = format!("not run: other requests hold the gateway's {TOTAL_MIB} MiB of memory; try again later");
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why)
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        Self(StatusCode::BAD_REQUEST, rejection)
    }
}

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        Rejection { id: None, error }.into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, Rejection { id, error }) = self;
        let mut message = Vec::new();
        encode::error(&mut message, id.as_deref().unwrap_or("null"), &error);
        let mut response = with_type(status, "application/json", message.into());
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        };
        response.headers_mut().extend(advice);
        response
    }
}

fn with_type(status: StatusCode, media_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// A body that reads what is on disk only as fast as the client takes it.
fn body_of(parts: impl Stream<Item = Held> + Send + 'static) -> Body {
    let chunks = |mut held: Held| std::iter::from_fn(move || (held.len() > 0).then(|| held.take(CHUNK_FROM_DISK)));
    Body::from_stream(parts.flat_map(move |held| stream::iter(chunks(held))))
}

/// A response whose JSON is these parts, one after the other.
pub fn json(status: StatusCode, mut parts: Vec<Held>) -> Response {
    if let [Held::InMemory(whole)] = &mut parts[..] {
        return with_type(status, "application/json", std::mem::take(whole).into());
    }
    let length: usize = parts.iter().map(Held::len).sum();
    let mut response = with_type(status, "application/json", body_of(stream::iter(parts)));
    response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    response
}

pub fn fixed(text: &'static str) -> Held {
    Held::InMemory(Bytes::from_static(text.as_bytes()))
}

/// Gives no answer if its request was cancelled. It is dropped if the client disconnects.
pub type Work = Pin<Box<dyn Future<Output = Option<Answer>> + Send>>;

pub async fn respond(mut work: Work, events: EventReceiver, budget: &Arc<Budget>) -> Response {
    let answer = tokio::select! {
        biased;
        answer = &mut work => answer,
        first = events.next() => return event_stream(first, work, events, budget),
    };
    match (events.try_next(), answer) {
        (None, Some(answer)) => json(answer.status(), vec![answer.hold_as_json(budget)]),
        (first, answer) => {
            let last = answer.map(|answer| answer.hold(budget, event));
            let rest = std::iter::from_fn(move || events.try_next());
            of_events(stream::iter(first.into_iter().chain(rest).chain(last)))
        }
    }
}

/// An event stream that starts with `first`, and ends with the answer of `work`.
pub fn event_stream(first: Held, work: Work, events: EventReceiver, budget: &Arc<Budget>) -> Response {
    // On a task of its own, the answer is brought within the budget even while the client does not read.
    let budget = Arc::clone(budget);
    let work = tokio::spawn(async move { work.await.map(|answer| answer.hold(&budget, event)) });
    let work = tokio_util::task::AbortOnDropHandle::new(work);
    let rest = stream::unfold(Some((work, events)), async |open| {
        let (mut work, events) = open?;
        let next = tokio::select! {
            biased;
            event = events.next() => event,
            last = &mut work => {
                let unsent = std::iter::from_fn(|| events.try_next());
                return Some((unsent.chain(last.ok().flatten()).collect(), None));
            }
            () = tokio::time::sleep(KEEP_ALIVE) => comment(),
        };
        Some((vec![next], Some((work, events))))
    });
    of_events(stream::iter([first]).chain(rest.flat_map(stream::iter)))
}

pub fn comment() -> Held {
    fixed(":\n\n")
}

fn of_events(events: impl Stream<Item = Held> + Send + 'static) -> Response {
    let mut response = with_type(StatusCode::OK, "text/event-stream", body_of(events));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
