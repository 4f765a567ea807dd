//! Carries what a server says during a request to the client that made the request, and to no other.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use cordis_host::{Audience, Failure, Peer, Progress};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_wire::protocol::{self, meta, method};
use mcp_wire::{LogLevel, Object, Revision, encode, json, translate};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::channel::Channel;
use crate::client::{Client, Standing};
use crate::profile::Profile;
use crate::servers::Servers;
use crate::task_ids;

pub struct Backchannel {
    /// Weak, because the host keeps the backchannel of its only client.
    pub servers: Weak<Servers>,
    pub client: Arc<Client>,
    pub profile: Arc<Profile>,
    /// `None` for the way to the only client outside its requests.
    pub request: Mutex<Option<OpenRequest>>,
    /// Takes the requests for a modern client, which cannot be sent any.
    pub questions: Option<mpsc::Sender<Question>>,
}

/// The client's request that waits for the server.
#[derive(Clone)]
pub struct OpenRequest {
    pub channel: Arc<dyn Channel>,
    /// As JSON.
    pub progress_token: Option<String>,
    /// The level in a modern request.
    pub log_level: Option<LogLevel>,
}

/// A server's request, ready for a modern client.
pub struct Question {
    pub method: String,
    pub params: String,
    pub answer: oneshot::Sender<String>,
}

fn refused(why: impl ToString) -> Failure {
    Failure::Refused(why.to_string())
}

/// The params of a form, with its server's name before its text.
pub fn name_form(row: &str, params: &str) -> String {
    let form = Object::parse(params);
    let message = format!("[{row}] {}", form.text("message").unwrap_or_default());
    form.with_text("message", &message).to_json()
}

impl Backchannel {
    async fn relay(&self, row: &str, method: &str, params: &str) -> Result<String, Failure> {
        if method == method::LIST_ROOTS && !self.profile.declares(&["roots"]) {
            return Ok(r#"{"roots":[]}"#.into());
        }
        let servers = self.servers.upgrade().ok_or_else(|| refused("the gateway has ended"))?;
        // A server asks for its roots before its lists can show whether the view keeps it.
        let is_outside_requests = self.questions.is_none() && self.request.lock().is_none();
        if is_outside_requests && method != method::LIST_ROOTS && !self.client.view.await_row(&servers.host, row).await
        {
            return Err(refused("the client's view leaves this server out"));
        }
        let (server_revision, is_named) =
            (servers.revision_of(row), self.client.needs_forms_named && servers.are_several());
        drop(servers);
        let translated = translate::server_request(method, params, self.profile.revision, self.profile.capabilities());
        let mut params = self.with_shown_task(row, translated.map_err(refused)?);
        if method == method::ELICIT && is_named {
            params = name_form(row, &params).into();
        }
        let mut answer = if self.profile.is_modern() {
            self.ask_in_next_round(method, params.into()).await?
        } else {
            self.ask_now(row, method, &params).await?
        };
        if self.client.view.is_merged() {
            answer = task_ids::unqualify(&answer, task_ids::RELATED, row).unwrap_or(answer);
        }
        Ok(translate::client_response(method, &answer, server_revision).into())
    }

    async fn ask_now(&self, row: &str, method: &str, params: &str) -> Result<String, Failure> {
        if self.client.standing == Standing::Transient {
            return Err(refused("the client has no session, so its answer could not reach us"));
        }
        let request = self.request.lock().clone();
        if request.is_none() {
            self.client.is_initialized.wait().await;
        }
        let channel =
            self.channel_for(request.as_ref()).ok_or_else(|| Failure::Other("the client has no open stream".into()))?;
        self.client.ask(&*channel, row, method, params).await
    }

    /// The request's channel while that lasts, and then the client's own: a task outlasts the response that created it.
    fn channel_for(&self, request: Option<&OpenRequest>) -> Option<Arc<dyn Channel>> {
        let of_request = request.map(|request| &request.channel).filter(|channel| !channel.has_ended());
        of_request.cloned().or_else(|| self.client.own_channel())
    }

    async fn ask_in_next_round(&self, method: &str, params: String) -> Result<String, Failure> {
        let cannot_ask = || refused(format!("the client's revision has no way to ask it for {method} now"));
        let is_input = [method::ELICIT, method::SAMPLE, method::LIST_ROOTS].contains(&method);
        let questions = self.questions.as_ref().filter(|_| is_input).ok_or_else(cannot_ask)?;
        let (answer, answered) = oneshot::channel();
        questions.send(Question { method: method.into(), params, answer }).await.map_err(|_| cannot_ask())?;
        answered.await.map_err(|_| Failure::Other("the client has not answered".into()))
    }

    /// The params, with the task that they belong to under the id that the client knows.
    fn with_shown_task<'a>(&self, row: &str, params: Cow<'a, str>) -> Cow<'a, str> {
        let related = task_ids::at(&params, task_ids::RELATED).filter(|_| self.client.view.is_merged());
        if !related.is_some_and(|id| self.client.subscriber().has_task(row, &id)) {
            return params;
        }
        task_ids::qualify(&params, task_ids::RELATED, row).map_or(params, Into::into)
    }

    fn wants_log(&self, params: &str, request: Option<&OpenRequest>) -> bool {
        let level = json::get(params, &["level"]).and_then(json::unquote).and_then(|level| LogLevel::parse(&level));
        if self.profile.is_modern() {
            return request.and_then(|request| request.log_level).is_some_and(|wanted| level >= Some(wanted));
        }
        // A server that has one client has been given that client's level, and what it makes of it is its own affair.
        self.client.is_direct() || level >= *self.client.subscriber().log_level.lock()
    }

    fn passes_on(&self, method: &str, params: &str, request: Option<&OpenRequest>) -> bool {
        match method {
            _ if !protocol::exists_in(method, self.profile.revision) => false,
            method::LOG => self.wants_log(params, request),
            method::PROGRESS | method::ELICITATION_COMPLETE => true,
            // A method that we do not know means something only to a client that knows which server it talks to.
            _ => !self.client.view.is_merged(),
        }
    }
}

