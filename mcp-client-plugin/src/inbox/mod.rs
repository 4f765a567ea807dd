//! Takes all messages of one connection's server, and hands each to whoever waits for it.
//!
//! Each connection has its own inbox, so no message of an old one can reach a new one.

mod questions;

use std::convert::Infallible;

use host_abi::{Caller, Progress, Row, Runtime};
use mcp_wire::protocol::{meta, method};
use mcp_wire::{Kind, Message, Payload, RpcError, Unreadable, json};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{SetOnce, mpsc, oneshot, watch};

pub use self::questions::Question;
use self::questions::{OpenQuestions, RecentCancellations};
use crate::failure::Failure;
use crate::fairness::Turn;
use crate::quirks;
use crate::server_log::ServerLog;

/// With this many of the server's requests unanswered, we stop reading from it.
const QUESTION_BACKLOG: usize = 256;

pub type Answer = Result<Message, Failure>;

/// Where a message has come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A process's standard output, where it may also write its log.
    Stdout,
    /// An event stream that belongs to no request.
    SessionStream,
    /// The HTTP response to the request with this id.
    ResponseTo(u64),
}

impl Source {
    pub fn request(self) -> Option<u64> {
        if let Self::ResponseTo(id) = self { Some(id) } else { None }
    }
}

pub struct Inbox {
    pub log: ServerLog,
    /// Shared by all that read from this server.
    pub turn: Turn,
    /// Signals that the tools may have changed.
    pub tools_changed: watch::Sender<()>,
    /// Signals that the server has announced other prompts.
    pub prompts_changed: watch::Sender<()>,
    /// Signals that the server has announced other resources or templates.
    pub resources_changed: watch::Sender<()>,
    pub row: Option<Row>,
    runtime: Runtime,
    state: Mutex<State>,
    closed: SetOnce<Failure>,
    questions: mpsc::Sender<Question>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    requests: FxHashMap<u64, Waiter>,
    /// The last request before our latest notification. `None` once the server has answered a later request, and so
    /// has read the notification.
    notified_after: Option<u64>,
    cancellations: RecentCancellations,
    questions: OpenQuestions,
}

/// A request of ours that has not been answered.
struct Waiter {
    answer: oneshot::Sender<Answer>,
    is_initialize: bool,
    is_subscription: bool,
    acknowledged: Option<watch::Sender<Option<String>>>,
    /// Only for calls that somebody still waits for.
    caller: Option<Caller>,
    /// One sender for the [`Question::calls`] of each question that may belong to this call.
    questions: Vec<mpsc::Sender<Infallible>>,
}

impl Waiter {
    /// A subscription stays unanswered by design.
    fn is_subscription(&self) -> bool {
        self.is_subscription
    }
}

impl Inbox {
    pub fn new(server_name: &str, runtime: &Runtime, row: Option<&Row>) -> (Self, mpsc::Receiver<Question>) {
        let (questions, asked) = mpsc::channel(QUESTION_BACKLOG);
        let inbox = Self {
            log: ServerLog::new(server_name, runtime),
            turn: Turn::new(runtime),
            tools_changed: watch::Sender::default(),
            prompts_changed: watch::Sender::default(),
            resources_changed: watch::Sender::default(),
            row: row.cloned(),
            runtime: runtime.clone(),
            state: Mutex::default(),
            closed: SetOnce::new(),
            questions,
        };
        (inbox, asked)
    }

    /// Gives out the id of a new request, and where its answer will come. [`forget`](Self::forget) it if none does.
    pub fn expect(
        &self,
        method: &str,
        caller: Option<&Caller>,
        acknowledged: Option<&watch::Sender<Option<String>>>,
    ) -> Result<(u64, oneshot::Receiver<Answer>), Failure> {
        let mut state = self.state.lock();
        if let Some(cause) = self.closed.get() {
            return Err(cause.clone());
        }
        state.last_id += 1;
        let id = state.last_id;
        let (answer, answered) = oneshot::channel();
        state.requests.insert(
            id,
            Waiter {
                answer,
                is_initialize: method == method::INITIALIZE,
                is_subscription: method == method::LISTEN,
                acknowledged: acknowledged.cloned(),
                caller: caller.cloned(),
                questions: Vec::new(),
            },
        );
        Ok((id, answered))
    }

