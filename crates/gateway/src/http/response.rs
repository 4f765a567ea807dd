//! Makes HTTP responses: JSON if the answer is all there is to say, and otherwise an event stream.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http_body_util::{Either, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{self, HeaderValue};
use mcp_wire::{Message, RpcError, encode};

use super::events::{EventReceiver, event};
use super::work::Work;
use crate::budget::{Budget, Held, TOTAL_MIB};
use crate::exchange::{Outcome, encode_response, is_slow_to_write, result_lost};
use crate::intake::Rejection;

/// Keeps proxies from closing a quiet stream, and finds out when its client has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How long a request waits for its share of the budget.
const BUDGET_TIMEOUT: Duration = Duration::from_secs(30);
const CHUNK_FROM_DISK: usize = 64 << 10;
/// How much of a response is written before the other connections get a turn.
const CHUNK_FROM_MEMORY: usize = 1 << 20;

pub type Body = Either<Full<Bytes>, StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>>;
pub type Response = hyper::Response<Body>;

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

    async fn hold_as_event(self, budget: &Arc<Budget>) -> Held {
        if !is_slow_to_write(&self.outcome) {
            return self.hold(budget, event);
        }
        let shared = Arc::clone(budget);
        budget.on_thread(move || self.hold(&shared, event)).await
    }

    /// The parts of the message. A large result is one of them as it is, without being copied.
    pub async fn hold_as_json(self, budget: &Arc<Budget>) -> Vec<Held> {
        let is_large = is_slow_to_write(&self.outcome);
        let reply = match self.outcome {
            Ok(reply) if is_large => reply,
            outcome => return vec![Self { outcome, ..self }.hold(budget, plain)],
        };
        let shared = Arc::clone(budget);
        match Box::pin(budget.on_thread(move || shared.hold(reply))).await {
            Ok(result) => {
                let mut head = plain(&|out| encode::result(out, &self.id, &[]));
                head.pop();
                vec![Held::InMemory(head.into()), result, fixed("}")]
            }
            Err(cause) => vec![Held::InMemory(plain(&|out| encode::error(out, &self.id, &result_lost(&cause))).into())],
        }
    }
}

fn plain(encode: Encode<'_>) -> Vec<u8> {
    let mut message = Vec::new();
    encode(&mut message);
    message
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
    if let Some(share) = share.as_mut().now_or_never() {
        return Ok(share);
    }
    Box::pin(tokio::time::timeout(BUDGET_TIMEOUT, share)).await.map_err(|_| over_budget())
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

impl From<Refusal> for Response {
    fn from(Refusal(status, Rejection { id, error }): Refusal) -> Self {
        let mut message = Vec::new();
        encode::error(&mut message, id.as_deref().unwrap_or("null"), &error);
        let mut response = with_type(status, "application/json", whole(message));
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        };
        response.headers_mut().extend(advice);
        response
    }
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Either::Left(Full::new(bytes.into()))
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(whole(Bytes::new()));
    *response.status_mut() = status;
    response
}

pub fn text(status: StatusCode, text: &'static str) -> Response {
    with_type(status, "text/plain; charset=utf-8", whole(text))
}

pub fn method_not_allowed(allowed: &'static str) -> Response {
    let mut response = empty(StatusCode::METHOD_NOT_ALLOWED);
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    response
}

pub fn with_type(status: StatusCode, media_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// A body that reads what is on disk only as fast as the client takes it.
fn body_of(parts: impl Stream<Item = Held> + Send + 'static) -> Body {
    let next_chunk = async |(mut held, is_first): (Held, bool)| {
        if held.len() == 0 {
            return None;
        }
        if !is_first {
            tokio::task::yield_now().await;
        }
        let limit = if matches!(held, Held::InMemory(_)) { CHUNK_FROM_MEMORY } else { CHUNK_FROM_DISK };
        Some((held.take(limit).map(Frame::data), (held, false)))
    };
    Either::Right(StreamBody::new(parts.flat_map(move |held| stream::unfold((held, true), next_chunk)).boxed()))
}

/// A response whose JSON is these parts, one after the other.
pub fn json(status: StatusCode, mut parts: Vec<Held>) -> Response {
    if let [Held::InMemory(only)] = &mut parts[..] {
        return with_type(status, "application/json", whole(std::mem::take(only)));
    }
    let length: usize = parts.iter().map(Held::len).sum();
    let mut response = with_type(status, "application/json", body_of(stream::iter(parts)));
    response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    response
}

pub fn fixed(text: &'static str) -> Held {
    Held::InMemory(Bytes::from_static(text.as_bytes()))
}

pub async fn respond(mut work: Work<Answer>, events: EventReceiver, budget: &Arc<Budget>) -> Response {
    let answer = tokio::select! {
        biased;
        answer = &mut work => answer,
        first = events.next() => return event_stream(first, work, events, budget),
    };
    let mut unsent = events.finish();
    match answer {
        Some(answer) if unsent.is_empty() => return json(answer.status(), answer.hold_as_json(budget).await),
        Some(answer) => unsent.push_back(Box::pin(answer.hold_as_event(budget)).await),
        None => {}
    }
    of_events(stream::iter(unsent))
}

enum Next {
    Event(Held),
    /// With the answer, unless the request was cancelled.
    End(Option<Held>),
}

/// An event stream that starts with `first`, and ends with the answer of `work`.
pub fn event_stream(first: Held, work: Work<Answer>, events: EventReceiver, budget: &Arc<Budget>) -> Response {
    // On a task of its own, the answer is brought within the budget even while the client does not read.
    let budget = Arc::clone(budget);
    let work = tokio::spawn(async move { Some(work.await?.hold_as_event(&budget).await) });
    let work = tokio_util::task::AbortOnDropHandle::new(work);
    let rest = stream::unfold(Some((work, events)), async |open| {
        let (mut work, events) = open?;
        let next = tokio::select! {
            biased;
            event = events.next() => Next::Event(event),
            last = &mut work => Next::End(last.ok().flatten()),
            () = tokio::time::sleep(KEEP_ALIVE) => Next::Event(comment()),
        };
        match next {
            Next::Event(event) => Some((vec![event], Some((work, events)))),
            Next::End(answer) => Some((events.finish().into_iter().chain(answer).collect(), None)),
        }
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
