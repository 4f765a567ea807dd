//! Takes a row's requests other than tool calls, and publishes what its server offers besides tools.

use std::sync::Arc;

use host_abi::{Block, Definition, ImageStore, Output, Row, Service};
use mcp_wire::protocol::{kind, method};
use mcp_wire::{Message, Object};

use super::change::Change;
use super::listing::Listing;
use super::server::Server;
use crate::entries::KINDS;
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::negotiated::NegotiatedSession;
use crate::session::{Request, Session};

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

/// Some servers ignore the case of a method, or white space around it.
fn is_reserved(method: &str) -> bool {
    let folded = method.trim().to_uppercase();
    RESERVED_METHODS.iter().any(|reserved| reserved.eq_ignore_ascii_case(&folded))
}

/// The result of a request.
pub enum Answer {
    Server(Message),
    /// Our own, in place of a server whose revision lacks the method.
    Empty,
}

impl Output for Answer {
    fn value(&self) -> &str {
        match self {
            Self::Server(message) => message.body(),
            Self::Empty => "{}",
        }
    }

    fn project(&self, _: Option<&ImageStore>) -> Vec<Block> {
        vec![Block::text(self.value())]
    }
}

#[derive(Clone)]
pub struct ServerService {
    row: Row,
    server: Arc<Server>,
    listings: [Arc<Listing>; 3],
}

impl Service for ServerService {
    type Output = Answer;

    async fn request(&self, request: host_abi::Request) -> Result<Answer, host_abi::Failure> {
        let Server { settings, runtime, burst, .. } = &*self.server;
        if is_reserved(&request.method) {
            let refusal = format!("{}: {} cannot be passed on", settings.server_name, excerpt(&request.method));
            return Err(host_abi::Failure::Refused(refusal));
        }
        if let Some(listing) = self.listings.iter().find(|listing| listing.kind.list.method == &*request.method) {
            listing.note_use();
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
        if let Some(session) = self.established().filter(|_| !is_reserved(method)) {
            session.notify(method, params).await;
        }
    }

    async fn refresh(&self, kind: &str) {
        let Some(listing) = self.listings.iter().find(|listing| listing.kind.name == kind) else { return };
        listing.note_use();
        if let Some(session) = self.established() {
            listing.refresh(&session).await;
        }
    }
}

impl ServerService {
    pub fn new(row: &Row, server: &Arc<Server>) -> Self {
        let listings = KINDS.each_ref().map(|kind| Listing::new(kind, row));
        Self { row: row.clone(), server: Arc::clone(server), listings }
    }

    /// Publishes the outcome of a handshake, and tells the clients of earlier sessions that their lists may be stale.
    pub fn announce(&self, negotiated: &NegotiatedSession) {
        let settings = &self.server.settings;
        let fields = Object::new()
            .with_text("protocolVersion", negotiated.version.map_or("", |version| version.as_str()))
            .with("handshake", negotiated.handshake.as_str())
            .with("maxInstructionBytes", settings.max_instruction_bytes.to_string());
        let in_use = self.listings.iter().filter(|listing| listing.is_in_use());
        let mut announcements: Vec<_> = in_use.map(|listing| listing.kind.announcement).collect();
        announcements.dedup();

        self.row.offer(self.clone());
        let entry = Definition { name: settings.server_name.clone(), fields: fields.to_json() };
        self.row.publish_entries(kind::SERVER, vec![entry]);
        for announcement in announcements {
            self.row.notify(announcement, "{}");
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
            return Ok(Answer::Empty);
        }
        let request = Request { method, forwarded: params, caller: Some(caller), ..Request::default() };
        let reply = session.forward(request).await;
        self.server.health.note_call(reply.as_ref().err());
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
