//! Streamable HTTP: each message is a POST, answered by JSON or by an event stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use host_abi::HttpResponse;
use mcp_wire::protocol::method;
use mcp_wire::{EventParser, RpcError, headers};

use super::endpoint::{Endpoint, Exchange};
use super::large_bodies::LargeBodies;
use super::outgoing::Outgoing;
use super::reply::{self, EVENT_STREAM, JSON};
use crate::backoff::Backoff;
use crate::failure::{Failure, Refusal};
use crate::inbox::{Inbox, Source};
use crate::negotiated::NegotiatedSession;
use crate::quirks;
use crate::quirks::sessions::says_session_is_unknown;

/// How long to wait before a broken stream is resumed, unless the server has said.
const RESUME_DELAY: Duration = Duration::from_millis(250);
/// The least wait, whatever the server has said. It grows while the stream brings nothing.
const POLLING: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
/// How many attempts in a row to resume a stream may fail.
const RESUME_ATTEMPTS: u32 = 3;

pub struct Streamable {
    endpoint: Endpoint,
    inbox: Arc<Inbox>,
    limit: usize,
    large_bodies: LargeBodies,
    /// How many of the session's own GET streams are being read.
    session_streams: AtomicUsize,
}

impl Streamable {
    pub fn new(endpoint: Endpoint, inbox: Arc<Inbox>, limit: usize) -> Self {
        let large_bodies = LargeBodies::new(&endpoint.runtime);
        Self { endpoint, inbox, limit, large_bodies, session_streams: AtomicUsize::new(0) }
    }

    pub fn has_session_stream(&self) -> bool {
        self.session_streams.load(Relaxed) > 0
    }

    /// For a request, this goes on until its answer is in the inbox.
    pub async fn send(&self, negotiated: &NegotiatedSession, outgoing: Outgoing<'_>) -> Result<(), Failure> {
        let subject = outgoing.subject.filter(|_| negotiated.is_modern()).map(headers::encode_value);
        let mut own = Vec::with_capacity(5 + outgoing.mirrored.len());
        own.extend([("content-type", JSON), ("accept", "application/json, text/event-stream")]);
        own.extend(negotiated.version.map(|version| (headers::VERSION, version.as_str())));
        if negotiated.is_modern() && !outgoing.method.is_empty() {
            own.push((headers::METHOD, outgoing.method));
            own.extend(subject.as_deref().map(|subject| (headers::NAME, subject)));
            own.extend(outgoing.mirrored.iter().map(|(name, value)| (*name, value.as_str())));
        }
        let reached = self
            .endpoint
            .send(Exchange {
                method: "POST",
                url: None,
                headers: &own,
                session: negotiated.id.get(),
                body: &outgoing.body(),
                has_effects: outgoing.has_effects(),
            })
            .await?;
        let issued = if outgoing.method == method::INITIALIZE { self.endpoint.issued_session(&reached) } else { None };
        let mut response = self
            .endpoint
            .accept(reached.response, outgoing.id)
            .await
            .map_err(|refusal| classify(refusal, negotiated))?;
        if let Some(session) = issued {
            let _ = negotiated.id.set(session);
        }
        let Some(id) = outgoing.id else {
            response.release();
            return Ok(());
        };
        if quirks::streams::answers_on_session_stream(&response) && self.has_session_stream() {
            response.release();
            return Ok(());
        }
        if reply::has_type(&response, EVENT_STREAM) {
            return self.read_to_answer(response, negotiated, id).await;
        }
        if reply::has_type(&response, "text/html") {
            return Err(reply::unexpected(&response));
        }
        let mut reader = self.large_bodies.reader();
        let body = reply::read_body(&mut response, self.limit, Some(&mut reader)).await?;
        self.inbox.receive(body, Source::ResponseTo(id)).await;
        if self.inbox.is_waiting(id) { Err(reply::unexpected(&response)) } else { Ok(()) }
    }