    /// Parts a request from its caller, who has given up. Returns whether the request is still unanswered.
    pub fn abandon(&self, id: u64) -> bool {
        let mut state = self.state.lock();
        let Some(waiter) = state.requests.get_mut(&id) else { return false };
        waiter.questions.clear();
        let caller = waiter.caller.take();
        if let Some(caller) = &caller {
            state.cancellations.add(caller, self.runtime.now());
        }
        // Dropping a caller runs the host's code, which must not happen under the lock.
        drop(state);
        true
    }

    /// Stops waiting for the answer to an abandoned request.
    pub fn forget(&self, id: u64) {
        self.state.lock().requests.remove(&id);
    }

    /// Notes that we send a notification now, which some servers answer with an error.
    pub fn note_notification(&self) {
        let mut state = self.state.lock();
        state.notified_after = Some(state.last_id);
    }

    pub fn is_waiting(&self, id: u64) -> bool {
        self.state.lock().requests.contains_key(&id)
    }

    /// The open request, if there is just one besides subscriptions.
    pub fn only_request(&self) -> Option<u64> {
        let state = self.state.lock();
        let mut open = state.requests.iter().filter(|(_, waiter)| !waiter.is_subscription());
        match (open.next(), open.next()) {
            (Some((id, _)), None) => Some(*id),
            _ => None,
        }
    }

    /// Hands a request its answer, if it still waits for one.
    pub fn settle(&self, id: u64, answer: Answer) {
        let mut state = self.state.lock();
        if state.notified_after.is_some_and(|earlier| id > earlier) {
            state.notified_after = None;
        }
        let waiter = state.requests.remove(&id);
        drop(state);
        if let Some(waiter) = waiter {
            let _ = waiter.answer.send(answer);
        }
    }

