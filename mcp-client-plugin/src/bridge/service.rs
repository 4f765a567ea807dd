//! Takes a row's requests other than tool calls, and publishes what its server offers besides tools.

use std::sync::Arc;

use cordis_sharing::REFETCH_METHOD;
use futures_util::future::join_all;
use host_abi::{Block, Definition, ImageStore, Output, Row, Service};
use mcp_wire::protocol::{self, kind, method};
use mcp_wire::{Message, Object, Revision, RpcError, json, translate};
use parking_lot::Mutex;

use super::change::Change;
use super::listing::Listing;
use super::server::Server;
use crate::config::Role;
use crate::entries::KINDS;
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::session::{Request, Session};
use crate::stored::{KnownList, Mode};

/// The first two would get past the row's filters, and the others belong to the connection.
const RESERVED_METHODS: [&str; 7] = [
    method::CALL_TOOL,
    method::LIST_TOOLS,
    method::INITIALIZE,
    method::INITIALIZED,
    method::DISCOVER,
    method::LISTEN,
    method::CANCELLED,
];
/// Notifications that mean nothing to a server which is started after them.
const PASSING_NOTIFICATIONS: [&str; 3] = [method::ROOTS_CHANGED, method::PROGRESS, method::TASK_STATUS];

fn is_reserved(method: &str) -> bool {
    let folded = protocol::folded(method);
    RESERVED_METHODS.iter().any(|reserved| reserved.eq_ignore_ascii_case(&folded))
}

/// The result of a request.
pub enum Answer {
    Server(Message),
    /// Our own, in place of a server that does not run, or whose revision lacks the method.
    Own(String),
}

impl Answer {
    fn empty() -> Self {
        Self::Own("{}".into())
    }
}

impl Output for Answer {
    fn value(&self) -> &str {
        match self {
            Self::Server(message) => message.body(),
            Self::Own(json) => json,
        }
    }

    fn project(&self, _: Option<&ImageStore>) -> Vec<Block> {
        vec![Block::text(self.value())]
    }
}

/// What the published handshake says, as far as it is needed to answer in the server's place.
#[derive(Clone, Copy)]
struct Declared {
    revision: Revision,
    has_logging: bool,
}

#[derive(Clone)]
pub struct ServerService {
    row: Row,
    server: Arc<Server>,
    listings: [Arc<Listing>; 3],
    declared: Arc<Mutex<Declared>>,
}

impl Service for ServerService {
    type Output = Answer;

    async fn request(&self, request: host_abi::Request) -> Result<Answer, host_abi::Failure> {
        let Server { settings, runtime, burst, activity, .. } = &*self.server;
        if is_reserved(&request.method) {
            let refusal = format!("{}: {} cannot be passed on", settings.server_name, excerpt(&request.method));
            return Err(host_abi::Failure::Refused(refusal));
        }
        if matches!(settings.role, Role::Background) && &*request.method == REFETCH_METHOD {
            self.established().inspect(|session| session.inbox.tools_changed.send_replace(()));
            return Ok(Answer::empty());
        }
        let listing = self.listings.iter().find(|listing| listing.kind.list.method == &*request.method);
        if let Some(listing) = listing {
            listing.note_use();
        }
        let is_routine = listing.is_some() || [method::SET_LOG_LEVEL, method::PING].contains(&&*request.method);
        let _open = if is_routine { activity.begin_routine() } else { activity.begin_use() };
        if let Some(outcome) = self.answer_without_server(&request, listing) {
            return outcome.map_err(|error| self.server.failure_for_host(&Failure::Rpc(error), true));
        }
        if !activity.is_awake() && (!is_routine || self.established().is_none()) {
            // The start has a time limit of its own.
            activity.wake().await;
        }
        let mut is_sent = false;
        let send = self.send(&request, &mut is_sent);
        // The server answers that method only when the task has ended, however long it takes.
        let outcome = if &*request.method == method::TASK_RESULT {
            send.await
        } else {
            let outcome = runtime.timeout(settings.role.wait_for(settings.call_timeout), send).await;
            outcome.unwrap_or_else(|_| Err(self.server.time_out(is_sent)))
        };
        let result_bytes = outcome.as_ref().map_or(0, |answer| answer.value().len());
        burst.note(result_bytes.max(request.params.len()), runtime);
        outcome
            .map_err(|failure| self.server.failure_for_host(&failure, is_sent))
            .inspect_err(|failure| self.remember_despite(failure, &request))
    }

