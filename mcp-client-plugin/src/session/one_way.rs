//! Messages whose answer nobody waits for: notifications, responses and cancellations.

use std::sync::Arc;
use std::time::Duration;

use mcp_wire::protocol::{self, method};
use mcp_wire::{Object, encode};

use super::connection::Session;
use super::params::MODERN_KEYS;
use super::request::Request;
use crate::failure::Failure;
use crate::negotiated::NegotiatedSession;
use crate::raw_meta;
use crate::transport::Outgoing;

pub const ONE_WAY_TIMEOUT: Duration = Duration::from_secs(5);

/// A message that ends a request or a task.
struct Cancellation {
    /// For `tasks/cancel`, which is a request.
    id: Option<u64>,
    method: &'static str,
    subject: Option<String>,
    body: Vec<u8>,
}

impl Session {
    /// Sends a client's notification, if the server may have it. `params` is JSON or empty.
    pub async fn notify(&self, method: &str, params: &str) {
        let negotiated = self.negotiated();
        let is_allowed = match method {
            // These are about the session and its request ids, which are ours. An empty method stands for a response.
            method::INITIALIZED | method::CANCELLED | "" => false,
            method::ROOTS_CHANGED => self.settings.roots,
            _ => true,
        };
        if !is_allowed || !negotiated.version.is_some_and(|version| protocol::exists_in(method, version)) {
            return;
        }
        let params = raw_meta::without(params, &MODERN_KEYS);
        let pieces: &[&str] = if params.is_empty() { &[] } else { &[&params] };
        let encode = |out: &mut Vec<u8>| encode::notification(out, method, pieces);
        let send = async {
            self.link.ready().await?;
            self.send_one_way(&negotiated, method, &encode).await
        };
        if let Ok(Err(failure)) = self.runtime.timeout(ONE_WAY_TIMEOUT, send).await {
            tracing::debug!("{}: a client's notification was not delivered: {failure}", self.settings.server_name);
        }
    }

    /// Sends a notification, or with an empty `method` a response.
    pub(super) async fn send_one_way(
        &self,
        negotiated: &NegotiatedSession,
        method: &str,
        encode: &(dyn Fn(&mut Vec<u8>) + Sync),
    ) -> Result<(), Failure> {
        if !method.is_empty() {
            self.inbox.note_notification();
        }
        self.link.send(negotiated, Outgoing { id: None, method, subject: None, mirrored: &[], encode }).await
    }

    /// Tells the server that nobody waits for a request any more.
    pub(super) fn cancel(&self, negotiated: &Arc<NegotiatedSession>, id: u64) {
        // Closing the response has already told a modern server.
        if self.link.is_modern_http(negotiated) {
            return;
        }
        let mut body = Vec::new();
        encode::notification(&mut body, method::CANCELLED, &Object::new().with("requestId", id.to_string()).pieces());
        self.send_cancellation(negotiated, Cancellation { id: None, method: method::CANCELLED, subject: None, body });
    }

    pub(super) fn cancel_task(&self, task_id: &str) {
        let negotiated = self.negotiated();
        let method = method::CANCEL_TASK;
        let forwarded = Object::new().with_text("taskId", task_id).to_json();
        let request = Request { method, forwarded: &forwarded, as_task: negotiated.is_modern(), ..Request::default() };
        let id = self.inbox.unawaited_id();
        let mut body = Vec::new();
        self.encode_request(&mut body, &negotiated, id, &request);
        self.send_cancellation(&negotiated, Cancellation { id: Some(id), method, subject: Some(task_id.into()), body });
    }

    /// This runs when a call is dropped, so it cannot wait. Closing the session waits for what it has begun.
    fn send_cancellation(&self, negotiated: &Arc<NegotiatedSession>, cancellation: Cancellation) {
        let Cancellation { id, method, subject, body } = cancellation;
        let encode = move |out: &mut Vec<u8>| out.extend_from_slice(&body);
        self.inbox.note_notification();
        if let Some(outbox) = self.link.outbox() {
            outbox.push(encode);
            return;
        }
        let Some(session) = self.this.upgrade() else { return };
        let Ok(under_way) = Arc::clone(&self.cancellations).try_read_owned() else { return };
        let negotiated = Arc::clone(negotiated);
        let post = async move {
            let outgoing = Outgoing { id, method, subject: subject.as_deref(), mirrored: &[], encode: &encode };
            let _ = session.runtime.timeout(ONE_WAY_TIMEOUT, session.link.send(&negotiated, outgoing)).await;
            drop(under_way);
        };
        self.runtime.spawn(post).detach();
    }
}
