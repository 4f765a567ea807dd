//! What the gateway keeps for one client: a stream, a legacy HTTP session, or a single request without a session.

use std::collections::HashMap;
use std::sync::Arc;

use cordis_host::{Audience, Failure, ReportedError};
use mcp_wire::protocol::{meta, method};
use mcp_wire::{Message, Object, Revision, encode, json};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, oneshot};

use crate::channel::Channel;
use crate::profile::Profile;
use crate::subscriber::Subscriber;
use crate::view::View;

/// How a client stands to the gateway.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// The servers run for it alone, and see it as their client.
    Only,
    /// One of several, known from one request to the next.
    Connected,
    /// One of several, known for a single request. No answer of its can reach us.
    Transient,
}

pub struct Client {
    pub view: Arc<View>,
    pub standing: Standing,
    pub audience: Audience,
    /// Whether the text of a form must say which server asks.
    pub needs_forms_named: bool,
    /// Set once a legacy client may be sent requests.
    pub is_initialized: SetOnce<()>,
    /// Set once nothing more will come from it.
    pub has_left: SetOnce<()>,
    /// The revision of its legacy requests, until it has made a handshake.
    assumed_revision: Revision,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    profile: Option<Arc<Profile>>,
    subscriber: Option<Arc<Subscriber>>,
    /// Its stream, or its session's GET stream.
    own_channel: Option<Arc<dyn Channel>>,
    last_request_id: u64,
    /// Our requests that it has not answered yet.
    unanswered: HashMap<u64, Asker>,
}

struct Asker {
    row: String,
    /// As JSON.
    progress_token: Option<String>,
    response: oneshot::Sender<Message>,
}

impl Client {
    pub fn new(view: Arc<View>, standing: Standing, assumed_revision: Revision) -> Self {
        Self {
            needs_forms_named: view.is_merged(),
            view,
            standing,
            audience: Audience::unique(),
            is_initialized: SetOnce::new(),
            has_left: SetOnce::new(),
            assumed_revision,
            state: Mutex::default(),
        }
    }

    /// Whether it has one server to itself.
    pub fn is_direct(&self) -> bool {
        self.standing == Standing::Only && !self.view.is_merged()
    }

    /// What it said in its handshake.
    pub fn profile(&self) -> Arc<Profile> {
        let mut state = self.state.lock();
        Arc::clone(state.profile.get_or_insert_with(|| Arc::new(Profile::unknown(self.assumed_revision))))
    }

    pub fn set_profile(&self, profile: Arc<Profile>) {
        self.state.lock().profile = Some(profile);
    }

    /// The way to it outside its requests.
    pub fn own_channel(&self) -> Option<Arc<dyn Channel>> {
        self.state.lock().own_channel.clone()
    }

    pub fn set_own_channel(&self, channel: Arc<dyn Channel>) {
        self.state.lock().own_channel = Some(channel);
    }

    /// The row whose open request has this progress token, if exactly one has.
    pub fn row_with_progress_token(&self, token: &str) -> Option<String> {
        let state = self.state.lock();
        let mut rows = state.unanswered.values().filter(|open| open.progress_token.as_deref() == Some(token));
        let only = rows.next()?;
        rows.next().is_none().then(|| only.row.clone())
    }

    /// What it wants to hear as a legacy client.
    pub fn subscriber(&self) -> Arc<Subscriber> {
        let mut state = self.state.lock();
        Arc::clone(state.subscriber.get_or_insert_with(|| {
            let lists = vec![method::TOOLS_CHANGED, method::PROMPTS_CHANGED, method::RESOURCES_CHANGED];
            let subscriber = Arc::new(Subscriber::new(None, lists, self.is_direct()));
            self.view.add_subscriber(&subscriber);
            subscriber
        }))
    }

    /// Sends the client a request of the legacy era. If the future is dropped, the client is told so.
    pub async fn ask(&self, channel: &dyn Channel, row: &str, method: &str, params: &str) -> Result<String, Failure> {
        let gone = || Failure::Other("the client has gone".into());
        let (sender, response) = oneshot::channel();
        let id = {
            let mut state = self.state.lock();
            if self.has_left.initialized() {
                return Err(gone());
            }
            state.last_request_id += 1;
            let id = state.last_request_id;
            let progress_token = json::get(params, &["_meta", meta::PROGRESS_TOKEN]).map(Into::into);
            state.unanswered.insert(id, Asker { row: row.into(), progress_token, response: sender });
            id
        };
        let _open = Unanswered { client: self, channel, id };
        // The SDKs send this request without params, and the plugin reports absent params as empty ones.
        let is_bare = method == method::LIST_ROOTS && params == "{}";
        let pieces = if is_bare { &[][..] } else { &[params] };
        if !channel.deliver(|out| encode::request(out, id, method, pieces)).await {
            return Err(gone());
        }
        let response = response.await.map_err(|_| gone())?;
        let Some(error) = response.error() else { return Ok(response.body().into()) };
        let data = error.data_json().map(Into::into);
        Err(Failure::Reported {
            summary: error.to_string(),
            error: ReportedError { code: error.code, message: error.message, data },
        })
    }

    /// Takes its response to one of our requests.
    pub fn take_response(&self, response: Message) {
        let asker = response.numeric_id().and_then(|id| self.state.lock().unanswered.remove(&id));
        if let Some(asker) = asker {
            let _ = asker.response.send(response);
        }
    }

    /// Fails our open requests to it, and ends its subscriptions.
    pub fn leave(&self) {
        let mut state = self.state.lock();
        let _ = self.has_left.set(());
        state.unanswered.clear();
        state.subscriber = None;
    }
}

/// Tells the client to take a request off its screen, if that is dropped before its answer has come.
struct Unanswered<'a> {
    client: &'a Client,
    channel: &'a dyn Channel,
    id: u64,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if self.client.state.lock().unanswered.remove(&self.id).is_some() {
            let params = Object::new().with("requestId", self.id.to_string());
            self.channel.offer(&|out| encode::notification(out, method::CANCELLED, &params.pieces()));
        }
    }
}
