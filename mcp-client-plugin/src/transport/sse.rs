//! The HTTP transport of revision 2024-11-05: one event stream brings all messages, and names the address to post to.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use host_abi::{HttpResponse, Task};
use mcp_wire::{EventParser, headers};
use parking_lot::Mutex;
use tokio::sync::{RwLock, oneshot};
use url::Url;

use super::Outgoing;
use super::endpoint::{Endpoint, Exchange, same_origin};
use super::reply::{self, EVENT_STREAM, JSON};
use crate::failure::{Failure, Refusal};
use crate::inbox::Inbox;
use crate::negotiated::NegotiatedSession;

/// How long other POSTs get to learn for themselves that the session is forgotten.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(2);

pub struct Sse {
    endpoint: Endpoint,
    inbox: Arc<Inbox>,
    limit: usize,
    post_to: OnceLock<Url>,
    reader: Mutex<Option<Task>>,
    /// Held for reading by each POST.
    posts: Arc<RwLock<()>>,
    /// How the server has said that it no longer knows the session.
    forgotten: OnceLock<Box<Refusal>>,
}

impl Sse {
    pub fn new(endpoint: Endpoint, inbox: Arc<Inbox>, limit: usize) -> Self {
        Self {
            endpoint,
            inbox,
            limit,
            post_to: OnceLock::new(),
            reader: Mutex::new(None),
            posts: Arc::default(),
            forgotten: OnceLock::new(),
        }
    }

    pub async fn connect(&self) -> Result<(), Failure> {
        let reached = self.endpoint.send(Exchange::bare("GET", &[("accept", EVENT_STREAM)], None)).await?;
        let response = self.endpoint.accept(reached.response, None).await.map_err(Failure::Status)?;
        if !reply::has_type(&response, EVENT_STREAM) {
            return Err(reply::unexpected(&response));
        }
        let ((name_address, address), inbox, limit) = (oneshot::channel(), Arc::clone(&self.inbox), self.limit);
        let read = async move {
            let ended = read_events(response, &inbox, limit, name_address).await;
            inbox.close(ended.err().unwrap_or_else(|| Failure::Lost("the server closed its event stream".into())));
        };
        *self.reader.lock() = Some(self.endpoint.runtime.spawn(read));
        let Ok(address) = address.await else { return Err(self.inbox.closed().await) };
        let base = reached.redirected_to.as_ref().unwrap_or(self.endpoint.url());
        let post_to = base.join(address.trim()).ok().filter(|url| same_origin(url, base));
        let _ = self.post_to.set(
            post_to.ok_or_else(|| Failure::Invalid("the server names a message endpoint at another origin".into()))?,
        );
        Ok(())
    }

    pub fn check_session(&self) -> Result<(), Failure> {
        self.forgotten.get().map_or(Ok(()), |refusal| Err(Failure::SessionRefused(refusal.clone())))
    }

    pub async fn send(&self, terms: &NegotiatedSession, outgoing: Outgoing<'_>) -> Result<(), Failure> {
        let _post = self.posts.try_read();
        let own: Vec<_> = [("content-type", JSON)]
            .into_iter()
            .chain(terms.version.map(|version| (headers::VERSION, version)))
            .collect();
        let reached = self
            .endpoint
            .send(Exchange {
                method: "POST",
                url: self.post_to.get(),
                headers: &own,
                session: None,
                body: &outgoing.body(),
                has_effects: outgoing.has_effects(),
            })
            .await?;
        let refusal = match self.endpoint.accept(reached.response, outgoing.id).await {
            Ok(response) => {
                response.release();
                return Ok(());
            }
            Err(refusal) => Failure::Status(refusal),
        };
        // Results come by the stream, so no refusal of a POST is a tool's own.
        let is_forgotten = matches!(refusal.status(), Some(404 | 410))
            || matches!(refusal.status(), Some(400..429)) && refusal.mentions_the_session();
        match refusal {
            Failure::Status(refusal) if is_forgotten => {
                self.abandon(&refusal);
                Err(Failure::SessionRefused(refusal))
            }
            other => Err(other),
        }
    }

    /// The address stands for the session, and only a new stream gives a new one. But a call may be sent there only if
    /// its own POST is refused, so those under way are waited for.
    fn abandon(&self, refusal: &Refusal) {
        if self.forgotten.set(refusal.clone().into()).is_ok() {
            let (posts, inbox, runtime) =
                (Arc::clone(&self.posts), Arc::clone(&self.inbox), self.endpoint.runtime.clone());
            let cause = Failure::Lost(format!("the server has forgotten the session ({refusal})"));
            let close = async move {
                let _ = runtime.timeout(REFUSAL_PATIENCE, posts.write()).await;
                inbox.close(cause);
            };
            self.endpoint.runtime.spawn(close).detach();
        }
    }

    pub fn close(&self) {
        self.reader.lock().take();
    }
}

async fn read_events(
    mut response: HttpResponse,
    inbox: &Arc<Inbox>,
    limit: usize,
    name_address: oneshot::Sender<String>,
) -> Result<(), Failure> {
    let (mut parser, mut name_address) = (EventParser::new(limit), Some(name_address));
    let (mut is_skipping, mut is_line_blank) = (false, true);
    while let Some(chunk) = response.chunk().await? {
        // Line by line, so as to know where an event that is too large ends.
        for mut piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            is_line_blank &= piece.iter().all(|byte| matches!(byte, b'\r' | b'\n'));
            let (ends_line, was_blank) = (piece.ends_with(b"\n"), is_line_blank);
            is_line_blank |= ends_line;
            while !is_skipping && !piece.is_empty() {
                match parser.next_event(&mut piece) {
                    Ok(Some(event)) if event.is_message() => inbox.receive(event.data, None).await,
                    Ok(Some(event)) => {
                        if let Some(name_address) = name_address.take_if(|_| event.name == "endpoint") {
                            let _ = name_address.send(String::from_utf8_lossy(&event.data).into());
                        }
                    }
                    Ok(None) => {}
                    // With several requests open, nothing tells whose answer is lost, so all must fail.
                    Err(_) => {
                        inbox.settle(
                            inbox.only_request().ok_or(Failure::TooLarge(limit))?,
                            Err(Failure::TooLarge(limit)),
                        );
                        parser.reconnect();
                        is_skipping = true;
                    }
                }
            }
            is_skipping &= !(ends_line && was_blank);
        }
    }
    Ok(())
}
