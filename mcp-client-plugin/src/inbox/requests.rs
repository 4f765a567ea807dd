//! Our requests that the server has not answered yet.

use std::convert::Infallible;
use std::sync::Arc;

use host_abi::Caller;
use mcp_wire::Message;
use mcp_wire::protocol::{self, method};
use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, oneshot, watch};

use crate::failure::Failure;

pub type Answer = Result<Message, Failure>;

/// An answer on its way to the request that waits for it.
pub struct Delivery {
    pub answer: Answer,
    /// Dropping it tells the reader that the answer has been taken.
    pub _receipt: Option<oneshot::Sender<Infallible>>,
}

/// By their ids.
pub type Waiters = FxHashMap<u64, Waiter>;

/// What the inbox must know of a request that is about to be sent.
pub struct Expected<'a> {
    pub method: &'a str,
    pub caller: Option<&'a Caller>,
    pub task: TaskRole,
    /// Gets the `params` of the acknowledgement of a subscription.
    pub acknowledged: Option<&'a watch::Sender<Option<String>>>,
}

/// What a request has to do with the tasks of the legacy era.
#[derive(PartialEq, Eq)]
pub enum TaskRole {
    None,
    /// It asks for a task, which the caller will follow.
    CreatesForCaller,
    /// It asks for a task that the caller knows nothing of.
    CreatesForUs,
    /// It waits for the result of the task with this id.
    Awaits(Box<str>),
}

pub struct Waiter {
    pub answer: oneshot::Sender<Delivery>,
    pub purpose: Purpose,
    pub task: TaskRole,
    pub acknowledged: Option<watch::Sender<Option<String>>>,
    /// `None` for a request of our own, and once the caller has given up.
    pub origin: Option<Origin>,
    pub is_abandoned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Initialize,
    /// It stays unanswered by design.
    Subscription,
    /// A call, a prompt or a read: the requests during which every kind of client can be asked for input.
    Work,
    Other,
}

impl Purpose {
    pub fn of(method: &str) -> Self {
        match method {
            _ if protocol::may_ask_for_input(method) => Self::Work,
            method::INITIALIZE => Self::Initialize,
            method::LISTEN => Self::Subscription,
            _ => Self::Other,
        }
    }
}

/// The caller of a request or a task, for as long as it waits.
pub struct Origin {
    pub caller: Caller,
    /// Has one clone for each request of the server's that has been put to this caller in its name, and is unanswered.
    asked: Option<Arc<()>>,
    /// One sender for each request of the server's that may belong here. Dropping them tells that this has ended.
    questions: Vec<mpsc::Sender<Infallible>>,
}

impl Origin {
    pub fn new(caller: Caller) -> Self {
        Self { caller, asked: None, questions: Vec::new() }
    }

    pub fn open_questions(&self) -> usize {
        self.asked.as_ref().map_or(0, |asked| Arc::strong_count(asked) - 1)
    }

    /// Counts a question as open for as long as the returned value lives.
    pub fn count_question(&mut self) -> Arc<()> {
        Arc::clone(self.asked.get_or_insert_default())
    }

    pub fn keep_open(&mut self, question: &mpsc::Sender<Infallible>) {
        self.questions.retain(|question| !question.is_closed());
        self.questions.push(question.clone());
    }
}
