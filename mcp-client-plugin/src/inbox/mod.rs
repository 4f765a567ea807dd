//! Takes all messages of one connection's server, and hands each to whoever waits for it.
//!
//! Each connection has its own inbox, so no message of an old one can reach a new one.

mod notifications;
mod questions;
mod recipients;
mod requests;

use std::time::Duration;

use host_abi::{Caller, Row, Runtime};
use mcp_wire::protocol::method;
use mcp_wire::{Kind, Message, Payload, RpcError, Unreadable, json};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, mpsc, oneshot, watch};

use self::questions::OpenQuestions;
pub use self::questions::Question;
pub use self::recipients::Recipient;
use self::recipients::{KnownTask, Recipients};
pub use self::requests::{Answer, Delivery, Expected, TaskRole};
use self::requests::{Origin, Purpose, Waiter, Waiters};
use crate::failure::Failure;
use crate::fairness::{self, Turn};
use crate::quirks;
use crate::server_log::ServerLog;

/// With this many of the server's requests unanswered, we stop reading from it.
const QUESTION_BACKLOG: usize = 256;
/// From this size on a message is checked on another thread. Below it, that takes 10 ms at most.
const SLOW_TO_PARSE: usize = 8 << 20;
/// The size from which a result is [handed over](Inbox::hand_over).
const LARGE_RESULT: usize = 4 << 20;
/// A program may stop polling a call, which must not hold up the server's other answers for long.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(1);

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
    requests: Waiters,
    /// The last request before our latest notification. `None` once the server has answered a later request, and so
    /// has read the notification.
    notified_after: Option<u64>,
    recipients: Recipients,
    questions: OpenQuestions,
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
    pub fn expect(&self, expected: Expected<'_>) -> Result<(u64, oneshot::Receiver<Delivery>), Failure> {
        let mut state = self.state.lock();
        if let Some(cause) = self.closed.get() {
            return Err(cause.clone());
        }
        let purpose = Purpose::of(expected.method);
        // The gateway subscribes and sets the log level in the name of its only client, without naming a caller.
        let is_for_only_client = |caller: &Caller| {
            purpose != Purpose::Work && state.recipients.only_client.is_some() && caller.audience().is_none()
        };
        let origin = expected.caller.filter(|caller| !is_for_only_client(caller)).cloned().map(Origin::new);
        state.last_id += 1;
        let id = state.last_id;
        let (answer, answered) = oneshot::channel();
        let acknowledged = expected.acknowledged.cloned();
        state
            .requests
            .insert(id, Waiter { answer, purpose, task: expected.task, acknowledged, origin, is_abandoned: false });
        Ok((id, answered))
    }

    /// Gives out the id of a request whose answer is of no interest.
    pub fn unawaited_id(&self) -> u64 {
        let mut state = self.state.lock();
        state.last_id += 1;
        state.last_id
    }

    /// Names the way to the host's only client, who gets what belongs to no request.
    pub fn set_only_client(&self, caller: Caller) {
        self.state.lock().recipients.only_client = Some(caller);
    }

    /// Parts a request from its caller, who has given up. Returns whether the request is still unanswered.
    pub fn abandon(&self, id: u64) -> bool {
        let mut state = self.state.lock();
        let Some(waiter) = state.requests.get_mut(&id) else { return false };
        waiter.is_abandoned = true;
        let origin = waiter.origin.take();
        if let Some(origin) = &origin {
            state.recipients.note_cancellation(&origin.caller, self.runtime.now());
        }
        // Dropping a caller runs the host's code, which must not happen under the lock.
        drop(state);
        true
    }

    /// Parts a legacy task from the caller who has created it.
    pub fn forget_task(&self, id: &str) {
        let task = self.state.lock().recipients.remove_task(id);
        drop(task);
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
        let mut open = state.requests.iter().filter(|(_, waiter)| waiter.purpose != Purpose::Subscription);
        match (open.next(), open.next()) {
            (Some((id, _)), None) => Some(*id),
            _ => None,
        }
    }

    /// Hands a request its answer, if it still waits for one.
    pub fn settle(&self, id: u64, answer: Answer) {
        self.deliver(id, Delivery { answer, _receipt: None });
    }

    fn deliver(&self, id: u64, delivery: Delivery) {
        let mut state = self.state.lock();
        if state.notified_after.is_some_and(|earlier| id > earlier) {
            state.notified_after = None;
        }
        let waiter = state.requests.remove(&id);
        drop(state);
        let Some(waiter) = waiter else { return };
        if let Some(origin) = &waiter.origin {
            self.remember_sequel(id, &waiter.task, &origin.caller, &delivery.answer);
        }
        let _ = waiter.answer.send(delivery);
    }

    /// Fails all open and later requests. The first cause stands.
    pub fn close(&self, cause: Failure) {
        let mut state = self.state.lock();
        let _ = self.closed.set(cause.clone());
        let open = std::mem::take(&mut state.requests);
        drop(state);
        for waiter in open.into_values() {
            let _ = waiter.answer.send(Delivery { answer: Err(cause.clone()), _receipt: None });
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
        let is_slow = bytes.len() >= SLOW_TO_PARSE;
        let mut payload = Payload::new(bytes);
        let mut first = None;
        if is_slow {
            (first, payload) = Box::pin(fairness::on_thread(move || (payload.next(), payload))).await;
        }
        for parsed in first.into_iter().chain(payload) {
            let length =
                parsed.as_ref().map_or_else(|unreadable| unreadable.text.len(), |message| message.text().len());
            match parsed {
                Ok(line) if source == Source::Stdout && quirks::stdout::is_structured_log(&line) => {
                    self.log.skip(line.text().as_bytes());
                }
                Ok(message) => match message.kind() {
                    Kind::Result if source == Source::Stdout && length >= LARGE_RESULT => {
                        Box::pin(self.hand_over(message)).await;
                    }
                    Kind::Result | Kind::Error => self.take_response(message, source),
                    Kind::Notification => self.take_notification(&message, source),
                    Kind::Request => drop(self.questions.send(self.question(message, source)).await),
                },
                Err(unreadable) => self.take_unreadable(&unreadable, source),
            }
            self.turn.spend(length).await;
        }
    }

    /// Reads no further until the caller has taken a large result. Callers on another thread may be busy, and their
    /// results would pile up meanwhile.
    async fn hand_over(&self, result: Message) {
        let Some(id) = result.numeric_id() else { return self.take_response(result, Source::Stdout) };
        let (receipt, taken) = oneshot::channel();
        self.deliver(id, Delivery { answer: answer_in(result), _receipt: Some(receipt) });
        let _ = self.runtime.timeout(HANDOVER_TIMEOUT, taken).await;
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
        let is_initialize = state.requests.get(&id)?.purpose == Purpose::Initialize;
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

    fn recipient_of(&self, message: &Message, source: Source) -> Option<Recipient> {
        let State { recipients, requests, .. } = &mut *self.state.lock();
        recipients.find(message, source.request(), requests, self.runtime.now())
    }

    fn question(&self, request: Message, source: Source) -> Question {
        let method = request.method();
        let recipient = if method == method::PING { None } else { self.recipient_of(&request, source) };
        if let Some(recipient) = recipient.as_ref().filter(|_| method == method::ELICIT) {
            self.remember_elicitation(request.body(), &recipient.caller);
        }
        let withdrawn = self.state.lock().questions.add(request.id().unwrap_or_default());
        Question { request, recipient, withdrawn }
    }

    fn remember_elicitation(&self, params: &str, caller: &Caller) {
        if let Some(id) = json::get(params, &["elicitationId"]).and_then(json::unquote) {
            let oldest = self.state.lock().recipients.add_elicitation(&id, caller);
            drop(oldest);
        }
    }

    /// Remembers the caller of what goes on after this answer: a legacy task, or a visit to a URL. That must happen
    /// before the next message is read, which may belong to it.
    fn remember_sequel(&self, id: u64, role: &TaskRole, caller: &Caller, answer: &Answer) {
        match (role, answer) {
            (TaskRole::CreatesForCaller | TaskRole::CreatesForUs, Ok(result)) => {
                let Some(task_id) = json::get(result.body(), &["task", "taskId"]).and_then(json::unquote) else {
                    return;
                };
                // A server may give out the id of a task again, and then to another caller.
                self.forget_task(&task_id);
                let is_ours = *role == TaskRole::CreatesForUs;
                let task = KnownTask { id: task_id.into(), request: id, is_ours, origin: Origin::new(caller.clone()) };
                let oldest = self.state.lock().recipients.add_task(task);
                drop(oldest);
            }
            (TaskRole::Awaits(task_id), Ok(_)) => self.forget_task(task_id),
            (_, Err(Failure::Rpc(error))) if error.code == RpcError::URL_ELICITATION_REQUIRED => {
                let elicitations = error.data_json().and_then(|data| json::get(data, &["elicitations"]));
                for params in json::items(elicitations.unwrap_or("[]")) {
                    self.remember_elicitation(params, caller);
                }
            }
            _ => {}
        }
    }
}

fn answer_in(response: Message) -> Answer {
    match response.error() {
        Some(error) => Err(Failure::Rpc(error)),
        None if response.has_object() => Ok(response),
        None => Err(Failure::Invalid("the server's result is not an object".into())),
    }
}
