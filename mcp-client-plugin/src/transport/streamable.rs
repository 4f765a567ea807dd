//! Streamable HTTP: each message is a POST, answered by JSON or by an event stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use host_abi::HttpResponse;
use mcp_wire::protocol::method;
use mcp_wire::{EventParser, Message, RpcError, headers};

use super::Outgoing;
use super::endpoint::{Endpoint, Exchange};
use super::reply::{self, EVENT_STREAM, JSON};
use crate::backoff::Backoff;
use crate::failure::{Failure, Refusal};
use crate::inbox::Inbox;
use crate::negotiated::NegotiatedSession;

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
    /// How many of the session's own GET streams are being read.
    own_streams: AtomicUsize,
}

impl Streamable {
    pub fn new(endpoint: Endpoint, inbox: Arc<Inbox>, limit: usize) -> Self {
        Self { endpoint, inbox, limit, own_streams: AtomicUsize::new(0) }
    }

    pub fn has_own_stream(&self) -> bool {
        self.own_streams.load(Relaxed) > 0
    }

    /// For a request, this goes on until its answer is in the inbox.
    pub async fn send(&self, terms: &NegotiatedSession, outgoing: Outgoing<'_>) -> Result<(), Failure> {
        let subject = outgoing.subject.filter(|_| terms.is_modern()).map(headers::encode_value);
        let mut own = Vec::with_capacity(5 + outgoing.mirrored.len());
        own.extend([("content-type", JSON), ("accept", "application/json, text/event-stream")]);
        own.extend(terms.version.map(|version| (headers::VERSION, version)));
        if terms.is_modern() && !outgoing.method.is_empty() {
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
                session: terms.id.get(),
                body: &outgoing.body(),
                has_effects: outgoing.has_effects(),
            })
            .await?;
        let issued = (outgoing.method == method::INITIALIZE).then(|| self.endpoint.issued_session(&reached)).flatten();
        let mut response =
            self.endpoint.accept(reached.response, outgoing.id).await.map_err(|refusal| classify(refusal, terms))?;
        if let Some(session) = issued {
            let _ = terms.id.set(session);
        }
        let Some(id) = outgoing.id else {
            response.release();
            return Ok(());
        };
        // Some servers send all answers on the session's own stream.
        if response.status() == 202 && self.has_own_stream() {
            response.release();
            return Ok(());
        }
        if reply::has_type(&response, EVENT_STREAM) {
            return self.follow(response, terms, id).await;
        }
        if reply::has_type(&response, "text/html") {
            return Err(reply::unexpected(&response));
        }
        let body = reply::read_body(&mut response, self.limit).await?;
        self.inbox.receive(body, Some(id)).await;
        if self.inbox.is_waiting(id) { Err(reply::unexpected(&response)) } else { Ok(()) }
    }

    /// Reads a request's event stream up to the answer. A legacy stream with event ids is resumed when it breaks.
    async fn follow(&self, response: HttpResponse, terms: &NegotiatedSession, id: u64) -> Result<(), Failure> {
        let (mut parser, mut opened, mut failures) = (EventParser::new(self.limit), Ok(response), 0);
        let mut polling = POLLING;
        loop {
            let resumed_from = parser.last_id().map(String::from);
            let ended = match opened {
                Ok(response) => self.read_events(response, &mut parser, Some(id)).await,
                Err(failure) => Err(failure),
            };
            // A server that names a delay and ends the stream cleanly wants to be polled.
            let is_polling = parser.retry().is_some() && ended.is_ok();
            let is_hopeless =
                ended.as_ref().is_err_and(|failure| matches!(failure.status(), Some(400 | 404 | 405 | 410)));
            let cause = match ended {
                _ if !self.inbox.is_waiting(id) => return Ok(()),
                Err(Failure::TooLarge(limit)) => return Err(Failure::TooLarge(limit)),
                Err(failure) => format!("the response broke off ({failure})"),
                Ok(()) => "the response ended without an answer".into(),
            };
            let has_moved = parser.last_id() != resumed_from.as_deref();
            failures = if is_polling || has_moved { 0 } else { failures + 1 };
            if has_moved {
                polling.reset();
            }
            if terms.is_modern() || parser.last_id().is_none() || is_hopeless || failures >= RESUME_ATTEMPTS {
                return Err(Failure::Lost(format!("{cause}; the server may have run the request")));
            }
            self.endpoint
                .runtime
                .sleep(parser.retry().unwrap_or(RESUME_DELAY).max(polling.after(Duration::ZERO)))
                .await;
            opened = Box::pin(self.open_stream(terms, parser.last_id())).await;
        }
    }

    /// Opens a GET stream: a session's own, or the one that `last_event` belongs to.
    pub async fn open_stream(
        &self,
        terms: &NegotiatedSession,
        last_event: Option<&str>,
    ) -> Result<HttpResponse, Failure> {
        let optional =
            [terms.version.map(|version| (headers::VERSION, version)), last_event.map(|id| ("last-event-id", id))];
        let own: Vec<_> = optional.into_iter().flatten().chain([("accept", EVENT_STREAM)]).collect();
        let reached = self.endpoint.send(Exchange::bare("GET", &own, terms.id.get())).await?;
        let response =
            self.endpoint.accept(reached.response, None).await.map_err(|refusal| classify(refusal, terms))?;
        if reply::has_type(&response, EVENT_STREAM) { Ok(response) } else { Err(reply::unexpected(&response)) }
    }

    /// Puts the messages of the session's own stream into the inbox, until it ends.
    pub async fn read_own_stream(&self, response: HttpResponse, parser: &mut EventParser) -> Result<(), Failure> {
        struct Reading<'a>(&'a AtomicUsize);
        impl Drop for Reading<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.own_streams.fetch_add(1, Relaxed);
        let _reading = Reading(&self.own_streams);
        self.read_events(response, parser, None).await
    }

    /// Puts a stream's messages into the inbox, until it ends or the request `reply_to` is answered.
    async fn read_events(
        &self,
        mut response: HttpResponse,
        parser: &mut EventParser,
        reply_to: Option<u64>,
    ) -> Result<(), Failure> {
        parser.reconnect();
        while let Some(mut chunk) = response.chunk().await? {
            while let Some(event) = parser.next_event(&mut chunk).map_err(|_| Failure::TooLarge(self.limit))? {
                if event.is_message() {
                    self.inbox.receive(event.data, reply_to).await;
                }
            }
            if reply_to.is_some_and(|id| !self.inbox.is_waiting(id)) {
                response.release();
                return Ok(());
            }
        }
        // Some servers leave out the blank line after their last event. A message that parses is whole all the same.
        if let Some(event) =
            parser.unfinished().filter(|event| event.is_message() && Message::parse(event.data.clone()).is_ok())
        {
            self.inbox.receive(event.data, reply_to).await;
        }
        Ok(())
    }

    pub async fn end_session(&self, terms: &NegotiatedSession) {
        if let Some(session) = terms.id.get() {
            let version = terms.version.map(|version| (headers::VERSION, version));
            let _ = self.endpoint.send(Exchange::bare("DELETE", version.as_slice(), Some(session))).await;
        }
    }
}

/// Picks out the refusals by which the server has plainly turned a request away without reading it.
fn classify(refusal: Box<Refusal>, terms: &NegotiatedSession) -> Failure {
    let is_forgotten = terms.id.get().is_some() && refusal.denies_the_session();
    // It may also have been replaced by one of the other era, or by one that keeps sessions.
    let refuses_the_version = refusal.error.as_ref().is_some_and(|error| error.code == RpcError::UNSUPPORTED_VERSION);
    let is_outdated =
        terms.is_established && refusal.status == 400 && (refuses_the_version || refusal.denies_the_session());
    if is_forgotten || is_outdated { Failure::SessionRefused(refusal) } else { Failure::Status(refusal) }
}