impl Peer for Backchannel {
    fn audience(&self) -> Audience {
        self.client.audience
    }

    fn wants_progress(&self) -> bool {
        self.request.lock().as_ref().is_some_and(|request| request.progress_token.is_some())
    }

    fn progress(&self, progress: Progress) {
        self.notify("", method::PROGRESS, &json!(progress).to_string());
    }

    fn ask(self: Arc<Self>, row: String, question: Value) -> BoxFuture<'static, Option<Value>> {
        async move { serde_json::from_str(&self.relay(&row, method::ELICIT, &question.to_string()).await.ok()?).ok() }
            .boxed()
    }

    fn notify(&self, row: &str, method: &str, params: &str) {
        let request = self.request.lock().clone();
        if !self.passes_on(method, params, request.as_ref()) {
            return;
        }
        let is_kept = || self.servers.upgrade().is_some_and(|servers| self.client.view.keeps_row(&servers.host, row));
        if request.is_none() && self.client.view.guard.narrows() && !is_kept() {
            return;
        }
        let mut params = self.with_shown_task(row, params.into());
        if method == method::PROGRESS {
            let Some(token) = request.as_ref().and_then(|request| request.progress_token.as_deref()) else { return };
            params = json::set(&params, &[meta::PROGRESS_TOKEN], token).into();
        }
        // Outside any request, a notification waits its turn behind the handshake and the other notifications.
        let channel = request.as_ref().and_then(|request| self.channel_for(Some(request)));
        let was_sent =
            channel.is_some_and(|channel| channel.offer(&|out| encode::notification(out, method, &[&params])));
        // A legacy client can hear later, or on its session's stream, what the request's channel did not take.
        let can_wait = self.profile.revision < Revision::MODERN && self.client.standing != Standing::Transient;
        if !was_sent && can_wait && method != method::PROGRESS {
            self.client.subscriber().tell(method, &params);
        }
    }

    fn request(
        self: Arc<Self>,
        row: String,
        method: String,
        params: String,
    ) -> BoxFuture<'static, Result<String, Failure>> {
        async move { self.relay(&row, &method, &params).await }.boxed()
    }
}
