//! One connection to a server, in either protocol era and over any transport.

mod handshake;
mod listen;
mod questions;
mod renewal;

use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::Duration;

use host_abi::{Caller, Runtime, Task};
use mcp_wire::protocol::method;
use mcp_wire::{Message, encode};
use parking_lot::Mutex;
use tokio::sync::{RwLock, oneshot, watch};

use crate::config::Settings;
use crate::failure::Failure;
use crate::inbox::{Answer, Inbox};
use crate::negotiated::NegotiatedSession;
use crate::oauth::Keeper;
use crate::transport::{Link, Outgoing};

/// The limit on a message that nobody waits for: a cancellation, an answer, the end of a session.
const ERRAND_TIMEOUT: Duration = Duration::from_secs(5);
/// How long closing waits for such messages.
const FAREWELL_TIMEOUT: Duration = Duration::from_millis(1500);

/// How long a cancelled request's [`Reservation`] is kept while the server does not answer it.
const CANCELLED_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// Something that must live for as long as the server may be running a request, such as its place under a limit.
pub type Reservation = Arc<dyn Any + Send + Sync>;

/// A request, apart from its id and metadata.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub method: &'static str,
    /// Pieces that add up to the members of `params`, without the braces.
    pub members: &'a [&'a str],
    /// The tool or resource that it is about.
    pub subject: Option<&'a str>,
    /// Header names and values, for modern HTTP.
    pub mirrored: &'a [(&'a str, String)],
    pub caller: Option<&'a Caller>,
    /// If the request is cancelled, this is kept until the server answers it or the connection closes, for 5 s at most.
    pub reservation: Option<&'a Reservation>,
}

pub struct Session {
    pub settings: Arc<Settings>,
    pub inbox: Arc<Inbox>,
    pub runtime: Runtime,
    link: Link,
    terms: watch::Sender<Arc<NegotiatedSession>>,
    /// Those of a handshake that is under way, which may have opened a session already.
    opening: Mutex<Option<Arc<NegotiatedSession>>>,
    renewal: Arc<tokio::sync::Mutex<renewal::LastFailure>>,
    /// Held for reading by each errand, so that closing can wait for them all.
    errands: Arc<RwLock<()>>,
    tasks: Mutex<Vec<Task>>,
    this: Weak<Self>,
}