    /// Fails all open and later requests. The first cause stands.
    pub fn close(&self, cause: Failure) {
        let mut state = self.state.lock();
        let _ = self.closed.set(cause.clone());
        let open = std::mem::take(&mut state.requests);
        drop(state);
        for waiter in open.into_values() {
            let _ = waiter.answer.send(Err(cause.clone()));
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closed.initialized()
    }

    pub async fn closed(&self) -> Failure {
        self.closed.wait().await.clone()
    }

    /// Takes a line, a body or an event.
    pub async fn receive(&self, bytes: Vec<u8>, source: Source) {
        for parsed in Payload::new(bytes) {
            let length =
                parsed.as_ref().map_or_else(|unreadable| unreadable.text.len(), |message| message.text().len());
            match parsed {
                Ok(line) if source == Source::Stdout && quirks::stdout::is_structured_log(&line) => {
                    self.log.skip(line.text().as_bytes());
                }
                Ok(message) => match message.kind() {
                    Kind::Result | Kind::Error => self.take_response(message, source),
                    Kind::Notification => self.take_notification(&message),
                    Kind::Request => drop(self.questions.send(self.question(message, source)).await),
                },
                Err(unreadable) => self.take_unreadable(&unreadable, source),
            }
            self.turn.spend(length).await;
        }
    }

    fn take_response(&self, response: Message, source: Source) {
        let is_ours = |id: &u64| source.request().is_none() || (1..=self.state.lock().last_id).contains(id);
        if let Some(id) = response.numeric_id().filter(is_ours) {
            return self.settle(id, answer_in(response));
        }
        let (request, failure) = match quirks::errors::under_foreign_id(&response) {
            Some(error) => (source.request().or_else(|| self.request_meant_by(&error)), Failure::Rpc(error)),
            None => (source.request(), Failure::Invalid("the server answered under an id that is not ours".into())),
        };
        match request {
            Some(id) => self.settle(id, Err(failure)),
            None => self.log.skip(response.text().as_bytes()),
        }
    }

    fn request_meant_by(&self, error_without_id: &RpcError) -> Option<u64> {
        let id = self.only_request()?;
        let state = self.state.lock();
        let is_initialize = state.requests.get(&id)?.is_initialize;
        quirks::errors::is_meant_for_request(error_without_id, is_initialize, state.notified_after.is_some())
            .then_some(id)
    }

    /// A broken response fails its request at once, which would otherwise wait until its time is up.
    fn take_unreadable(&self, unreadable: &Unreadable, source: Source) {
        if unreadable.is_broken_response()
            && (source != Source::Stdout || unreadable.text.contains(r#""jsonrpc""#))
            && let Some(id) = source.request().or_else(|| unreadable.response_id())
        {
            let why = format!("the server's response is not valid JSON-RPC: {unreadable}");
            return self.settle(id, Err(Failure::Invalid(why)));
        }
        self.log.skip(unreadable.text.as_bytes());
    }

    fn take_notification(&self, notification: &Message) {
        match &*notification.method() {
            // Changes from before a subscription began were not announced.
            method::LISTENING => {
                self.take_acknowledgement(notification.body());
                self.tools_changed.send_replace(());
            }
            method::TOOLS_CHANGED => self.tools_changed.send_replace(()),
            method::PROMPTS_CHANGED => self.prompts_changed.send_replace(()),
            method::RESOURCES_CHANGED => self.resources_changed.send_replace(()),
            method::PROGRESS => self.take_progress(notification.body()),
            method::CANCELLED => self.take_cancellation(notification.body()),
            method::LOG => self.log.write("says", notification.body()),
            _ => {}
        }
    }

    fn take_acknowledgement(&self, params: &str) {
        let id = json::get(params, &["_meta", meta::SUBSCRIPTION_ID]).and_then(|id| id.trim_matches('"').parse().ok());
        let acknowledged = id.and_then(|id| self.state.lock().requests.get(&id)?.acknowledged.clone());
        if let Some(acknowledged) = acknowledged {
            acknowledged.send_replace(Some(params.into()));
        }
    }

    /// Our progress tokens are the ids of their requests.
    fn take_progress(&self, params: &str) {
        let [Some(token)] = json::members(params, [meta::PROGRESS_TOKEN]) else { return };
        let Ok(id) = token.trim_matches('"').parse() else { return };
        let caller = self.state.lock().requests.get(&id).and_then(|waiter| waiter.caller.clone());
        if let Some(caller) = caller
            && let Ok(progress) = serde_json::from_str::<Progress>(params)
        {
            caller.progress(&progress);
        }
    }

    /// A legacy server withdraws a request of its own this way, and a modern one ends our subscription.
    fn take_cancellation(&self, params: &str) {
        let [Some(id)] = json::members(params, ["requestId"]) else { return };
        if self.state.lock().questions.withdraw(id) {
            return;
        }
        let Ok(id) = id.parse() else { return };
        if self.state.lock().requests.get(&id).is_some_and(Waiter::is_subscription) {
            self.settle(id, Err(Failure::Lost("the server ended the subscription".into())));
        }
    }

    /// A request gets a caller only if all the calls that it may belong to have the same audience.
    fn question(&self, request: Message, source: Source) -> Question {
        let mut state = self.state.lock();
        let (call_is_open, calls) = mpsc::channel(1);
        let mut first: Option<Caller> = None;
        let mut is_clear = true;
        for (id, waiter) in &mut state.requests {
            let may_belong = source.request().is_none_or(|known| known == *id);
            let Some(caller) = waiter.caller.as_ref().filter(|_| may_belong) else { continue };
            is_clear &= first.get_or_insert_with(|| caller.clone()).audience() == caller.audience();
            waiter.questions.retain(|question| !question.is_closed());
            waiter.questions.push(call_is_open.clone());
        }
        let first = first.unwrap_or_default();
        let may_be_late = source.request().is_none() && state.cancellations.has_other_than(&first, self.runtime.now());
        let caller = if is_clear && !may_be_late { first } else { Caller::default() };
        let withdrawn = state.questions.add(request.id().unwrap_or_default());
        Question { request, caller, calls, withdrawn }
    }
}

fn answer_in(response: Message) -> Answer {
    match response.error() {
        Some(error) => Err(Failure::Rpc(error)),
        None if response.has_object() => Ok(response),
        None => Err(Failure::Invalid("the server's result is not an object".into())),
    }
}
