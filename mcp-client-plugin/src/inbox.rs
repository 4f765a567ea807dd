//! Takes all that one connection's server says, and hands each message to whoever waits for it.
//!
//! Each connection has its own inbox, so nothing that an old one says can reach a new one.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use host_abi::{Caller, Progress, Runtime, Task};
use mcp_wire::protocol::{meta, method};
use mcp_wire::{Glued, Kind, Message, Payload, RpcError, Sprawl, Unreadable, json};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{SetOnce, mpsc, oneshot, watch};

use crate::config::Settings;
use crate::failure::Failure;
use crate::server_log::ServerLog;

/// With this many of the server's requests unanswered, we stop reading from it.
const QUESTION_BACKLOG: usize = 256;
/// How long a doubtful answer waits for a sure one.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(1);

/// How long a server may still put a form of a call that has been given up.
const AFTERLIFE: Duration = Duration::from_secs(10);

pub type Answer = Result<Message, Failure>;

pub struct Inbox {
    pub log: ServerLog,
    runtime: Runtime,
    waiting: Mutex<Waiting>,
    closed: SetOnce<Failure>,
    /// Signals that the tools may have changed.
    pub tools_changed: watch::Sender<()>,
    questions: mpsc::Sender<Question>,
    sprawl: Mutex<Sprawl>,
}

#[derive(Default)]
struct Waiting {
    last_id: u64,
    requests: FxHashMap<u64, Waiter>,
    /// The last id before a cancellation that the server may yet have to read.
    cancelled_after: Option<u64>,
    /// The last two audiences that have given up a call, and when. Two tell whether any differs from a third.
    abandoned: [Option<(Option<u64>, Duration)>; 2],
}

struct Waiter {
    answer: oneshot::Sender<Answer>,
    /// Only for calls.
    caller: Option<Caller>,
    method: &'static str,
    /// Settles the request with a doubtful answer.
    fallback: Option<Task>,
    /// Keep alive the questions that may belong to this call.
    holds: Vec<mpsc::Sender<Infallible>>,
}

impl Waiter {
    /// A subscription stays unanswered by design.
    fn is_standing(&self) -> bool {
        self.method == method::LISTEN
    }
}

/// A request of the server's, and who could answer it.
pub struct Question {
    pub request: Message,
    pub caller: Caller,
    /// Closes once every call that it may belong to has ended.
    pub calls: mpsc::Receiver<Infallible>,
}

impl Inbox {
    pub fn new(settings: &Settings, runtime: &Runtime) -> (Self, mpsc::Receiver<Question>) {
        let (questions, asked) = mpsc::channel(QUESTION_BACKLOG);
        let inbox = Self {
            log: ServerLog::new(&settings.server_name, runtime),
            runtime: runtime.clone(),
            waiting: Mutex::default(),
            closed: SetOnce::new(),
            tools_changed: watch::Sender::default(),
            questions,
            sprawl: Mutex::new(Sprawl::new(settings.max_message_bytes)),
        };
        (inbox, asked)
    }

    /// Gives out the id of a new request, and where its answer will come. [`forget`](Self::forget) it if none does.
    pub fn expect(
        &self,
        method: &'static str,
        caller: Option<&Caller>,
    ) -> Result<(u64, oneshot::Receiver<Answer>), Failure> {
        let mut waiting = self.waiting.lock();
        if let Some(cause) = self.closed.get() {
            return Err(cause.clone());
        }
        waiting.last_id += 1;
        let (id, (answer, answered)) = (waiting.last_id, oneshot::channel());

        waiting
            .requests
            .insert(id, Waiter { answer, caller: caller.cloned(), method, fallback: None, holds: Vec::new() });
        Ok((id, answered))
    }

    /// Returns whether the request was still unanswered.
    pub fn abandon(&self, id: u64) -> bool {
        let mut waiting = self.waiting.lock();
        let Some(waiter) = waiting.requests.get_mut(&id) else { return false };
        waiter.holds.clear();
        let caller = waiter.caller.take();
        waiting.cancelled_after = Some(waiting.last_id);
        if let Some(audience) = caller.as_ref().map(Caller::audience) {
            let other = waiting.abandoned.into_iter().flatten().find(|(other, _)| *other != audience);
            waiting.abandoned = [Some((audience, self.runtime.now())), other];
        }
        true
    }