    async fn notify(&self, method: &str, params: &str) {
        if is_reserved(method) {
            return;
        }
        let activity = &self.server.activity;
        let is_passing = PASSING_NOTIFICATIONS.contains(&method);
        let _open = if is_passing { activity.begin_routine() } else { activity.begin_use() };
        if !is_passing {
            activity.wake().await;
        }
        if let Some(session) = self.established() {
            session.notify(method, params).await;
        }
    }

    async fn refresh(&self, kind: &str) {
        if kind == host_abi::TOOL_KIND {
            let _open = self.server.activity.begin_use();
            self.server.activity.wake().await;
            return self.server.freshness.ensure(&self.server.runtime).await;
        }
        let Some(listing) = self.listings.iter().find(|listing| listing.kind.name == kind) else { return };
        listing.note_use();
        let activity = &self.server.activity;
        let _open = activity.begin_routine();
        // Such a list is fetched as soon as the server runs, and announced if it differs.
        if listing.is_stored() || (listing.is_known() && !activity.is_awake()) {
            return;
        }
        activity.wake().await;
        if let Some(session) = self.established() {
            listing.refresh(&session).await;
        }
    }
}

impl ServerService {
    pub fn new(row: &Row, server: &Arc<Server>) -> Self {
        let listings = KINDS.each_ref().map(|kind| Listing::new(kind, row, server.mode != Mode::Ignore));
        let declared = Arc::new(Mutex::new(Declared { revision: Revision::LATEST_LEGACY, has_logging: false }));
        Self { row: row.clone(), server: Arc::clone(server), listings, declared }
    }

    /// Publishes the outcome of a handshake, and tells the clients of earlier sessions that their lists may be stale.
    pub fn announce(&self, session: &Session) {
        let negotiated = session.negotiated();
        // After a sleep, a known list is fetched again, and announced only if it differs.
        let is_waking = !self.server.activity.is_awake();
        let may_be_stale = |listing: &&Arc<Listing>| listing.is_in_use() && !(is_waking && listing.is_known());
        let mut announcements: Vec<_> =
            self.listings.iter().filter(may_be_stale).map(|listing| listing.kind.announcement).collect();
        announcements.dedup();

        self.publish_handshake(negotiated.version.map_or("", |version| version.as_str()), &negotiated.handshake);
        for announcement in announcements {
            self.row.notify(announcement, "{}");
        }
    }

    pub fn publish_handshake(&self, protocol_version: &str, handshake: &str) {
        let settings = &self.server.settings;
        *self.declared.lock() = Declared {
            revision: Revision::parse(protocol_version).unwrap_or(Revision::LATEST_LEGACY),
            has_logging: protocol::declares(handshake, &["capabilities", "logging"]),
        };
        let mut fields = Object::new()
            .with_text("protocolVersion", protocol_version)
            .with("handshake", handshake)
            .with("maxInstructionBytes", settings.max_instruction_bytes.to_string());
        if let Some(length) = settings.on_demand_summary_length {
            fields.set("onDemandSummaryLength", length.to_string());
        }
        self.row.offer(self.clone());
        let entry = Definition { name: settings.server_name.clone(), fields: fields.to_json() };
        self.row.publish_entries(kind::SERVER, vec![entry]);
    }

    pub fn restore_lists(&self, lists: [Option<KnownList>; 3]) {
        for (listing, list) in self.listings.iter().zip(lists) {
            if let Some(list) = list {
                listing.restore(list);
            }
        }
    }

    /// Brings the lists up to date with which clients are answered while the server does not run.
    pub async fn prefetch_lists(&self, session: &Arc<Session>) {
        join_all(self.listings.iter().map(|listing| listing.prefetch(session))).await;
    }

