//! What a server asks of us: by requests of its own in the legacy era, and in results in the modern one.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::poll_fn;
use host_abi::Caller;
use mcp_wire::protocol::method;
use mcp_wire::{Field, Message, RpcError, encode, json};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::{ONE_WAY_TIMEOUT, Request, Session};
use crate::backoff::Backoff;
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::inbox::Question;
use crate::negotiated::NegotiatedSession;

const MAX_OPEN_QUESTIONS: usize = 64;
const MAX_ROUNDS: usize = 32;
/// The delays between round trips in which the server asks for nothing but to be called again.
const POLLING: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(250));

/// Answers the server's requests until the session is closed.
pub async fn answer_all(session: Arc<Session>, mut asked: mpsc::Receiver<Question>) {
    poll_fn(|context| asked.poll_recv(context))
        .for_each_concurrent(MAX_OPEN_QUESTIONS, |question| answer(&session, question))
        .await;
}

async fn answer(session: &Session, Question { request, caller, mut calls, withdrawn }: Question) {
    let outcome = match &*request.method() {
        method::PING => Ok(json!({})),
        method::ELICIT => {
            let params = serde_json::from_str(request.body()).unwrap_or_default();
            tokio::select! {
                biased;
                // The server expects no answer any more. Dropping `elicit` takes the form away from the caller.
                _ = withdrawn => return,
                outcome = elicit(&params, &caller) => outcome,
                _ = calls.recv() => Ok(cancelled_form()),
            }
        }
        _ => Err(RpcError::method_not_found()),
    };
    let id = request.id().unwrap_or("null");
    let encode = |out: &mut Vec<u8>| match &outcome {
        Ok(result) => encode::result(out, id, &[&result.to_string()]),
        Err(error) => encode::error(out, id, error),
    };
    let _ = session.link.ready().await;
    let negotiated = session.latest_negotiated();
    let _ = session.runtime.timeout(ONE_WAY_TIMEOUT, session.send_one_way(&negotiated, "", &encode)).await;
}

/// The answer to a form that nobody has decided on. `decline` would say that the user has refused.
fn cancelled_form() -> Value {
    json!({"action": "cancel"})
}

/// Shows a form to the caller. Fields that an accepted form leaves out get their defaults.
async fn elicit(params: &Value, caller: &Caller) -> Result<Value, RpcError> {
    if params["mode"].as_str().is_some_and(|mode| mode != "form") {
        return Err(RpcError::new(RpcError::INVALID_PARAMS, "only form elicitation is offered"));
    }
    let answer = caller.ask(params).await.unwrap_or_default();
    match answer["action"].as_str() {
        Some("accept") => {
            let mut content = answer["content"].as_object().cloned().unwrap_or_default();
            for (name, field) in params["requestedSchema"]["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    content.entry(name).or_insert_with(|| default.clone());
                }
            }
            Ok(json!({"action": "accept", "content": content}))
        }
        Some("decline") => Ok(json!({"action": "decline"})),
        _ => Ok(cancelled_form()),
    }
}

/// The result of one round trip.
pub enum Round {
    Complete(Message),
    InputRequired(Message),
}

impl Round {
    /// Reads a result by the rules of the session that it came in. `resultType` means nothing in a legacy one.
    pub fn of(result: Message, negotiated: &NegotiatedSession) -> Result<Self, Failure> {
        let Some(result_type) = result.field(Field::ResultType).filter(|_| negotiated.is_modern()) else {
            return Ok(Self::Complete(result));
        };
        match json::unquote(result_type).as_deref() {
            Some("complete") => Ok(Self::Complete(result)),
            Some("input_required") => Ok(Self::InputRequired(result)),
            _ => Err(Failure::Invalid(format!("the server's result is of the unknown type {}", excerpt(result_type)))),
        }
    }
}

impl Session {
    /// Like [`request`](Self::request), through as many round trips as the server needs to complete it.
    pub async fn complete(&self, request: Request<'_>) -> Result<Message, Failure> {
        match self.round_trip(request).await? {
            Round::Complete(result) => Ok(result),
            Round::InputRequired(result) => Box::pin(self.supply_input(request, result)).await,
        }
    }

    async fn supply_input(&self, request: Request<'_>, mut result: Message) -> Result<Message, Failure> {
        let caller = request.caller.cloned().unwrap_or_default();
        let mut polling = POLLING;
        for _ in 1..MAX_ROUNDS {
            let [asked, state] = json::members(result.body(), ["inputRequests", "requestState"]);
            let responses = respond(asked.unwrap_or("{}"), &caller).await?;
            let mut members = request.members.to_vec();
            match (&responses, state) {
                (Some(responses), _) => members.extend([r#","inputResponses":"#, responses]),
                (None, Some(_)) => self.runtime.sleep(polling.after(Duration::ZERO)).await,
                // The next request would be the same as the first, and so would run the call again.
                (None, None) => {
                    return Err(Failure::Invalid("the server requires input, but does not say which".into()));
                }
            }
            if let Some(state) = state {
                members.extend([r#","requestState":"#, state]);
            }
            match self.round_trip(Request { members: &members, ..request }).await.map_err(after_first_round)? {
                Round::Complete(result) => return Ok(result),
                Round::InputRequired(next) => result = next,
            }
        }
        Err(Failure::Invalid(format!("the server still asks for input after {MAX_ROUNDS} round trips")))
    }
}

/// Two failures prove that a request did not run, and let its sender start over. After the first round trip that is no
/// longer true of the call as a whole.
fn after_first_round(failure: Failure) -> Failure {
    if matches!(failure, Failure::SessionRefused(_)) || failure.has_code(RpcError::HEADER_MISMATCH) {
        return Failure::Invalid(format!("{failure}; the server may have run a part of the request"));
    }
    failure
}

/// The `inputResponses` for a result's `inputRequests`, or `None` if it has none.
async fn respond(asked: &str, caller: &Caller) -> Result<Option<String>, Failure> {
    let asked: Map<_, _> = serde_json::from_str(asked)
        .map_err(|_| Failure::Invalid("the server's inputRequests is not an object".into()))?;
    let mut responses = Map::new();
    for (key, request) in asked {
        if request["method"] != method::ELICIT {
            return Err(Failure::Invalid(format!(
                "the server needs {}, which this client does not offer",
                excerpt(&request["method"].to_string())
            )));
        }
        responses.insert(key, elicit(&request["params"], caller).await.unwrap_or_else(|_| cancelled_form()));
    }
    Ok((!responses.is_empty()).then(|| Value::Object(responses).to_string()))
}
