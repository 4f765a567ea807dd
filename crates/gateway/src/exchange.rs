//! One request of a client's, with all that its handler needs.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use cordis_host::{Listener, Output};
use mcp_wire::{Message, Revision, RpcError, encode, json, translate};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::backchannel::{Backchannel, OpenRequest, Question};
use crate::budget::{Reservation, SLOW_TO_PROCESS};
use crate::channel::Channel;
use crate::client::Client;
use crate::profile::{Metadata, Profile};
use crate::servers::Server;
use crate::state::State;
use crate::view::View;

pub struct Exchange<'a> {
    pub state: &'a Arc<State>,
    pub client: &'a Arc<Client>,
    /// Takes what precedes the response.
    pub channel: &'a Arc<dyn Channel>,
    pub request: &'a Message,
    pub method: Cow<'a, str>,
    pub metadata: Metadata<'a>,
    pub profile: Arc<Profile>,
    /// Taken along by a request that outlasts its exchange.
    pub reservation: Mutex<Option<Reservation>>,
    /// Stands in for the client, if the request comes from the program itself.
    pub local_listener: Option<Listener>,
}

/// A result as JSON.
pub enum Reply {
    /// A server's, untouched.
    Relayed(Output),
    Written(String),
    /// One that is written once for many requests.
    Shared(Arc<String>),
}

pub type Outcome = Result<Reply, RpcError>;

impl Deref for Reply {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Relayed(output) => output.json(),
            Self::Written(json) => json,
            Self::Shared(json) => json,
        }
    }
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl Reply {
    pub fn into_string(self) -> String {
        if let Self::Written(json) = self { json } else { self.to_string() }
    }

    /// Applies an edit that gives `None` when it has nothing to change.
    pub fn edit(self, edit: impl FnOnce(&str) -> Option<String>) -> Self {
        edit(&self).map_or(self, Self::Written)
    }

    /// Applies an edit that gives its input back when it has nothing to change.
    pub fn map(self, edit: impl FnOnce(&str) -> Cow<'_, str>) -> Self {
        self.edit(|json| if let Cow::Owned(edited) = edit(json) { Some(edited) } else { None })
    }
}

/// Appends the response to the request with this id, which is JSON.
pub fn encode_response(out: &mut Vec<u8>, id: &str, outcome: &Outcome) {
    match outcome {
        Ok(reply) => encode::result(out, id, &[reply]),
        Err(error) => encode::error(out, id, error),
    }
}

/// Whether copying the outcome would hold up other clients.
pub fn is_slow_to_write(outcome: &Outcome) -> bool {
    outcome.as_ref().is_ok_and(|reply| reply.len() >= SLOW_TO_PROCESS)
}

/// The result of a tool that only says this.
pub fn text_result(text: &str, is_error: bool) -> String {
    serde_json::json!({"content": [{"type": "text", "text": text}], "isError": is_error}).to_string()
}

/// The error for a result that could not be kept until its client reads it.
pub fn result_lost(cause: &std::io::Error) -> RpcError {
    RpcError::new(RpcError::INTERNAL, format!("the request has run, but the gateway cannot keep its result: {cause}"))
}

impl<'a> Exchange<'a> {
    /// Fails for a modern request whose metadata is not sound.
    pub fn new(
        state: &'a Arc<State>,
        client: &'a Arc<Client>,
        channel: &'a Arc<dyn Channel>,
        request: &'a Message,
        reservation: Option<Reservation>,
    ) -> Result<Self, RpcError> {
        let metadata = Metadata::of(request);
        let profile = if metadata.is_modern() { Arc::new(metadata.profile()?) } else { client.profile() };
        let (method, reservation) = (request.method(), Mutex::new(reservation));
        Ok(Self { state, client, channel, request, method, metadata, profile, reservation, local_listener: None })
    }

    /// Does work on this many bytes of JSON: at once, or if they are many on another thread, with a copy of the exchange.
    pub async fn process<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(&Exchange<'_>) -> T + Send + 'static,
    ) -> T {
        if bytes < SLOW_TO_PROCESS {
            return work(self);
        }
        let (state, client, channel) = (Arc::clone(self.state), Arc::clone(self.client), Arc::clone(self.channel));
        let (request, profile) = (self.request.text().into(), Arc::clone(&self.profile));
        let with_copy = move || {
            let request = Message::parse(request).expect("it has been parsed before");
            work(&Exchange {
                state: &state,
                client: &client,
                channel: &channel,
                request: &request,
                method: request.method(),
                metadata: Metadata::of(&request),
                profile,
                reservation: Mutex::new(None),
                local_listener: None,
            })
        };
        Box::pin(self.state.budget.on_thread(with_copy)).await
    }

    pub fn view(&self) -> &'a View {
        &self.client.view
    }

    pub fn params(&self) -> &'a str {
        self.request.body()
    }

    /// The parameter at `path`, which must be text.
    pub fn text_param(&self, path: &[&str]) -> Result<Cow<'a, str>, RpcError> {
        let text = json::get(self.params(), path).and_then(json::unquote);
        text.ok_or_else(|| RpcError::invalid_params(format!("`{}` must be a string", path.join("."))))
    }

    /// Our lists have one page, so that no client can put together halves of two.
    pub fn refuse_cursor(&self) -> Result<(), RpcError> {
        match json::get(self.params(), &["cursor"]) {
            None | Some("\"\"") => Ok(()),
            Some(_) => Err(RpcError::invalid_params("this server hands out no cursors")),
        }
    }

    pub fn open_request(&self) -> OpenRequest {
        OpenRequest {
            channel: Arc::clone(self.channel),
            progress_token: self.metadata.progress_token.map(Into::into),
            log_level: self.metadata.log_level(),
        }
    }

    /// The way back to this request. `questions` takes a server's requests for a modern client.
    pub fn backchannel(&self, questions: Option<mpsc::Sender<Question>>) -> Arc<Backchannel> {
        Arc::new(Backchannel {
            servers: Arc::downgrade(&self.state.servers),
            client: Arc::clone(self.client),
            profile: Arc::clone(&self.profile),
            request: Mutex::new(Some(self.open_request())),
            questions,
        })
    }

    pub fn listener(&self) -> Listener {
        self.local_listener.clone().unwrap_or_else(|| Listener::of(self.backchannel(None)))
    }

    /// A result that the gateway has made, in the client's revision.
    pub fn own_result(&self, json: impl Into<String>) -> Reply {
        let to = self.profile.revision;
        let reply =
            Reply::Written(json.into()).map(|json| translate::result(&self.method, json, Revision::LATEST_LEGACY, to));
        self.sign(reply, None)
    }

    /// A modern result names the server that its client talks to. `row` saves looking up the row of a one-server view.
    pub fn sign(&self, reply: Reply, row: Option<&str>) -> Reply {
        if !self.profile.is_modern() {
            return reply;
        }
        let server = match row {
            Some(row) => self.state.servers.get(row),
            None => self.view().row(&self.state.host).and_then(|row| self.state.servers.get(&row)),
        };
        reply.map(|json| translate::sign(json, self.signature(server.as_deref())))
    }

    /// The `serverInfo` of whom the client talks to, when this server has answered.
    pub fn signature<'s>(&'s self, server: Option<&'s Server>) -> &'s str {
        let of_server = server.filter(|_| !self.view().is_merged()).and_then(|server| server.info.as_deref());
        of_server.unwrap_or(&self.state.info)
    }
}
