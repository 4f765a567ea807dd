//! Puts a legacy server's requests to a modern client, which cannot be asked in the middle of its own request. That
//! request is parked, the client gets the question as a result, and its next request picks the parked one up again.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use cordis_host::{Output, RequestError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_wire::protocol::method;
use mcp_wire::task::INPUT_TIMEOUT;
use mcp_wire::{Object, RpcError, json};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::backchannel::{Backchannel, OpenRequest, Question};
use crate::random::random_token;
use crate::view::View;

const MAX_PARKED: usize = 1024;

/// A request that its row is working on.
pub struct Running {
    /// Its method and what it is about, which each further round must repeat.
    pub subject: String,
    pub outcome: BoxFuture<'static, Result<Output, RequestError>>,
    pub questions: mpsc::Receiver<Question>,
    pub backchannel: Arc<Backchannel>,
}

impl Running {
    /// Each token has views of its own, so no other token can go on with the request.
    fn is_continued_by(&self, view: &Arc<View>, subject: &str) -> bool {
        Arc::ptr_eq(&self.backchannel.client.view, view) && self.subject == subject
    }
}

/// How one of the client's requests ends.
pub enum Round {
    Last(Result<Output, RequestError>),
    /// With a result that holds a question.
    InputRequired(String),
}

struct Parked {
    running: Running,
    question: Question,
    _expiry: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Rounds(Arc<Mutex<HashMap<String, Parked>>>);

/// The key of a question in `inputRequests`.
fn key_of(question: &Question) -> &'static str {
    match &*question.method {
        method::ELICIT => "form",
        method::SAMPLE => "sampling",
        _ => "roots",
    }
}

/// A result that asks the client for input. Each request is a key, a method and params.
pub fn input_required<'a>(requests: impl IntoIterator<Item = (&'a str, &'a str, &'a str)>, state: &str) -> String {
    let mut by_key = Object::new();
    for (key, method, params) in requests {
        by_key.set(key, Object::new().with_text("method", method).with("params", params).to_json());
    }
    let result = Object::new().with_text("resultType", "input_required").with("inputRequests", by_key.to_json());
    result.with_text("requestState", state).to_json()
}

fn ask(question: &Question, state: &str) -> Round {
    Round::InputRequired(input_required([(key_of(question), &*question.method, &*question.params)], state))
}

impl Rounds {
    /// Runs a request up to its outcome or its next question.
    pub async fn advance(&self, mut running: Running) -> Round {
        loop {
            let question = tokio::select! {
                biased;
                outcome = &mut running.outcome => return Round::Last(outcome),
                Some(question) = running.questions.recv() => question,
            };
            // If there is no room to park the request, the question is dropped, which tells the server so.
            if let Some(state) = random_token().ok().filter(|_| self.make_room()) {
                let round = ask(&question, &state);
                self.park(state, running, question);
                return round;
            }
        }
    }

    /// Returns whether another request can be parked. Those whose questions have been given up make way.
    fn make_room(&self) -> bool {
        let mut parked = self.0.lock();
        if parked.len() >= MAX_PARKED {
            parked.retain(|_, parked| !parked.question.answer.is_closed());
        }
        if parked.len() >= MAX_PARKED {
            tracing::warn!("a server's request is refused, as {MAX_PARKED} requests wait for their clients' input");
        }
        parked.len() < MAX_PARKED
    }

    fn park(&self, state: String, mut running: Running, question: Question) {
        // On a task of its own, the request still times out while nobody waits for it.
        let task = AbortOnDropHandle::new(tokio::spawn(running.outcome));
        running.outcome =
            task.map(|ended| ended.unwrap_or_else(|error| Err(RequestError::Failed(error.to_string())))).boxed();
        *running.backchannel.request.lock() = None;
        let (parked, key) = (Arc::downgrade(&self.0), state.clone());
        let view = Arc::clone(&running.backchannel.client.view);
        let expiry = tokio::spawn(async move {
            view.until_revoked(tokio::time::sleep(INPUT_TIMEOUT)).await;
            if let Some(parked) = parked.upgrade() {
                parked.lock().remove(&key);
            }
        });
        self.0.lock().insert(state, Parked { running, question, _expiry: AbortOnDropHandle::new(expiry) });
    }

    /// Takes the client's next request, whose `params` have this state. Without a usable answer, the earlier request
    /// stays parked.
    pub async fn resume(
        &self,
        state: &str,
        view: &Arc<View>,
        subject: &str,
        params: &str,
        request: OpenRequest,
    ) -> Result<Round, RpcError> {
        let (parked, answer) = match self.0.lock().entry(state.into()) {
            Entry::Occupied(parked) if parked.get().running.is_continued_by(view, subject) => {
                let question = &parked.get().question;
                let Some(answer) = json::get(params, &["inputResponses", key_of(question)]) else {
                    return Ok(ask(question, state));
                };
                let lacks_action = question.method == method::ELICIT && json::get(answer, &["action"]).is_none();
                if lacks_action || !answer.starts_with('{') {
                    return Err(RpcError::invalid_params(format!(
                        "the input response is no result of {}",
                        question.method
                    )));
                }
                (parked.remove(), answer)
            }
            _ => return Err(RpcError::invalid_params("requestState is unknown, used, expired or of another request")),
        };
        *parked.running.backchannel.request.lock() = Some(request);
        let _ = parked.question.answer.send(answer.into());
        Ok(self.advance(parked.running).await)
    }
}
