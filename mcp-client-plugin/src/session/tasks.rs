//! Runs a call as a task, to its end, for a caller that knows nothing of the server's kind of tasks.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Duration;

use mcp_wire::protocol::{meta, method};
use mcp_wire::{Message, Object, encode, json};

use super::connection::Session;
use super::request::Request;
use super::round::after_first_round;
use crate::backoff::Backoff;
use crate::excerpt::{excerpt, long_excerpt};
use crate::failure::Failure;
use crate::raw_meta;

/// The delays between polls of a task whose server suggests none.
const POLLING: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How many polls in a row may fail to reach the server. The task runs on meanwhile, so one failure need not lose it.
const MAX_FAILED_POLLS: u32 = 5;

/// Cancels the task if it is dropped before the task has ended.
struct RunningTask<'a> {
    session: &'a Session,
    id: String,
    has_ended: bool,
}

impl RunningTask<'_> {
    fn params(&self) -> Object<'static> {
        Object::new().with_text("taskId", &self.id)
    }

    async fn request(&self, method: &str, params: Object<'_>, base: Request<'_>) -> Result<Message, Failure> {
        self.session.request(Request { method, forwarded: &params.to_json(), ..base }).await.map_err(after_first_round)
    }
}

impl Drop for RunningTask<'_> {
    fn drop(&mut self) {
        self.session.inbox.forget_task(&self.id);
        if !self.has_ended {
            self.session.cancel_task(&self.id);
        }
    }
}

impl Session {
    pub(super) async fn run_legacy_task(&self, call: Request<'_>) -> Result<Message, Failure> {
        let created = self.request(Request { as_task: true, ..call }).await?;
        // A server that has run the call at once gives its result.
        let Some(id) = json::get(created.body(), &["task", "taskId"]).and_then(json::unquote) else {
            return Ok(created);
        };
        let mut task = RunningTask { session: self, id: id.into(), has_ended: false };
        // The server holds this request until the task ends, and sends the task's own requests meanwhile.
        let base = Request { caller: call.caller, reservation: call.reservation, ..Request::default() };
        let outcome = task.request(method::TASK_RESULT, task.params(), base).await;
        task.has_ended = matches!(outcome, Ok(_) | Err(Failure::Rpc(_)));
        let result = outcome?;
        match raw_meta::without(result.body(), &[meta::RELATED_TASK]) {
            Cow::Owned(edited) => response_with(&edited),
            Cow::Borrowed(_) => Ok(result),
        }
    }

    /// Polls the task that the server has `created` for a call, and gives it the input that it asks for.
    pub(super) async fn follow_modern_task(&self, call: Request<'_>, created: Message) -> Result<Message, Failure> {
        let id = json::get(created.body(), &["taskId"]).and_then(json::unquote);
        let id = id.ok_or_else(|| Failure::Invalid("the server's task has no taskId".into()))?;
        let mut task = RunningTask { session: self, id: id.into(), has_ended: false };
        let base = Request { as_task: true, ..Request::default() };
        let mut polling = POLLING;
        let mut answered = HashSet::new();
        // What is created holds no result or request yet, whatever its status, so it is always fetched.
        let mut delay =
            if status(&created) == "working" { poll_interval(&created, &mut polling) } else { Duration::ZERO };
        loop {
            let state = self.poll(&task, delay, base).await?;
            match &*status(&state) {
                "working" => {}
                "input_required" => {
                    let asked = json::get(state.body(), &["inputRequests"]);
                    // A server may list a request for some time after it has been answered.
                    let is_new = |key: &str| answered.insert(key.to_owned());
                    if let Some(responses) = self.input_responses(call.caller, asked, is_new).await? {
                        task.request(method::UPDATE_TASK, task.params().with("inputResponses", responses), base)
                            .await?;
                        polling.reset();
                    }
                }
                last => {
                    task.has_ended = matches!(last, "completed" | "failed" | "cancelled");
                    return outcome_of(&state).map_err(after_first_round);
                }
            }
            delay = poll_interval(&state, &mut polling);
        }
    }

    async fn poll(&self, task: &RunningTask<'_>, mut delay: Duration, base: Request<'_>) -> Result<Message, Failure> {
        let mut retries = Backoff::new(Duration::from_millis(250), Duration::from_secs(4));
        loop {
            tokio::select! {
                () = self.runtime.sleep(delay) => {}
                cause = self.inbox.closed() => return Err(after_first_round(cause)),
            }
            match task.request(method::GET_TASK, task.params(), base).await {
                Err(failure) if is_passing(&failure) && retries.attempts() + 1 < MAX_FAILED_POLLS => {
                    delay = retries.next_delay().max(failure.retry_after().unwrap_or_default());
                }
                outcome => return outcome,
            }
        }
    }
}

/// Whether a later poll may well succeed.
fn is_passing(failure: &Failure) -> bool {
    failure.is_transport() || failure.status() == Some(429)
}

fn status(task: &Message) -> Cow<'_, str> {
    json::get(task.body(), &["status"]).and_then(json::unquote).unwrap_or_default()
}

fn poll_interval(task: &Message, polling: &mut Backoff) -> Duration {
    match json::get(task.body(), &["pollIntervalMs"]).and_then(|interval| interval.parse().ok()) {
        Some(suggested) => Duration::from_millis(suggested).max(MIN_POLL_INTERVAL),
        None => polling.next_delay(),
    }
}

/// The result or the error of a modern task that no longer runs.
fn outcome_of(task: &Message) -> Result<Message, Failure> {
    let [result, error, reason] = json::members(task.body(), ["result", "error", "statusMessage"]);
    let reason =
        reason.and_then(json::unquote).map(|reason| format!(": {}", long_excerpt(&reason))).unwrap_or_default();
    let fault = match (&*status(task), result, error.and_then(|error| serde_json::from_str(error).ok())) {
        ("completed", Some(result), _) if result.starts_with('{') => {
            return response_with(result);
        }
        ("failed", _, Some(error)) => return Err(Failure::Rpc(error)),
        ("completed", ..) => "has completed without a result".into(),
        ("failed", ..) => "has failed".into(),
        ("cancelled", ..) => "was cancelled".into(),
        (unknown, ..) => format!("has the unknown status `{}`", excerpt(unknown)),
    };
    Err(Failure::Invalid(format!("the server's task {fault}{reason}")))
}

fn response_with(result: &str) -> Result<Message, Failure> {
    let mut response = Vec::new();
    encode::result(&mut response, "0", &[result]);
    Message::parse(response).map_err(|fault| Failure::Invalid(format!("the task's result cannot be read: {fault}")))
}
