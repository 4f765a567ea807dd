//! One connection to a server, in either protocol era and over any transport.

mod handshake;
mod listen;
mod open_request;
mod questions;
mod renewal;
mod request;

use std::sync::{Arc, Weak};
use std::time::Duration;

use host_abi::{Caller, Row, Runtime, Task};
use mcp_wire::protocol::method;
use mcp_wire::{LogLevel, Message, encode};
use parking_lot::Mutex;
use tokio::sync::{RwLock, SetOnce, watch};

use self::open_request::OpenRequest;
pub use self::open_request::Reservation;
use self::questions::Round;
pub use self::request::{Reply, Request};
use crate::config::Settings;
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::negotiated::NegotiatedSession;
use crate::oauth::Keeper;
use crate::quirks;
use crate::transport::{Link, Outgoing};

/// The limit on sending a message that has no answer: a cancellation, or a response of ours.
const ONE_WAY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Session {
    pub settings: Arc<Settings>,
    pub inbox: Arc<Inbox>,
    pub runtime: Runtime,
    link: Link,
    /// The level that a modern server gets with each request whose caller is not a modern client.
    log_level: Mutex<Option<LogLevel>>,
    negotiated: watch::Sender<Arc<NegotiatedSession>>,
    /// A handshake that is under way, which may have opened a session already.
    opening: Mutex<Option<Arc<NegotiatedSession>>>,
    /// Locked while a new session is being opened.
    renewal: Arc<tokio::sync::Mutex<Option<renewal::FailedRenewal>>>,
    /// Held for reading by each cancellation that is being posted, so that closing can wait for them all.
    cancellations: Arc<RwLock<()>>,
    /// Set once closing is over, and a process has exited.
    ended: SetOnce<()>,
    tasks: Mutex<Vec<Task>>,
    this: Weak<Self>,
}

impl Session {
    /// Starts the process, if there is one. [`close`](Self::close) it, whatever becomes of the handshake.
    ///
    /// Without a `row`, as for a login, the session has no client and reports no changes.
    pub fn open(
        settings: &Arc<Settings>,
        runtime: &Runtime,
        row: Option<&Row>,
        keeper: Option<Arc<Keeper>>,
    ) -> Result<Arc<Self>, Failure> {
        let (inbox, asked) = Inbox::new(&settings.server_name, runtime, row);
        let inbox = Arc::new(inbox);
        let link = Link::open(settings, runtime, &inbox, keeper)?;
        let session = Arc::new_cyclic(|this| Self {
            settings: Arc::clone(settings),
            inbox,
            runtime: runtime.clone(),
            link,
            log_level: Mutex::default(),
            negotiated: watch::Sender::default(),
            opening: Mutex::default(),
            renewal: Arc::default(),
            cancellations: Arc::default(),
            ended: SetOnce::new(),
            tasks: Mutex::default(),
            this: this.clone(),
        });
        session.spawn(|session| questions::answer_all(session, asked));
        Ok(session)
    }

