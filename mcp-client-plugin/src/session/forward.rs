//! Takes a caller's request to its end, and does for the caller whatever its revision cannot do itself.

use std::time::Duration;

use mcp_wire::protocol::{self, extension, method};
use mcp_wire::{Message, Object, RpcError, json};

use super::connection::Session;
use super::request::{Reply, Request};
use super::round::{ResultType, Round, after_first_round};
use crate::backoff::Backoff;
use crate::failure::Failure;

const MAX_ROUNDS: usize = 32;
/// The delays between round trips in which the server asks for nothing but to be called again.
const POLLING: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(250));

impl Session {
    /// Sends a caller's request. A task or a request for input is returned only to a caller of the server's era.
    pub async fn forward(&self, request: &Request<'_>) -> Result<Reply, Failure> {
        // The rare cases are boxed, so that they do not enlarge the future of every call.
        if request.requires_task && !request.asks_for_task() && self.negotiated().runs_calls_as_legacy_tasks() {
            return Box::pin(self.run_legacy_task(*request)).await.map(Reply::last);
        }
        match self.round_trip(request).await {
            Ok(Round { result, result_type: ResultType::Complete }) => {
                if request.method == method::GET_TASK {
                    self.refuse_request_for_roots(&result)?;
                }
                let is_task = request.asks_for_task() && json::get(result.body(), &["task", "taskId"]).is_some();
                Ok(Reply { message: result, is_final: !is_task })
            }
            Ok(Round { result, .. }) if request.is_of_modern_caller() => {
                self.refuse_request_for_roots(&result)?;
                Ok(Reply { message: result, is_final: false })
            }
            Err(failure) if request.is_of_modern_caller() => Err(failure),
            first => Box::pin(self.run_rounds(*request, first)).await.map(Reply::last),
        }
    }

    /// Like [`forward`](Self::forward), for a request that has no forwarded members and so always ends with its result.
    pub async fn complete(&self, request: Request<'_>) -> Result<Message, Failure> {
        Ok(self.forward(&request).await?.message)
    }

    /// A modern caller would answer such a request, although the server was not told that it has roots.
    fn refuse_request_for_roots(&self, result: &Message) -> Result<(), Failure> {
        if self.settings.roots {
            return Ok(());
        }
        let requests = Object::parse(json::get(result.body(), &["inputRequests"]).unwrap_or("{}"));
        let asks_for_roots = |request: &str| {
            json::get(request, &["method"]).and_then(json::unquote).is_some_and(|asked| asked == method::LIST_ROOTS)
        };
        if requests.iter().any(|(_, request)| asks_for_roots(request)) {
            return Err(Failure::Invalid(
                "the server needs roots/list, which a row offers only with `roots: true`".into(),
            ));
        }
        Ok(())
    }

    /// Goes on from the outcome of the first round trip, through as many more as the server needs.
    async fn run_rounds(
        &self,
        mut request: Request<'_>,
        mut outcome: Result<Round, Failure>,
    ) -> Result<Message, Failure> {
        let is_call = request.method == method::CALL_TOOL;
        let mut forwarded = request.forwarded.to_owned();
        let mut polling = POLLING;
        for _ in 1..MAX_ROUNDS {
            match outcome {
                // The server has not run the call, and will not unless it may answer with a task.
                Err(refusal)
                    if is_call && !request.as_task && self.negotiated().is_modern() && needs_tasks(&refusal) =>
                {
                    request.as_task = true;
                }
                Err(failure) => return Err(failure),
                Ok(Round { result, result_type: ResultType::Task }) if is_call => {
                    return self.follow_modern_task(request, result).await;
                }
                Ok(Round { result, result_type: ResultType::InputRequired })
                    if protocol::may_ask_for_input(request.method) =>
                {
                    forwarded = self.with_input(request, &result, &mut polling).await?;
                }
                Ok(round) => return round.into_complete(request.method),
            }
            let has_begun = forwarded != request.forwarded;
            outcome = self.round_trip(&Request { forwarded: &forwarded, ..request }).await;
            if has_begun {
                outcome = outcome.map_err(after_first_round);
            }
        }
        match outcome? {
            Round { result_type: ResultType::InputRequired, .. } => {
                Err(Failure::Invalid(format!("the server still asks for input after {MAX_ROUNDS} round trips")))
            }
            Round { result, result_type: ResultType::Task } if is_call => {
                self.follow_modern_task(request, result).await
            }
            round => round.into_complete(request.method),
        }
    }

    /// The request's forwarded members for the next round trip, with what `result` asks for.
    async fn with_input(
        &self,
        request: Request<'_>,
        result: &Message,
        polling: &mut Backoff,
    ) -> Result<String, Failure> {
        let [asked, state] = json::members(result.body(), ["inputRequests", "requestState"]);
        let responses = self.input_responses(request.caller, asked, |_| true).await?;
        let mut params = Object::parse(request.forwarded);
        params.retain(|key, _| !matches!(key, "inputResponses" | "requestState"));
        match (responses, state) {
            (Some(responses), _) => params.set("inputResponses", responses),
            (None, Some(_)) => self.runtime.sleep(polling.next_delay()).await,
            // The next request would be the same as the first, and so would run the call again.
            (None, None) => return Err(Failure::Invalid("the server requires input, but does not say which".into())),
        }
        if let Some(state) = state {
            params.set("requestState", state);
        }
        Ok(params.to_json())
    }
}

fn needs_tasks(refusal: &Failure) -> bool {
    let error = refusal.rpc().filter(|error| error.code == RpcError::MISSING_CAPABILITY);
    let data = error.and_then(RpcError::data_json).unwrap_or("{}");
    json::get(data, &["requiredCapabilities", "extensions", extension::TASKS]).is_some()
}
