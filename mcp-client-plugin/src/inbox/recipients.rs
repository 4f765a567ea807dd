//! Decides whom a server's request or notification is for.
//!
//! A legacy message does not say which call it belongs to, and it must never reach another person than that call's.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use host_abi::Caller;
use mcp_wire::protocol::meta;
use mcp_wire::{Field, Kind, Message};
use tokio::sync::mpsc;

use super::requests::{Origin, Purpose, TaskRole, Waiters};
use crate::raw_meta;

/// How long after a call was cancelled a message of the server's may still belong to it.
const LATE_MESSAGE_WINDOW: Duration = Duration::from_secs(10);
/// How many tasks, and how many elicitations by URL, are remembered with their callers.
const MAX_REMEMBERED: usize = 1024;

/// Who gets a message of the server's.
pub struct Recipient {
    /// It reaches nobody if no request is open and the host has no only client.
    pub caller: Caller,
    /// Closes once every call that the message may belong to has ended. `None` if it belongs to no call.
    pub calls: Option<mpsc::Receiver<Infallible>>,
    /// Whether a question stays open after those calls, as it would for a client that is connected directly.
    pub outlives_calls: bool,
    /// Whether the message belongs to a task that the caller knows nothing of.
    hides_task: bool,
    /// Counts a request among the [open questions](Origin::open_questions) until it has been answered.
    _question: Option<Arc<()>>,
}

impl Recipient {
    fn outside_calls(caller: Caller) -> Self {
        Self { caller, calls: None, outlives_calls: false, hides_task: false, _question: None }
    }

    pub fn params_for_caller<'a>(&self, params: &'a str) -> Cow<'a, str> {
        if self.hides_task { raw_meta::without(params, &[meta::RELATED_TASK]) } else { params.into() }
    }
}

/// A task of the legacy era, whose messages come after the answer to the request that has created it.
pub struct KnownTask {
    pub id: String,
    /// The id of that request, which stays the task's progress token.
    pub request: u64,
    /// Whether we follow the task ourselves.
    pub is_ours: bool,
    pub origin: Origin,
}

/// What is known of callers besides their open requests.
///
/// Methods that remove a caller return it, because dropping one runs the host's code, and this is kept under a lock.
#[derive(Default)]
pub struct Recipients {
    pub only_client: Option<Caller>,
    cancellations: RecentCancellations,
    tasks: VecDeque<KnownTask>,
    /// Who was sent to a URL, by `elicitationId`.
    elicitations: VecDeque<(String, Caller)>,
}

impl Recipients {
    pub fn note_cancellation(&mut self, caller: &Caller, now: Duration) {
        self.cancellations.add(caller, now);
    }

    pub fn add_task(&mut self, task: KnownTask) -> Option<KnownTask> {
        push_bounded(&mut self.tasks, task)
    }

    pub fn remove_task(&mut self, id: &str) -> Option<KnownTask> {
        self.tasks.remove(self.tasks.iter().position(|task| task.id == id)?)
    }

    pub fn is_our_task(&self, id: &str) -> bool {
        self.tasks.iter().any(|task| task.is_ours && task.id == id)
    }

    pub fn task_created_by(&self, request: u64) -> Option<Recipient> {
        let task = self.tasks.iter().find(|task| task.request == request)?;
        Some(Recipient { hides_task: task.is_ours, ..Recipient::outside_calls(task.origin.caller.clone()) })
    }

    pub fn add_elicitation(&mut self, id: &str, caller: &Caller) -> Option<(String, Caller)> {
        push_bounded(&mut self.elicitations, (id.into(), caller.clone()))
    }

    pub fn take_elicitation(&mut self, id: &str) -> Option<Recipient> {
        let (_, caller) = self.elicitations.remove(self.elicitations.iter().position(|(known, _)| known == id)?)?;
        Some(Recipient::outside_calls(caller))
    }