    /// The lists that the server has given in this session.
    pub fn lists_from(&self, session: &Session) -> [Option<KnownList>; 3] {
        self.listings.each_ref().map(|listing| listing.known_from(session))
    }

    /// Answers the requests for which no server is started.
    fn answer_without_server(
        &self,
        request: &host_abi::Request,
        listing: Option<&Arc<Listing>>,
    ) -> Option<Result<Answer, RpcError>> {
        // This is held until a log level has been noted, so that a session which is established later sees that level.
        let established = self.server.established.lock();
        if established.is_some() {
            return None;
        }
        let Declared { revision, has_logging } = *self.declared.lock();
        if let Some(listing) = listing {
            // Only the server knows what a cursor of its own means.
            let is_first_page = json::get(&request.params, &["cursor"]).is_none_or(|cursor| cursor == "null");
            let KnownList::Items(items) = listing.known().filter(|_| is_first_page)? else {
                return Some(Err(RpcError::method_not_found()));
            };
            let page = Object::new().with(listing.kind.list.key, json::list(items.iter().map(|item| &item.fields)));
            let page =
                translate::result(&request.method, &page.to_json(), Revision::LATEST_LEGACY, revision).into_owned();
            return Some(Ok(Answer::Own(page)));
        }
        if self.server.activity.is_awake() {
            return None;
        }
        match &*request.method {
            method::PING => Some(Ok(Answer::empty())),
            method::SET_LOG_LEVEL if !has_logging && !revision.is_modern() => Some(Err(RpcError::method_not_found())),
            method::SET_LOG_LEVEL => {
                let change = Change::asked_by(&request.method, &request.params)?;
                Some(change.map(|change| change.remember(&self.server.setup)).map(|()| Answer::empty()))
            }
            _ => None,
        }
    }

    fn established(&self) -> Option<Arc<Session>> {
        self.server.established.lock().clone()
    }

    async fn send(&self, request: &host_abi::Request, is_sent: &mut bool) -> Result<Answer, Failure> {
        let session = match self.established() {
            Some(session) => session,
            None => self.server.session().await?,
        };
        *is_sent = true;
        match self.send_on(&session, request).await {
            // The server has not run the request, so it may be sent again.
            Err(Failure::SessionRefused(_)) if self.server.reconnects_on_demand() => {
                *is_sent = false;
                let session = self.server.next_session(Some(&session)).await?;
                *is_sent = true;
                self.send_on(&session, request).await
            }
            outcome => outcome,
        }
    }

    async fn send_on(&self, session: &Session, request: &host_abi::Request) -> Result<Answer, Failure> {
        let host_abi::Request { method, params, caller, .. } = request;
        let change = Change::asked_by(method, params);
        if session.negotiated().is_modern()
            && let Some(change) = change
        {
            change.map_err(Failure::Rpc)?.make(session, &self.server.setup).await?;
            return Ok(Answer::empty());
        }
        let request = Request { method, forwarded: params, caller: Some(caller), ..Request::default() };
        let reply = session.forward(&request).await;
        self.server.health.note_call(reply.as_ref().err());
        self.server.note_tasks(method, params, &reply);
        let message = reply?.message;
        if let Some(Ok(change)) = change {
            change.remember(&self.server.setup);
        }
        Ok(Answer::Server(message))
    }

    /// A client gets no second chance to end a subscription, or to set a log level for all rows. So the next session
    /// heeds these even if the server was away.
    fn remember_despite(&self, failure: &host_abi::Failure, request: &host_abi::Request) {
        let is_refused_by_server = matches!(failure, host_abi::Failure::Reported { .. });
        match Change::asked_by(&request.method, &request.params) {
            Some(Ok(change @ Change::Unsubscribe(_))) => change.remember(&self.server.setup),
            Some(Ok(change @ Change::LogLevel(_))) if !is_refused_by_server => change.remember(&self.server.setup),
            _ => {}
        }
    }
}
