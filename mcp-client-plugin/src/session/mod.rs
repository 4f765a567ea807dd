//! One connection to a server, in either protocol era and over any transport.

mod answers;
mod forward;
mod handshake;
mod identity;
mod listen;
mod one_way;
mod open_request;
mod params;
mod questions;
mod renewal;
mod request;
mod restore;
mod round;
mod subscriptions;
mod tasks;

use std::sync::{Arc, OnceLock, Weak};

use host_abi::{Caller, Client, Row, Runtime, Task};
use mcp_wire::protocol::method;
use mcp_wire::{LogLevel, Message, encode};
use parking_lot::Mutex;
use tokio::sync::{RwLock, SetOnce, watch};

use self::identity::Identity;
use self::open_request::OpenRequest;
pub use self::open_request::Reservation;
use self::params::Additions;
pub use self::request::{Reply, Request};
use self::round::Round;
use crate::config::Settings;
use crate::failure::Failure;
use crate::inbox::{Expected, Inbox};
use crate::negotiated::NegotiatedSession;
use crate::oauth::Keeper;
use crate::quirks;
use crate::setup::Setup;
use crate::transport::{Link, Outgoing};

pub struct Session {
    pub settings: Arc<Settings>,
    pub inbox: Arc<Inbox>,
    pub runtime: Runtime,
    setup: Arc<Setup>,
    link: Link,
    identity: OnceLock<Identity>,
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
        setup: Arc<Setup>,
    ) -> Result<Arc<Self>, Failure> {
        let (inbox, asked) = Inbox::new(&settings.server_name, runtime, row);
        let inbox = Arc::new(inbox);
        let link = Link::open(settings, runtime, &inbox, keeper)?;
        let session = Arc::new_cyclic(|this| Self {
            settings: Arc::clone(settings),
            inbox,
            runtime: runtime.clone(),
            setup,
            link,
            identity: OnceLock::new(),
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
        self.meet_client().await?;
        self.negotiated.send_replace(Arc::new(handshake::negotiate(self).await?));
        listen::start(self).await;
        restore::restore(self, &self.negotiated()).await;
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

    /// Until the host has named its client, we present ourselves.
    fn identity(&self) -> &Identity {
        self.identity.get_or_init(|| Identity::new(&Client::default(), self.settings.roots))
    }

    /// Waits until the host knows its client, whom the handshake presents.
    async fn meet_client(&self) -> Result<(), Failure> {
        let Some(row) = &self.inbox.row else { return Ok(()) };
        let client = tokio::select! {
            biased;
            client = row.client() => client,
            cause = self.inbox.closed() => return Err(cause),
        };
        if self.identity.get_or_init(|| Identity::new(&client, self.settings.roots)).is_of_only_client {
            self.inbox.set_only_client(client.caller);
        }
        Ok(())
    }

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
        self.round_trip(request).await?.into_complete(request.method)
    }

    /// Asks the server for a sign of life. The caller sets the time limit.
    pub async fn ping(&self) -> Result<(), Failure> {
        self.request(Request { method: self.negotiated().ping_method(), ..Request::default() }).await.map(drop)
    }

    /// Sends a request, and once more in a new session if the server has refused it for a forgotten one.
    async fn round_trip(&self, request: Request<'_>) -> Result<Round, Failure> {
        let negotiated = self.negotiated();
        let failure = match self.attempt(&negotiated, request).await {
            Ok(result) => return Ok(Round::of(result, &negotiated)),
            Err(failure) => failure,
        };
        if matches!(self.link, Link::Streamable(_)) && quirks::sessions::may_be_forgotten(&negotiated, &failure) {
            // Boxed, so that this rare case does not enlarge the future of every call.
            return Box::pin(async {
                let renewed = self.recover(&negotiated, failure).await?;
                Ok(Round::of(self.attempt(&renewed, request).await?, &renewed))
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
        let (id, answered) = self.inbox.expect(Expected {
            method: request.method,
            caller: request.caller,
            task: request.task_role(negotiated),
            acknowledged: request.acknowledged,
        })?;
        let mut open = OpenRequest {
            session: self,
            negotiated,
            id,
            answered: None,
            is_cancellable: !matches!(request.method, method::INITIALIZE | method::DISCOVER),
            creates_our_task: request.as_task && request.method == method::CALL_TOOL,
            reservation: request.reservation,
            reader: None,
        };
        let outlasts_caller = request.reservation.is_some() || open.creates_our_task;
        let answered = open.answered.insert(answered);
        let encode = |out: &mut Vec<u8>| self.encode_request(out, negotiated, id, &request);
        let is_mirrored = negotiated.is_modern() && matches!(self.link, Link::Streamable(_));
        let subject = if is_mirrored { request.subject() } else { None };
        let outgoing = Outgoing {
            id: Some(id),
            method: request.method,
            subject: subject.as_deref(),
            mirrored: request.mirrored,
            encode: &encode,
        };
        let answer = if outlasts_caller && self.link.cancels_beside_the_response(negotiated) {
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

    fn encode_request(&self, out: &mut Vec<u8>, negotiated: &NegotiatedSession, id: u64, request: &Request<'_>) {
        let is_modern = negotiated.is_modern();
        let mut digits = itoa::Buffer::new();
        // A task goes on reporting its progress under the token of the request that has created it.
        let wants_progress =
            request.caller.is_some_and(Caller::wants_progress) && request.method != method::TASK_RESULT;
        let additions = Additions {
            is_modern,
            identity: self.identity(),
            offers_roots: self.settings.roots,
            log_level: if is_modern && request.caller.is_some() { *self.log_level.lock() } else { None },
            progress_token: wants_progress.then(|| digits.format(id)),
        };
        additions.write_params(request, |params| encode::request(out, id, request.method, params));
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
