//! Calls that go on after their request has been answered: the server has asked the client for input, or has made a
//! task. Later requests belong to the same call, so it is recorded only when the last of them has ended.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use cordis_host::{Entry, Output, RequestError};
use mcp_wire::protocol::method;
use mcp_wire::task::{CreatedTask, INPUT_TIMEOUT};
use mcp_wire::{RpcError, json};
use tokio_util::task::AbortOnDropHandle;

use super::call::{EndedCall, Ending, StartedCall};
use super::entry::Outcome;

/// Past this, the oldest is given up.
const MAX_OPEN_CALLS: usize = 4096;

/// What the requests of one call have in common. It holds a digest, because a `requestState` can be long.
#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Input(u64),
    Task(u64),
}

impl Key {
    /// `state` is the `requestState` as JSON, which a server need not give.
    fn of_input(tool: &Entry, state: Option<&str>) -> Self {
        Self::Input(digest((tool.name(), state.and_then(json::unquote))))
    }

    /// For a call that answers a request for input. `params` are those beside its name and its arguments.
    pub fn of_next_round(tool: &Entry, params: &str) -> Option<Self> {
        let [state, responses] = json::members(params, ["requestState", "inputResponses"]);
        state.or(responses).map(|_| Self::of_input(tool, state))
    }

    /// For a JSON object that has a `taskId`.
    pub fn of_task(row: &str, object: &str) -> Option<Self> {
        Some(Self::Task(digest((row, json::unquote(json::get(object, &["taskId"])?)?))))
    }

    /// For a result that is not the last of its call, with how long the rest may take. `None` for a kind of result that
    /// we cannot follow.
    pub fn of_interim_result(tool: &Entry, result: &str) -> Option<(Self, Option<Duration>)> {
        let [kind, state] = json::members(result, ["resultType", "requestState"]);
        if kind.and_then(json::unquote).is_some_and(|kind| kind == "input_required") {
            return Some((Self::of_input(tool, state), Some(INPUT_TIMEOUT)));
        }
        let task = CreatedTask::in_result(result)?;
        Some((Self::Task(digest((tool.row(), task.id))), task.lifetime))
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What a message tells of a task.
pub enum TaskNews {
    Nothing,
    /// A legacy task has completed. Its result comes with another request, if the client asks for it.
    Completed,
    Ended(Ending),
}

impl TaskNews {
    /// For the answer to a request about the task.
    pub fn of_answer(method: &str, answer: &Result<Output, RequestError>) -> Self {
        match (method, answer) {
            (method::GET_TASK, Ok(task)) => Self::of_state(task.json()),
            (method::TASK_RESULT, Ok(result)) => Self::of_result(result.json()),
            (method::CANCEL_TASK, Ok(_)) => Self::Ended(Ending::without_result(Outcome::Cancelled)),
            // The error is the task's own result, or says that the server has lost the task.
            (method::TASK_RESULT | method::GET_TASK, Err(RequestError::Reported { error, .. }))
                if method == method::TASK_RESULT || error.code == RpcError::INVALID_PARAMS =>
            {
                Self::Ended(Ending::without_result(Outcome::Error))
            }
            _ => Self::Nothing,
        }
    }

    /// For the task as its server describes it.
    pub fn of_state(task: &str) -> Self {
        let [status, result] = json::members(task, ["status", "result"]);
        match (status.and_then(json::unquote).as_deref(), result) {
            (Some("completed"), Some(result)) => Self::of_result(result),
            (Some("completed"), None) => Self::Completed,
            (Some("failed"), _) => Self::Ended(Ending::without_result(Outcome::Error)),
            (Some("cancelled"), _) => Self::Ended(Ending::without_result(Outcome::Cancelled)),
            _ => Self::Nothing,
        }
    }

    fn of_result(result: &str) -> Self {
        Self::Ended(Ending::with_result(result, json::get(result, &["isError"]) == Some("true")))
    }
}

struct OpenCall {
    key: Key,
    call: StartedCall,
    /// How it is recorded if nothing more is heard of it.
    fallback: Ending,
    _expiry: Option<AbortOnDropHandle<()>>,
}

impl OpenCall {
    fn give_up(self) -> EndedCall {
        self.call.end(self.fallback)
    }
}

/// Oldest first. Several calls can have the same key, as a server may give each the same `requestState`.
#[derive(Default)]
pub struct OpenCalls(VecDeque<OpenCall>);

impl OpenCalls {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `expiry` is the task that will give the call up. Returns the call that has had to make room, if any.
    pub fn add(&mut self, key: Key, call: StartedCall, expiry: Option<AbortOnDropHandle<()>>) -> Option<EndedCall> {
        let oldest = if self.0.len() == MAX_OPEN_CALLS { self.0.pop_front() } else { None };
        self.0.push_back(OpenCall { key, call, fallback: Ending::without_result(Outcome::Cancelled), _expiry: expiry });
        oldest.map(OpenCall::give_up)
    }

    /// Takes out the call that `next_round` continues. Of several, it is the client's latest, because the client may
    /// have abandoned earlier ones.
    pub fn resume(&mut self, key: Key, next_round: &StartedCall) -> Option<StartedCall> {
        let is_its = |open: &OpenCall| {
            open.key == key && open.call.client == next_round.client && open.call.token == next_round.token
        };
        Some(self.0.remove(self.0.iter().rposition(is_its)?)?.call)
    }

    /// Returns the task's call if that has ended.
    pub fn update_task(&mut self, key: Key, news: TaskNews) -> Option<EndedCall> {
        // A server that has restarted may give out an id again.
        let index = self.0.iter().rposition(|open| open.key == key)?;
        let fallback = &mut self.0[index].fallback;
        match news {
            TaskNews::Ended(ending) => return Some(self.0.remove(index)?.call.end(ending)),
            TaskNews::Completed if fallback.outcome != Outcome::Ok => *fallback = Ending::without_result(Outcome::Ok),
            TaskNews::Nothing if fallback.outcome != Outcome::Ok => {
                *fallback = Ending::without_result(Outcome::Cancelled)
            }
            TaskNews::Completed | TaskNews::Nothing => {}
        }
        None
    }

    pub fn give_up(&mut self, key: Key) -> Option<EndedCall> {
        Some(self.0.remove(self.0.iter().position(|open| open.key == key)?)?.give_up())
    }

    pub fn give_up_all(&mut self) -> Vec<EndedCall> {
        self.0.drain(..).map(OpenCall::give_up).collect()
    }
}
