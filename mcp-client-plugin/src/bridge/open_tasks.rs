//! What a server has left open after its answers, and would lose if it were put to sleep: tasks whose results have not
//! been fetched, and requests that wait for a client's input.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::time::Duration;

use mcp_wire::json;
use mcp_wire::protocol::method;
use mcp_wire::task::{CreatedTask, INPUT_TIMEOUT};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use crate::failure::Failure;
use crate::session::Reply;

/// Past this, the oldest is forgotten.
const MAX_OPEN: usize = 4096;

struct OpenTask {
    /// A digest of its `taskId` or `requestState`, which can be long.
    key: u64,
    /// `Duration::MAX` if the server keeps it without limit.
    expires_at: Duration,
}

#[derive(Default)]
pub struct OpenTasks(Mutex<VecDeque<OpenTask>>);

impl OpenTasks {
    /// Notes how a caller's request has ended. `params` is what the caller has sent.
    pub fn note(&self, method: &str, params: &str, outcome: Result<&Reply, &Failure>, now: Duration) {
        let mut open = self.0.lock();
        if !open.is_empty()
            && let Some(ended) = ended_by(method, params, outcome).and_then(key_of)
            && let Some(position) = open.iter().position(|task| task.key == ended)
        {
            open.remove(position);
        }
        if let Ok(Reply { message, is_final: false }) = outcome
            && let Some(task) = opened_by(message.body(), now)
        {
            if open.len() == MAX_OPEN {
                open.pop_front();
            }
            open.push_back(task);
        }
    }

    /// When the last of them expires, if any is open.
    pub fn open_until(&self, now: Duration) -> Option<Duration> {
        let mut open = self.0.lock();
        open.retain(|task| task.expires_at > now);
        open.iter().map(|task| task.expires_at).max()
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

fn key_of(json: &str) -> Option<u64> {
    Some(FxBuildHasher.hash_one(json::unquote(json)?))
}

fn opened_by(result: &str, now: Duration) -> Option<OpenTask> {
    let (key, lifetime) = match CreatedTask::in_result(result) {
        Some(task) => (FxBuildHasher.hash_one(task.id), task.lifetime.unwrap_or(Duration::MAX)),
        None => (key_of(json::get(result, &["requestState"])?)?, INPUT_TIMEOUT),
    };
    Some(OpenTask { key, expires_at: now.saturating_add(lifetime) })
}

/// The `taskId` or the `requestState` that is of no more use after this request, as JSON.
fn ended_by<'a>(method: &str, params: &'a str, outcome: Result<&Reply, &Failure>) -> Option<&'a str> {
    let [id, state] = json::members(params, ["taskId", "requestState"]);
    let result = match outcome {
        Ok(reply) => reply.message.body(),
        // The error is the task's own result, or says that the server does not know the task.
        Err(failure) if failure.answer().is_some() && [method::TASK_RESULT, method::GET_TASK].contains(&method) => {
            return id;
        }
        Err(_) => return state,
    };
    match method {
        method::TASK_RESULT | method::CANCEL_TASK => id,
        method::GET_TASK => {
            // A completed legacy task keeps its result for `tasks/result`, while a modern one has it here.
            let [status, result, error] = json::members(result, ["status", "result", "error"]);
            let has_ended = matches!(status, Some("\"cancelled\"" | "\"failed\"")) || result.or(error).is_some();
            id.filter(|_| has_ended)
        }
        _ => state,
    }
}