    /// Runs a task until the session is closed.
    fn spawn<F: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F) {
        let task = self.runtime.spawn(task(Arc::clone(self)));
        self.tasks.lock().push(task);
    }

    /// Makes the handshake, and starts to listen for changes.
    pub async fn connect(self: &Arc<Self>) -> Result<(), Failure> {
        self.link.connect().await?;
        self.negotiated.send_replace(Arc::new(handshake::negotiate(self).await?));
        listen::start(self).await;
        Ok(())
    }

    pub fn negotiated(&self) -> Arc<NegotiatedSession> {
        Arc::clone(&self.negotiated.borrow())
    }

    /// Changes with each handshake, also with that of a renewed HTTP session.
    pub fn handshakes(&self) -> watch::Receiver<Arc<NegotiatedSession>> {
        self.negotiated.subscribe()
    }

    pub fn set_log_level(&self, level: Option<LogLevel>) {
        *self.log_level.lock() = level;
    }

    /// Sends a client's request, and does for the client what its revision leaves to others.
    pub async fn forward(&self, request: Request<'_>) -> Result<Reply, Failure> {
        Ok(Reply { message: self.complete(request).await?, is_final: true })
    }

    /// Sends a client's notification, if the server may have it. `params` is JSON or empty.
    pub async fn notify(&self, _method: &str, _params: &str) {}

    /// The session in which the server has last heard from us.
    fn latest_negotiated(&self) -> Arc<NegotiatedSession> {
        self.opening.lock().clone().unwrap_or_else(|| self.negotiated())
    }

    pub fn pid(&self) -> Option<u32> {
        self.link.pid()
    }

    /// Whether tools' `x-mcp-header` annotations apply.
    pub fn mirrors_parameters(&self) -> bool {
        matches!(self.link, Link::Streamable(_)) && self.negotiated.borrow().is_modern()
    }

    /// What the server has written to standard error lately, as the end of a sentence.
    pub fn recent_output(&self) -> String {
        self.link.recent_output()
    }

    /// Sends a request and waits for its result. Dropping the future cancels it.
    pub async fn request(&self, request: Request<'_>) -> Result<Message, Failure> {
        match self.round_trip(request).await? {
            Round::Complete(result) => Ok(result),
            Round::InputRequired(_) => {
                Err(Failure::Invalid(format!("the server requires input for {}, which takes none", request.method)))
            }
        }
    }

    /// Asks the server for a sign of life. The caller sets the time limit.
    pub async fn ping(&self) -> Result<(), Failure> {
        self.request(Request { method: self.negotiated().ping_method(), ..Request::default() }).await.map(drop)
    }

    /// Sends a request, and once more in a new session if the server has refused it for a forgotten one.
    async fn round_trip(&self, request: Request<'_>) -> Result<Round, Failure> {
        let negotiated = self.negotiated();
        let failure = match self.attempt(&negotiated, request).await {
            Ok(result) => return Round::of(result, &negotiated),
            Err(failure) => failure,
        };
        if matches!(self.link, Link::Streamable(_)) && quirks::sessions::may_be_forgotten(&negotiated, &failure) {
            // Boxed, so that this rare case does not enlarge the future of every call.
            return Box::pin(async {
                let renewed = self.recover(&negotiated, failure).await?;
                Round::of(self.attempt(&renewed, request).await?, &renewed)
            })
            .await;
        }
        if matches!(failure, Failure::LoginNeeded(_)) && request.method != method::LIST_TOOLS {
            // A fetch shows the supervisor whether the whole row needs the login, or only this tool.
            self.inbox.tools_changed.send_replace(());
        }
        Err(failure)
    }

    /// Sends a request once, and waits for the answer.
    async fn attempt(&self, negotiated: &Arc<NegotiatedSession>, request: Request<'_>) -> Result<Message, Failure> {
        self.link.ready().await?;
        let (id, answered) = self.inbox.expect(request.method, request.caller, request.acknowledged)?;
        let mut open = OpenRequest {
            session: self,
            negotiated,
            id,
            answered: None,
            is_cancellable: !matches!(request.method, method::INITIALIZE | method::DISCOVER),
            reservation: request.reservation,
            reader: None,
        };
        let answered = open.answered.insert(answered);
        let encode = |out: &mut Vec<u8>| {
            let mut digits = itoa::Buffer::new();
            let token = request.caller.is_some_and(Caller::wants_progress).then(|| digits.format(id));
            encode::request(out, id, request.method, &params(request.members, negotiated.is_modern(), token));
        };
        let outgoing = Outgoing {
            id: Some(id),
            method: request.method,
            subject: request.subject,
            mirrored: request.mirrored,
            encode: &encode,
        };
        let answer = if request.reservation.is_some() && self.link.cancels_beside_the_response(negotiated) {
            open.reader = Some(self.send_in_background(negotiated, id, outgoing)?);
            answered.await
        } else {
            // Over HTTP, sending lasts until the response has been read. Unless the answer may come by another stream,
            // waiting for it as well would only make this task wake itself.
            tokio::select! {
                biased;
                sent = self.link.send(negotiated, outgoing) => {
                    sent.inspect_err(|_| open.is_cancellable = false)?;
                    answered.await
                }
                answer = &mut *answered, if self.link.has_session_stream() => answer,
            }
        };
        open.answered = None;
        answer.unwrap_or_else(|_| Err(Failure::closed()))
    }

    /// Sends a legacy request in a task of its own, which can go on reading the response after a cancellation.
    fn send_in_background(
        &self,
        negotiated: &Arc<NegotiatedSession>,
        id: u64,
        outgoing: Outgoing<'_>,
    ) -> Result<Task, Failure> {
        let session = self.this.upgrade().ok_or_else(Failure::closed)?;
        let negotiated = Arc::clone(negotiated);
        let method = outgoing.method.to_owned();
        let body = outgoing.body();
        Ok(self.runtime.spawn(async move {
            let encode = |out: &mut Vec<u8>| out.extend_from_slice(&body);
            let outgoing = Outgoing { id: Some(id), method: &method, subject: None, mirrored: &[], encode: &encode };
            if let Err(failure) = session.link.send(&negotiated, outgoing).await {
                session.inbox.settle(id, Err(failure));
            }
        }))
    }

    /// Sends a notification, or with an empty `method` a response.
    async fn send_one_way(
        &self,
        negotiated: &NegotiatedSession,
        method: &str,
        encode: &(dyn Fn(&mut Vec<u8>) + Sync),
    ) -> Result<(), Failure> {
        if !method.is_empty() {
            self.inbox.note_notification();
        }
        self.link.send(negotiated, Outgoing { id: None, method, subject: None, mirrored: &[], encode }).await
    }

    /// Tells the server that nobody waits for a request any more.
    fn cancel(&self, negotiated: &Arc<NegotiatedSession>, id: u64) {
        let encode = move |out: &mut Vec<u8>| {
            encode::notification(out, method::CANCELLED, &[r#"{"requestId":"#, itoa::Buffer::new().format(id), "}"])
        };
        match &self.link {
            Link::Stdio(stdio) => {
                self.inbox.note_notification();
                stdio.outbox.push(encode);
            }
            // Closing the response has already told a modern server.
            Link::Streamable(_) if negotiated.is_modern() => {}
            Link::Streamable(_) | Link::Sse(_) => {
                let Some(session) = self.this.upgrade() else { return };
                let Ok(under_way) = Arc::clone(&self.cancellations).try_read_owned() else { return };
                let negotiated = Arc::clone(negotiated);
                let post = async move {
                    let sent = session.send_one_way(&negotiated, method::CANCELLED, &encode);
                    let _ = session.runtime.timeout(ONE_WAY_TIMEOUT, sent).await;
                    drop(under_way);
                };
                self.runtime.spawn(post).detach();
            }
        }
    }

    /// Fails the open requests, and ends the session or the process. May be called again, and then waits as well.
    pub async fn close(&self) {
        self.inbox.close(Failure::closed());
        self.tasks.lock().clear();
        let limit = self.settings.close_timeout;
        let end_session = async {
            let _ = self.runtime.timeout(limit / 4, self.cancellations.write()).await;
            self.link.end_session(&self.latest_negotiated()).await;
        };
        let _ = self.runtime.timeout(limit, end_session).await;
        self.link.close().await;
        let _ = self.ended.set(());
    }
}

/// The pieces of `params`: the members, and `_meta` if there is anything to put in it.
fn params<'a>(members: &[&'a str], is_modern: bool, progress_token: Option<&'a str>) -> Vec<&'a str> {
    let mut pieces = Vec::with_capacity(members.len() + 9);
    pieces.push("{");
    pieces.extend(members);
    if is_modern || progress_token.is_some() {
        pieces.extend([if members.is_empty() { "" } else { "," }, r#""_meta":{"#]);
        pieces.extend(is_modern.then(handshake::modern_metadata));
        if let Some(token) = progress_token {
            pieces.extend([if is_modern { "," } else { "" }, r#""progressToken":"#, token]);
        }
        pieces.push("}");
    }
    pieces.push("}");
    pieces
}
