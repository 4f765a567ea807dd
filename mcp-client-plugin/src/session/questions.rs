//! What a server asks of us: by requests of its own in the legacy era, and in results in the modern one.

use std::future::pending;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::poll_fn;
use host_abi::Caller;
use mcp_wire::protocol::method;
use mcp_wire::{Message, Object, RpcError, encode, json};
use tokio::sync::mpsc;

use super::answers::{Answerer, CANCELLED_FORM, Roots, unanswered};
use super::connection::Session;
use super::one_way::ONE_WAY_TIMEOUT;
use crate::config::{Role, Scope};
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::inbox::{Question, Recipient};

const MAX_OPEN_QUESTIONS: usize = 64;
/// A question that has outlived its calls is given up once this many later ones have done so too. Nobody may ever answer
/// these, so they must not take all places.
const MAX_OUTLIVING_QUESTIONS: u64 = 32;

/// Answers the server's requests until the session is closed.
pub async fn answer_all(session: Arc<Session>, mut asked: mpsc::Receiver<Question>) {
    poll_fn(|context| asked.poll_recv(context))
        .for_each_concurrent(MAX_OPEN_QUESTIONS, |question| session.respond_to(question))
        .await;
}

impl Session {
    async fn respond_to(&self, Question { request, recipient, withdrawn }: Question) {
        let is_for_roots = request.method() == method::LIST_ROOTS;
        if is_for_roots {
            let _ = self.first_roots.asked.set(());
        }
        let outcome = tokio::select! {
            biased;
            // The server expects no answer any more. Dropping the future takes the request away from the caller.
            _ = withdrawn => return,
            outcome = self.outcome_of(&request, recipient) => outcome,
        };
        let id = request.id().unwrap_or("null");
        let encode = |out: &mut Vec<u8>| match &outcome {
            Ok(result) => encode::result(out, id, &[result]),
            Err(error) => encode::error(out, id, error),
        };
        let _ = self.link.ready().await;
        let negotiated = self.latest_negotiated();
        let _ = self.runtime.timeout(ONE_WAY_TIMEOUT, self.send_one_way(&negotiated, "", &encode)).await;
        if is_for_roots {
            let _ = self.first_roots.answered.set(());
        }
    }

    async fn outcome_of(&self, request: &Message, recipient: Option<Recipient>) -> Result<String, RpcError> {
        let method = request.method();
        if method == method::PING {
            return Ok("{}".into());
        }
        let Some(mut recipient) = recipient else {
            let nobody = Caller::default();
            if self.answerer(&nobody).needs_no_caller(&method) {
                return self.answerer(&nobody).answer(&method, request.body()).await;
            }
            return unanswered(&method, "several clients share this connection, and it is unclear which one to ask");
        };
        let params = recipient.params_for_caller(request.body());
        let is_given_up = async {
            match &mut recipient.calls {
                Some(calls) => drop(calls.recv().await),
                None => pending().await,
            }
            if recipient.outlives_calls {
                self.await_displacement().await;
            }
        };
        let answerer = self.answerer(&recipient.caller);
        tokio::select! {
            biased;
            outcome = answerer.answer(&method, &params) => outcome,
            () = is_given_up => unanswered(&method, "the request that this belongs to has ended"),
        }
    }

    /// Counts a question that has outlived its calls, and waits until too many later ones have done so too.
    async fn await_displacement(&self) {
        self.outliving_questions.send_modify(|count| *count += 1);
        let mut counts = self.outliving_questions.subscribe();
        let own_number = *counts.borrow();
        let _ = counts.wait_for(|count| *count - own_number >= MAX_OUTLIVING_QUESTIONS).await;
    }

    fn answerer<'a>(&'a self, caller: &'a Caller) -> Answerer<'a> {
        let roots = match (&self.settings.role, self.settings.scope) {
            (Role::Background, Scope::User) => Roots::CallerOnly,
            (Role::Background, _) => Roots::Project(self.runtime.folder()),
            _ => Roots::CallerOrProject(self.runtime.folder()),
        };
        Answerer { caller, roots: self.settings.roots.then_some(roots) }
    }

    /// The `inputResponses` for those of a result's `inputRequests` whose keys are wanted. `None` if there are none.
    pub(super) async fn input_responses(
        &self,
        caller: Option<&Caller>,
        input_requests: Option<&str>,
        mut is_wanted: impl FnMut(&str) -> bool,
    ) -> Result<Option<String>, Failure> {
        let input_requests = input_requests.unwrap_or("{}");
        if !input_requests.starts_with('{') {
            return Err(Failure::Invalid("the server's inputRequests is not an object".into()));
        }
        let caller = caller.cloned().unwrap_or_default();
        let requests = Object::parse(input_requests);
        let mut responses = Object::new();
        for (key, request) in requests.iter() {
            if is_wanted(key) {
                responses.set(key, self.input_response(&caller, request).await?);
            }
        }
        Ok((!responses.is_empty()).then(|| responses.to_json()))
    }

    /// `inputResponses` has no place for an error, so one fails the call, unless `cancel` can stand for it.
    async fn input_response(&self, caller: &Caller, request: &str) -> Result<String, Failure> {
        let [named, params] = json::members(request, ["method", "params"]);
        let method = named.and_then(json::unquote).unwrap_or_default();
        let outcome = match &*method {
            method::ELICIT | method::SAMPLE | method::LIST_ROOTS => {
                self.answerer(caller).answer(&method, params.unwrap_or("{}")).await
            }
            _ => Err(RpcError::method_not_found()),
        };
        let obstacle = match outcome {
            Ok(response) => return Ok(response),
            Err(_) if method == method::ELICIT => return Ok(CANCELLED_FORM.into()),
            Err(_) if method == method::LIST_ROOTS && !self.settings.roots => {
                "a row offers only with `roots: true`".into()
            }
            Err(error) if error.code == RpcError::METHOD_NOT_FOUND => "this client does not offer".into(),
            Err(error) => format!("the client has not given: {}", Failure::Rpc(error)),
        };
        Err(Failure::Invalid(format!("the server needs {}, which {obstacle}", excerpt(named.unwrap_or("null")))))
    }
}
