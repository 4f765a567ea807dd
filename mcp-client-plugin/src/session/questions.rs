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

use super::{ERRAND_TIMEOUT, Request, Session};
use crate::backoff::Backoff;
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::inbox::Question;

const MAX_OPEN_QUESTIONS: usize = 64;
const MAX_ROUNDS: usize = 32;
/// Paces a server that asks for nothing but to be called again.
const PACE: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(250));

/// Answers the server's requests until the session is closed.
pub async fn answer_all(session: Arc<Session>, mut asked: mpsc::Receiver<Question>) {
    poll_fn(|context| asked.poll_recv(context))
        .for_each_concurrent(MAX_OPEN_QUESTIONS, |question| answer(&session, question))
        .await;
}

async fn answer(session: &Session, Question { request, caller, mut calls }: Question) {
    let outcome = match &*request.method() {
        method::PING => Ok(json!({})),
        method::ELICIT => {
            let params = serde_json::from_str(request.body()).unwrap_or_default();
            tokio::select! {
                biased;
                outcome = elicit(&params, &caller) => outcome,
                _ = calls.recv() => Ok(json!({"action": "cancel"})),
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
    let _ = session.runtime.timeout(ERRAND_TIMEOUT, session.tell(&session.latest_terms(), "", &encode)).await;
}

/// Puts a form to the caller. Fields that an accepted form leaves out get their defaults.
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
        Some("cancel") => Ok(json!({"action": "cancel"})),
        _ => Ok(json!({"action": "decline"})),
    }
}

impl Session {
    /// Like [`request`](Self::request), through as many round trips as the server needs to complete it.
    pub async fn complete(&self, request: Request<'_>) -> Result<Message, Failure> {
        let result = self.request(request).await?;
        if is_complete(&result)? { Ok(result) } else { Box::pin(self.supply_input(request, result)).await }
    }

    async fn supply_input(&self, request: Request<'_>, mut result: Message) -> Result<Message, Failure> {
        let mut pace = PACE;
        for _ in 1..MAX_ROUNDS {
            let [asked, state] = json::members(result.body(), ["inputRequests", "requestState"]);
            let responses = respond(asked.unwrap_or("{}"), &request.caller.cloned().unwrap_or_default()).await?;
            if responses.is_none() {
                self.runtime.sleep(pace.after(Duration::ZERO)).await;
            }
            let mut members = request.members.to_vec();
            members.extend(responses.iter().flat_map(|responses| [r#","inputResponses":"#, responses]));
            members.extend(state.into_iter().flat_map(|state| [r#","requestState":"#, state]));
            result = self.request(Request { members: &members, ..request }).await?;
            if is_complete(&result)? {
                return Ok(result);
            }
        }
        Err(Failure::Invalid(format!("the server still asks for input after {MAX_ROUNDS} round trips")))
    }
}

fn is_complete(result: &Message) -> Result<bool, Failure> {
    match result.field(Field::ResultType).and_then(json::unquote).as_deref() {
        None | Some("complete") => Ok(true),
        Some("input_required") => Ok(false),
        // Before the modern era the name was free for any use.
        Some(_) if result.field(Field::Content).is_some() => Ok(true),
        Some(other) => Err(Failure::Invalid(format!("the server's result is of the unknown type {}", excerpt(other)))),
    }
}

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
        responses
            .insert(key, elicit(&request["params"], caller).await.unwrap_or_else(|_| json!({"action": "decline"})));
    }
    Ok((!responses.is_empty()).then(|| Value::Object(responses).to_string()))
}