    /// Reads a request's event stream up to the answer. A legacy stream with event ids is resumed when it breaks.
    async fn read_to_answer(
        &self,
        response: HttpResponse,
        negotiated: &NegotiatedSession,
        id: u64,
    ) -> Result<(), Failure> {
        let mut parser = EventParser::new(self.limit);
        let mut opened = Ok(response);
        let mut failures = 0;
        let mut polling = POLLING;
        loop {
            let resumed_from = parser.last_id().map(String::from);
            let ended = match opened {
                Ok(response) => {
                    self.read_events(response, &mut parser, Source::ResponseTo(id), negotiated.is_established).await
                }
                Err(failure) => Err(failure),
            };
            // A server that names a delay and ends the stream cleanly wants to be polled.
            let is_polling = parser.retry().is_some() && ended.is_ok();
            let is_refused =
                ended.as_ref().is_err_and(|failure| matches!(failure.status(), Some(400 | 404 | 405 | 410)));
            let cause = match ended {
                _ if !self.inbox.is_waiting(id) => return Ok(()),
                Err(failure @ (Failure::TooLarge(_) | Failure::OldTransport)) => return Err(failure),
                Err(failure) => format!("the response broke off ({failure})"),
                Ok(()) => "the response ended without an answer".into(),
            };
            let has_moved = parser.last_id() != resumed_from.as_deref();
            failures = if is_polling || has_moved { 0 } else { failures + 1 };
            if has_moved {
                polling.reset();
            }
            if negotiated.is_modern() || parser.last_id().is_none() || is_refused || failures >= RESUME_ATTEMPTS {
                return Err(Failure::Lost(format!("{cause}; the server may have run the request")));
            }
            self.endpoint
                .runtime
                .sleep(parser.retry().unwrap_or(RESUME_DELAY).max(polling.after(Duration::ZERO)))
                .await;
            opened = Box::pin(self.open_stream(negotiated, parser.last_id())).await;
        }
    }

    /// Opens a GET stream: a session's own, or the one that `last_event` belongs to.
    pub async fn open_stream(
        &self,
        negotiated: &NegotiatedSession,
        last_event: Option<&str>,
    ) -> Result<HttpResponse, Failure> {
        let optional = [
            negotiated.version.map(|version| (headers::VERSION, version.as_str())),
            last_event.map(|id| ("last-event-id", id)),
        ];
        let own: Vec<_> = optional.into_iter().flatten().chain([("accept", EVENT_STREAM)]).collect();
        let reached = self.endpoint.send(Exchange::bare("GET", &own, negotiated.id.get())).await?;
        let response =
            self.endpoint.accept(reached.response, None).await.map_err(|refusal| classify(refusal, negotiated))?;
        if reply::has_type(&response, EVENT_STREAM) { Ok(response) } else { Err(reply::unexpected(&response)) }
    }

    /// Puts the messages of the session's own stream into the inbox, until it ends.
    pub async fn read_session_stream(&self, response: HttpResponse, parser: &mut EventParser) -> Result<(), Failure> {
        struct Reading<'a>(&'a AtomicUsize);
        impl Drop for Reading<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.session_streams.fetch_add(1, Relaxed);
        let _reading = Reading(&self.session_streams);
        self.read_events(response, parser, Source::SessionStream, true).await
    }

    /// Puts a stream's messages into the inbox, until it ends or the request that it belongs to is answered.
    async fn read_events(
        &self,
        mut response: HttpResponse,
        parser: &mut EventParser,
        source: Source,
        is_established: bool,
    ) -> Result<(), Failure> {
        parser.reconnect();
        let mut reader = self.large_bodies.reader();
        while let Some(mut chunk) = response.chunk().await? {
            let length = chunk.len();
            while let Some(event) = parser.next_event(&mut chunk).map_err(|_| Failure::TooLarge(self.limit))? {
                if event.is_message() {
                    self.inbox.receive(event.data, source).await;
                } else if event.name == "endpoint" && !is_established {
                    return Err(Failure::OldTransport);
                }
                reader.finish();
            }
            if source.request().is_some_and(|id| !self.inbox.is_waiting(id)) {
                response.release();
                return Ok(());
            }
            reader.hold(parser.buffered()).await;
            self.inbox.turn.spend(length).await;
        }
        if let Some(message) = quirks::streams::unterminated_message(parser) {
            self.inbox.receive(message, source).await;
        }
        Ok(())
    }

    pub async fn end_session(&self, negotiated: &NegotiatedSession) {
        if let Some(session) = negotiated.id.get() {
            let version = negotiated.version.map(|version| (headers::VERSION, version.as_str()));
            let _ = self.endpoint.send(Exchange::bare("DELETE", version.as_slice(), Some(session))).await;
        }
    }
}

/// Picks out the two refusals by which the specification says that a request was turned away unread.
fn classify(refusal: Box<Refusal>, negotiated: &NegotiatedSession) -> Failure {
    let is_unread = match refusal.status {
        // A 404 that speaks of something else may be the tool's own.
        404 | 410 => {
            let is_about_the_session = refusal.detail.is_empty() || says_session_is_unknown(&refusal.detail);
            negotiated.id.get().is_some() && !refusal.is_answer && is_about_the_session
        }
        // The server has been replaced by one of the other era.
        400 => {
            let code = refusal.error.as_ref().map(|error| error.code);
            negotiated.is_established && code == Some(RpcError::UNSUPPORTED_VERSION)
        }
        _ => false,
    };
    if is_unread { Failure::SessionRefused(refusal) } else { Failure::Status(refusal) }
}