    pub fn forget(&self, id: u64) {
        let waiter = self.waiting.lock().requests.remove(&id);
        drop(waiter);
    }

    pub fn is_waiting(&self, id: u64) -> bool {
        self.waiting.lock().requests.contains_key(&id)
    }

    /// The request that an answer without a readable id must belong to, if only one is open.
    pub fn only_request(&self) -> Option<u64> {
        let waiting = self.waiting.lock();
        let mut open = waiting.requests.iter().filter(|(_, waiter)| !waiter.is_standing()).map(|(id, _)| *id);
        open.next().filter(|_| open.next().is_none())
    }

    pub fn settle(&self, id: u64, answer: Answer) {
        let waiter = {
            let mut waiting = self.waiting.lock();
            waiting.cancelled_after.take_if(|before| id > *before);
            waiting.requests.remove(&id)
        };
        if let Some(waiter) = waiter {
            let _ = waiter.answer.send(answer);
        }
    }

    /// For what may be the request's answer, or may be mere output of the server's.
    pub fn settle_unless_answered(self: &Arc<Self>, id: u64, answer: Answer) {
        let (inbox, pause) = (Arc::clone(self), self.runtime.sleep(BENEFIT_OF_DOUBT));
        let fallback = self.runtime.spawn(pause.map(move |()| inbox.settle(id, answer)));
        if let Some(waiter) = self.waiting.lock().requests.get_mut(&id) {
            waiter.fallback = Some(fallback);
        }
    }

    /// Fails all open and later requests. The first cause stands.
    pub fn close(&self, cause: Failure) {
        let open = {
            let mut waiting = self.waiting.lock();
            let _ = self.closed.set(cause.clone());
            std::mem::take(&mut waiting.requests)
        };
        open.into_values().for_each(|waiter| drop(waiter.answer.send(Err(cause.clone()))));
    }

    pub async fn closed(&self) -> Failure {
        self.closed.wait().await.clone()
    }

    /// Takes a line, a body or an event. `reply_to` is the request in whose HTTP response it came.
    pub async fn receive(self: &Arc<Self>, bytes: Vec<u8>, reply_to: Option<u64>) {
        for message in Payload::new(bytes) {
            match message {
                Ok(message) => self.take(message, reply_to).await,
                Err(unreadable) => Box::pin(self.take_unreadable(unreadable, reply_to)).await,
            }
        }
    }

    async fn take(&self, message: Message, reply_to: Option<u64>) {
        match message.kind() {
            Kind::Result | Kind::Error => self.take_response(message, reply_to),
            Kind::Notification => self.take_notification(&message),
            Kind::Request => drop(self.questions.send(self.question(message, reply_to)).await),
        }
    }

    async fn take_unreadable(self: &Arc<Self>, unreadable: Unreadable, reply_to: Option<u64>) {
        if let Some(response) = self.sprawl.lock().add(&unreadable.text) {
            return self.take_response(response, reply_to);
        }
        let glued = unreadable.glued();
        if glued.iter().all(|glued| glued.may_be_quoted) {
            match unreadable.answers().or(reply_to.filter(|_| unreadable.is_broken_response())) {
                Some(id) => {
                    let why = format!("the server's response is not valid JSON-RPC: {unreadable}");
                    let failure = Err(Failure::Invalid(why));
                    // Sound JSON with our id may also be a log that tells of the request.
                    return if unreadable.is_json {
                        self.settle_unless_answered(id, failure)
                    } else {
                        self.settle(id, failure)
                    };
                }
                None => self.log.skip(&unreadable.text),
            }
        }
        for Glued { message, may_be_quoted } in glued {
            match (message.kind(), message.numeric_id()) {
                _ if !may_be_quoted => self.take(message, reply_to).await,
                (Kind::Result | Kind::Error, Some(id)) => self.settle_unless_answered(id, answer_in(message)),
                _ => {}
            }
        }
    }

