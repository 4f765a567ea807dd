//! The HTTP transport of revision 2024-11-05: one event stream brings all messages, and names the address to post to.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use host_abi::{HttpResponse, Task};
use mcp_wire::{EventParser, headers};
use parking_lot::Mutex;
use tokio::sync::{RwLock, oneshot};
use url::Url;

use super::endpoint::{Endpoint, Exchange, same_origin};
use super::outgoing::Outgoing;
use super::reply::{self, EVENT_STREAM, JSON};
use crate::failure::{Failure, Refusal};
use crate::inbox::{Inbox, Source};
use crate::negotiated::NegotiatedSession;
use crate::quirks::sessions::says_session_is_unknown;

/// How long other POSTs get to learn for themselves that the session is forgotten.
const OTHER_POSTS_TIMEOUT: Duration = Duration::from_secs(2);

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
        let (found_address, address) = oneshot::channel();
        let inbox = Arc::clone(&self.inbox);
        let limit = self.limit;
        let read = async move {
            let ended = read_events(response, &inbox, limit, found_address).await;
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

    pub async fn send(&self, negotiated: &NegotiatedSession, outgoing: Outgoing<'_>) -> Result<(), Failure> {
        let _post = self.posts.try_read();
        let own: Vec<_> = [("content-type", JSON)]
            .into_iter()
            .chain(negotiated.version.map(|version| (headers::VERSION, version.as_str())))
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
        match self.endpoint.accept(reached.response, outgoing.id).await {
            Ok(response) => {
                response.release();
                Ok(())
            }
            Err(refusal) if denies_the_session(&refusal) => {
                self.close_forgotten(&refusal);
                Err(Failure::SessionRefused(refusal))
            }
            Err(refusal) => Err(Failure::Status(refusal)),
        }
    }

    /// Closes the connection, as only a new stream gives a new session. A call may be sent again there only if its own
    /// POST was refused, so the POSTs that are under way get time to learn that.
    fn close_forgotten(&self, refusal: &Refusal) {
        if self.forgotten.set(refusal.clone().into()).is_err() {
            return;
        }
        let posts = Arc::clone(&self.posts);
        let inbox = Arc::clone(&self.inbox);
        let runtime = self.endpoint.runtime.clone();
        let cause = Failure::Lost(format!("the server has forgotten the session ({refusal})"));
        let close = async move {
            let _ = runtime.timeout(OTHER_POSTS_TIMEOUT, posts.write()).await;
            inbox.close(cause);
        };
        self.endpoint.runtime.spawn(close).detach();
    }

    pub fn close(&self) {
        self.reader.lock().take();
    }
}

/// Whether a POST was turned away unread, because the server does not know the session in its address.
fn denies_the_session(refusal: &Refusal) -> bool {
    let names_the_session = says_session_is_unknown(&refusal.detail);
    match refusal.status {
        // Results come on the stream, so this is not a tool's own error unless it carries the request's id.
        404 | 410 => !refusal.is_answer,
        400..=403 => !refusal.is_answer && names_the_session,
        _ => false,
    }
}

async fn read_events(
    mut response: HttpResponse,
    inbox: &Inbox,
    limit: usize,
    found_address: oneshot::Sender<String>,
) -> Result<(), Failure> {
    let mut parser = EventParser::new(limit);
    let mut found_address = Some(found_address);
    // Set from the point where an event passes the limit to the blank line that ends it.
    let mut is_skipping = false;
    let mut is_line_blank = true;
    while let Some(chunk) = response.chunk().await? {
        for mut piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let length = piece.len();
            let ends_line = piece.ends_with(b"\n");
            is_line_blank &= piece.iter().all(|byte| matches!(byte, b'\r' | b'\n'));
            while !is_skipping && !piece.is_empty() {
                match parser.next_event(&mut piece) {
                    Ok(Some(event)) if event.is_message() => inbox.receive(event.data, Source::SessionStream).await,
                    Ok(Some(event)) if event.name == "endpoint" => {
                        if let Some(found_address) = found_address.take() {
                            let _ = found_address.send(String::from_utf8_lossy(&event.data).into());
                        }
                    }
                    Ok(_) => {}
                    Err(_) => {
                        // With several requests open, nothing tells whose answer is lost, so all must fail.
                        let id = inbox.only_request().ok_or(Failure::TooLarge(limit))?;
                        inbox.settle(id, Err(Failure::TooLarge(limit)));
                        parser.reconnect();
                        is_skipping = true;
                    }
                }
            }
            if ends_line {
                is_skipping &= !is_line_blank;
                is_line_blank = true;
            }
            inbox.turn.spend(length).await;
        }
    }
    Ok(())
}