    /// `None` if it is unclear. `response_to` is the request in whose HTTP response the message came.
    pub fn find(
        &mut self,
        message: &Message,
        response_to: Option<u64>,
        waiters: &mut Waiters,
        now: Duration,
    ) -> Option<Recipient> {
        let is_request = message.kind() == Kind::Request;
        let task_id = raw_meta::related_task(message.field(Field::Meta));
        if let Some(task_id) = &task_id {
            let awaits_it = |role: &TaskRole| matches!(role, TaskRole::Awaits(awaited) if **awaited == **task_id);
            let task = self.tasks.iter_mut().find(|task| task.id == *task_id);
            let hides_task = task.as_ref().is_some_and(|task| task.is_ours);
            let awaiting = waiters.values_mut().filter(|waiter| awaits_it(&waiter.task));
            let mut origins: Vec<_> = awaiting.filter_map(|waiter| waiter.origin.as_mut()).collect();
            origins.extend(task.map(|task| &mut task.origin));
            if !origins.is_empty() {
                return choose(origins, is_request, self.only_client.as_ref())
                    .map(|recipient| Recipient { hides_task, ..recipient });
            }
        }
        let origins = match response_to {
            Some(id) => Vec::from_iter(waiters.get_mut(&id).filter(|waiter| !waiter.is_abandoned)?.origin.as_mut()),
            // A task that we do not know may be anybody's.
            None if task_id.is_some() && self.only_client.is_none() => return None,
            None => open_origins(waiters),
        };
        let recipient = if origins.is_empty() {
            let Some(only_client) = &self.only_client else { return Some(Recipient::outside_calls(Caller::default())) };
            Recipient::outside_calls(only_client.clone())
        } else {
            choose(origins, is_request, self.only_client.as_ref())?
        };
        if response_to.is_some() {
            return Some(recipient);
        }
        // A task's messages must name it, but a server's logger may not know which task it writes for.
        let audience = recipient.caller.audience();
        let may_be_of_task = !is_request && self.tasks.iter().any(|task| task.origin.caller.audience() != audience);
        let may_be_late = self.cancellations.has_other_than(&recipient.caller, now);
        (!may_be_of_task && !may_be_late).then_some(recipient)
    }
}

/// The callers of all open requests, in the order in which they are preferred.
///
/// A modern client is asked in the result of one of its requests, and one question at a time. So questions are spread
/// over those of its requests that can carry one.
fn open_origins(waiters: &mut Waiters) -> Vec<&mut Origin> {
    let mut open = Vec::new();
    for (id, waiter) in waiters {
        if let Some(origin) = &mut waiter.origin {
            open.push(((waiter.purpose != Purpose::Work, origin.open_questions(), *id), origin));
        }
    }
    open.sort_unstable_by_key(|(rank, _)| *rank);
    open.into_iter().map(|(_, origin)| origin).collect()
}

/// The first of the origins, if they all have the same audience.
fn choose(mut origins: Vec<&mut Origin>, is_request: bool, only_client: Option<&Caller>) -> Option<Recipient> {
    let audience = origins.first()?.caller.audience();
    if origins.iter().any(|origin| origin.caller.audience() != audience) {
        return None;
    }
    let mut recipient = Recipient::outside_calls(origins[0].caller.clone());
    if !is_request {
        return Some(recipient);
    }
    recipient._question = Some(origins[0].count_question());
    recipient.outlives_calls = only_client.is_some_and(|only_client| only_client.audience() == audience);
    let (is_open, calls) = mpsc::channel(1);
    for origin in origins {
        origin.keep_open(&is_open);
    }
    recipient.calls = Some(calls);
    Some(recipient)
}

/// Returns the oldest item if it had to make room.
fn push_bounded<T>(items: &mut VecDeque<T>, item: T) -> Option<T> {
    items.push_back(item);
    if items.len() > MAX_REMEMBERED { items.pop_front() } else { None }
}

/// Whose calls were cancelled lately.
///
/// The only question is whether anybody other than a given audience has cancelled one. So it is enough to keep the
/// latest cancellation, and the latest one of a different audience.
#[derive(Default)]
struct RecentCancellations {
    latest: Option<Cancellation>,
    latest_of_another: Option<Cancellation>,
}

#[derive(Clone, Copy)]
struct Cancellation {
    audience: Option<u64>,
    at: Duration,
}

impl RecentCancellations {
    fn add(&mut self, caller: &Caller, now: Duration) {
        let audience = caller.audience();
        let previous = self.latest.replace(Cancellation { audience, at: now });
        if previous.is_some_and(|previous| previous.audience != audience) {
            self.latest_of_another = previous;
        }
    }

    fn has_other_than(&self, caller: &Caller, now: Duration) -> bool {
        let mut kept = self.latest.iter().chain(&self.latest_of_another);
        kept.any(|cancelled| cancelled.audience != caller.audience() && now - cancelled.at < LATE_MESSAGE_WINDOW)
    }
}