    fn take_response(&self, message: Message, reply_to: Option<u64>) {
        let id = message.numeric_id().filter(|id| reply_to.is_none() || (1..=self.waiting.lock().last_id).contains(id));
        match (id, answer_in(message)) {
            (Some(id), answer) => self.settle(id, answer),
            (None, Err(Failure::Rpc(error))) => match reply_to.or_else(|| self.unnamed_request(&error)) {
                Some(id) => self.settle(id, Err(Failure::Rpc(error))),
                None => self.log.skip(&error.to_string()),
            },
            (None, _) => match reply_to {
                Some(id) => {
                    self.settle(id, Err(Failure::Invalid("the server answered under an id that is not ours".into())))
                }
                None => self.log.skip("a response without one of our ids"),
            },
        }
    }

    /// A server that could not read a request cannot name it. But such an error can also be a sloppy answer to a
    /// notification, which is likely when the method is unknown, and right after the handshake or a cancellation.
    fn unnamed_request(&self, error: &RpcError) -> Option<u64> {
        let id = self.only_request()?;
        let waiting = self.waiting.lock();
        let is_meant = match waiting.requests.get(&id)?.method {
            method::INITIALIZE => true,
            method::CALL_TOOL if waiting.cancelled_after.is_none() => error.code != RpcError::METHOD_NOT_FOUND,
            _ => error.code == RpcError::PARSE,
        };
        is_meant.then_some(id)
    }

    fn take_notification(&self, message: &Message) {
        match &*message.method() {
            // Changes before a subscription were not announced.
            method::TOOLS_CHANGED | method::LISTENING => self.tools_changed.send_replace(()),
            method::PROGRESS => {
                let id = json::members(message.body(), [meta::PROGRESS_TOKEN])[0]
                    .and_then(|token| token.trim_matches('"').parse().ok());
                let caller = id.and_then(|id| self.waiting.lock().requests.get(&id)?.caller.clone());
                if let Some((caller, progress)) = caller.zip(serde_json::from_str::<Progress>(message.body()).ok()) {
                    caller.progress(&progress);
                }
            }
            method::CANCELLED => {
                let id = json::members(message.body(), ["requestId"])[0].and_then(|id| id.parse().ok());
                if let Some(id) = id.filter(|id| self.waiting.lock().requests.get(id).is_some_and(Waiter::is_standing))
                {
                    self.settle(id, Err(Failure::Lost("the server ended the subscription".into())));
                }
            }
            method::LOG => self.log.log("says", message.body()),
            _ => {}
        }
    }

    /// A legacy request does not say which call it belongs to. It must never reach another person than that call's.
    fn question(&self, request: Message, reply_to: Option<u64>) -> Question {
        let (mut waiting, (hold, calls)) = (self.waiting.lock(), mpsc::channel(1));
        let candidates = waiting.requests.iter_mut().filter(|(id, _)| reply_to.is_none_or(|reply_to| reply_to == **id));
        let mut callers = candidates.filter_map(|(_, waiter)| {
            waiter.caller.as_ref().inspect(|_| {
                waiter.holds.retain(|earlier| !earlier.is_closed());
                waiter.holds.push(hold.clone());
            })
        });
        let first = callers.next().cloned().unwrap_or_default();
        let is_one_audience = callers.all(|other| other.audience() == first.audience());
        let mut abandoned = waiting.abandoned.into_iter().flatten().filter(|_| reply_to.is_none());
        let may_be_late = abandoned.any(|(other, at)| other != first.audience() && self.runtime.now() - at < AFTERLIFE);
        let caller = if is_one_audience && !may_be_late { first } else { Caller::default() };
        Question { request, caller, calls }
    }
}

fn answer_in(response: Message) -> Answer {
    match response.error() {
        Some(error) => Err(Failure::Rpc(error)),
        None if response.has_object() => Ok(response),
        None => Err(Failure::Invalid("the server's result is not an object".into())),
    }
}
