//! The state of one connection, which all parts of a session share.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use host_abi::{Caller, Client, Runtime, Task};
use mcp_wire::protocol::method;
use mcp_wire::{LogLevel, encode};
use parking_lot::Mutex;
use tokio::sync::{RwLock, SetOnce, watch};

use super::identity::Identity;
use super::links::Links;
use super::params::Additions;
use super::request::Request;
use crate::config::Settings;
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::negotiated::NegotiatedSession;
use crate::quirks::roots::FirstRoots;
use crate::setup::Setup;

pub struct Session {
    pub settings: Arc<Settings>,
    pub inbox: Arc<Inbox>,
    pub runtime: Runtime,
    pub first_roots: FirstRoots,
    /// How many of the server's questions have ever outlived their calls.
    pub(super) outliving_questions: watch::Sender<u64>,
    pub(super) setup: Arc<Setup>,
    pub(super) link: Links,
    pub(super) identity: OnceLock<Identity>,
    /// The level that a modern server gets with each request whose caller is not a modern client.
    pub(super) log_level: Mutex<Option<LogLevel>>,
    pub(super) negotiated: watch::Sender<Arc<NegotiatedSession>>,
    /// A handshake that is under way, which may have opened a session already.
    pub(super) opening: Mutex<Option<Arc<NegotiatedSession>>>,
    /// Locked while a new session is being opened.
    pub(super) renewal: Arc<tokio::sync::Mutex<Option<FailedRenewal>>>,
    /// Held for reading by each cancellation that is being posted, so that closing can wait for them all.
    pub(super) cancellations: Arc<RwLock<()>>,
    /// Set once closing is over, and a process has exited.
    pub(super) ended: SetOnce<()>,
    pub(super) tasks: Mutex<Vec<Task>>,
    pub(super) this: Weak<Self>,
}

/// The last renewal that failed.
pub struct FailedRenewal {
    pub at: Duration,
    pub failure: Failure,
}

impl FailedRenewal {
    /// Requests up to this time get the same failure. A server's `Retry-After` extends it.
    pub fn stands_until(&self) -> Duration {
        self.at + self.failure.retry_after().unwrap_or_default()
    }
}

impl Session {
    /// Runs a task until the session is closed.
    pub(super) fn spawn<F: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F) {
        let task = self.runtime.spawn(task(Arc::clone(self)));
        self.tasks.lock().push(task);
    }

    pub fn negotiated(&self) -> Arc<NegotiatedSession> {
        Arc::clone(&self.negotiated.borrow())
    }

    /// Changes with each handshake, also with that of a renewed HTTP session.
    pub fn handshakes(&self) -> watch::Receiver<Arc<NegotiatedSession>> {
        self.negotiated.subscribe()
    }

    pub fn set_log_level(&self, level: Option<LogLevel>) {
        *self.log_level.lock() = level;
    }

    /// Until the host has named its client, we present ourselves.
    pub(super) fn identity(&self) -> &Identity {
        self.identity.get_or_init(|| Identity::new(&Client::default(), self.settings.roots))
    }

    /// The session in which the server has last heard from us.
    pub(super) fn latest_negotiated(&self) -> Arc<NegotiatedSession> {
        self.opening.lock().clone().unwrap_or_else(|| self.negotiated())
    }

    pub fn pid(&self) -> Option<u32> {
        self.link.pid()
    }

    /// Resolves if a shared server's background host asks us to leave once our requests have finished.
    pub async fn closing(&self) {
        self.link.closing().await;
    }

    /// Whether tools' `x-mcp-header` annotations apply.
    pub fn mirrors_parameters(&self) -> bool {
        self.link.is_modern_http(&self.negotiated.borrow())
    }

    /// What the server has written to standard error lately, as the end of a sentence.
    pub fn recent_output(&self) -> String {
        self.link.recent_output()
    }

    pub(super) fn encode_request(
        &self,
        out: &mut Vec<u8>,
        negotiated: &NegotiatedSession,
        id: u64,
        request: &Request<'_>,
    ) {
        let is_modern = negotiated.is_modern();
        let mut digits = itoa::Buffer::new();
        // A task goes on reporting its progress under the token of the request that has created it.
        let wants_progress =
            request.caller.is_some_and(Caller::wants_progress) && request.method != method::TASK_RESULT;
        let additions = Additions {
            is_modern,
            identity: self.identity(),
            offers_roots: self.settings.roots,
            log_level: if is_modern && request.caller.is_some() { *self.log_level.lock() } else { None },
            progress_token: wants_progress.then(|| digits.format(id)),
        };
        additions.write_params(request, |params| encode::request(out, id, request.method, params));
    }
}