impl Session {
    /// Starts the process, if there is one. [`close`](Self::close) it, whatever becomes of the handshake.
    pub fn open(
        settings: &Arc<Settings>,
        runtime: &Runtime,
        keeper: Option<Arc<Keeper>>,
    ) -> Result<Arc<Self>, Failure> {
        let (inbox, asked) = Inbox::new(settings, runtime);
        let inbox = Arc::new(inbox);
        let link = Link::open(settings, runtime, &inbox, keeper)?;
        let session = Arc::new_cyclic(|this| Self {
            settings: Arc::clone(settings),
            inbox,
            runtime: runtime.clone(),
            link,
            terms: watch::Sender::default(),
            opening: Mutex::default(),
            renewal: Arc::default(),
            errands: Arc::default(),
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

    /// Agrees on terms, and starts to listen for changes.
    pub async fn connect(self: &Arc<Self>) -> Result<(), Failure> {
        self.link.connect().await?;
        self.terms.send_replace(Arc::new(handshake::negotiate(self).await?));
        listen::start(self).await;
        Ok(())
    }

    pub fn negotiated(&self) -> Arc<NegotiatedSession> {
        Arc::clone(&self.terms.borrow())
    }

    /// The terms under which the server has last heard from us.
    fn latest_terms(&self) -> Arc<NegotiatedSession> {
        self.opening.lock().clone().unwrap_or_else(|| self.negotiated())
    }

    pub fn pid(&self) -> Option<u32> {
        self.link.pid()
    }

    /// Whether tools' `x-mcp-header` annotations apply.
    pub fn mirrors_parameters(&self) -> bool {
        matches!(self.link, Link::Streamable(_)) && self.terms.borrow().is_modern()
    }

    /// What the server has written to standard error lately, as the end of a sentence.
    pub fn recent_output(&self) -> String {
        self.link.recent_output()
    }

    /// Sends a request and waits for its result. Dropping the future cancels it.
    pub async fn request(&self, request: Request<'_>) -> Result<Message, Failure> {
        let terms = self.negotiated();
        match self.attempt(&terms, request).await {
            Err(failure) if matches!(self.link, Link::Streamable(_)) && terms.may_be_behind(&failure) => {
                Box::pin(self.recover(&terms, request, failure)).await
            }
            Err(need @ Failure::LoginNeeded(_)) if request.method != method::LIST_TOOLS => {
                // A fetch shows the supervisor whether the whole row needs the login, or only this tool.
                self.inbox.tools_changed.send_replace(());
                Err(need)
            }
            answer => answer,
        }
    }

    /// Asks the server for a sign of life. The caller sets the time limit.
    #[allow(dead_code)]
    pub async fn ping(&self) -> Result<(), Failure> {
        let method = if self.negotiated().is_modern() { method::DISCOVER } else { method::PING };
        self.request(Request { method, ..Request::default() }).await.map(drop)
    }

    async fn attempt(&self, terms: &Arc<NegotiatedSession>, request: Request<'_>) -> Result<Message, Failure> {
        self.link.ready().await?;
        let (id, answered) = self.inbox.expect(request.method, request.caller)?;
        let mut open = OpenRequest {
            session: self,
            terms,
            id,
            answered: Some(answered),
            reservation: request.reservation,
            is_cancellable: !matches!(request.method, method::INITIALIZE | method::DISCOVER),
        };
        let encode = |out: &mut Vec<u8>| {
            let mut digits = itoa::Buffer::new();
            let token = request.caller.is_some_and(Caller::wants_progress).then(|| digits.format(id));
            encode::request(out, id, request.method, &params(request.members, terms.is_modern(), token));
        };
        let outgoing = Outgoing {
            id: Some(id),
            method: request.method,
            subject: request.subject,
            mirrored: request.mirrored,
            encode: &encode,
        };
        let answered = open.answered.as_mut().expect("it was set above");
        // Over HTTP, sending lasts until the response has been read. Unless the answer may come by another stream,
        // waiting for it as well would only make this task wake itself.
        let answer = tokio::select! {
            biased;
            sent = self.link.send(terms, outgoing) => {
                sent.inspect_err(|_| open.is_cancellable = false)?;
                answered.await
            }
            answer = &mut *answered, if self.link.has_own_stream() => answer,
        };
        open.answered = None;
        answer.unwrap_or_else(|_| Err(Failure::closed()))
    }

    /// Sends a notification or a response.
    async fn tell(
        &self,
        terms: &NegotiatedSession,
        method: &'static str,
        encode: &(dyn Fn(&mut Vec<u8>) + Sync),
    ) -> Result<(), Failure> {
        self.link.send(terms, Outgoing { id: None, method, subject: None, mirrored: &[], encode }).await
    }

    fn cancel(&self, terms: &Arc<NegotiatedSession>, id: u64) {
        let encode = move |out: &mut Vec<u8>| {
            encode::notification(out, method::CANCELLED, &[r#"{"requestId":"#, itoa::Buffer::new().format(id), "}"])
        };
        match (&self.link, self.this.upgrade(), Arc::clone(&self.errands).try_read_owned()) {
            (Link::Stdio(stdio), ..) => stdio.outbox.push(encode),
            // There, closing the response has said it already.
            (Link::Streamable(_), ..) if terms.is_modern() => {}
            (_, Some(session), Ok(errand)) => {
                let terms = Arc::clone(terms);
                let tell = async move {
                    let _ =
                        session.runtime.timeout(ERRAND_TIMEOUT, session.tell(&terms, method::CANCELLED, &encode)).await;
                    drop(errand);
                };
                self.runtime.spawn(tell).detach();
            }
            _ => {}
        }
    }

    /// Fails the open requests, and ends the session or the process. May be called again, and then waits as well.
    pub async fn close(&self) {
        self.inbox.close(Failure::closed());
        self.tasks.lock().clear();
        let farewell = async {
            drop(self.errands.write().await);
            self.link.end_session(&self.latest_terms()).await;
        };
        let _ = self.runtime.timeout(FAREWELL_TIMEOUT, farewell).await;
        self.link.close().await;
    }
}

/// Withdraws a request that is given up before its answer has come.
struct OpenRequest<'a> {
    session: &'a Session,
    terms: &'a Arc<NegotiatedSession>,
    id: u64,
    /// `None` once the answer has been taken.
    answered: Option<oneshot::Receiver<Answer>>,
    reservation: Option<&'a Reservation>,
    is_cancellable: bool,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let Some(answered) = self.answered.take() else { return };
        let (session, id) = (self.session, self.id);
        let is_running = session.inbox.abandon(id) && self.is_cancellable;
        if is_running {
            session.cancel(self.terms, id);
        }
        match self.reservation {
            Some(reservation) if is_running => {
                let reservation = Arc::clone(reservation);
                let (runtime, inbox) = (session.runtime.clone(), Arc::clone(&session.inbox));
                let keep_reservation = async move {
                    let _ = runtime.timeout(CANCELLED_ANSWER_TIMEOUT, answered).await;
                    inbox.forget(id);
                    drop(reservation);
                };
                session.runtime.spawn(keep_reservation).detach();
            }
            _ => session.inbox.forget(id),
        }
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
        pieces.extend(
            progress_token
                .into_iter()
                .flat_map(|token| [if is_modern { "," } else { "" }, r#""progressToken":"#, token]),
        );
        pieces.push("}");
    }
    pieces.push("}");
    pieces
}
