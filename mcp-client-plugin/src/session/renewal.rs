//! Opens a new session when an HTTP server has forgotten ours, and decides whether a request may be sent again.
//!
//! A request is sent again only on proof that it did not run. The specification's 404 is such proof. Any other error
//! might come from the tool itself, so we first probe with harmless requests: the old session must refuse them just as
//! it refused the request, and the new session must answer them.

use std::sync::Arc;
use std::time::Duration;

use mcp_wire::RpcError;
use mcp_wire::protocol::method;
use tokio::sync::OwnedMutexGuard;

use super::connection::{FailedRenewal, Session};
use super::request::Request;
use super::{handshake, restore};
use crate::failure::Failure;
use crate::negotiated::NegotiatedSession;
use crate::quirks::sessions::{may_be_forgotten, mentions_the_session, was_turned_away};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// What harmless requests have shown about a session.
pub enum Probe {
    /// The server knows the session.
    Answered,
    /// The server has refused in a way that may mean that it does not know the session.
    Refused(Failure),
    /// The probe has timed out or failed in another way, which proves nothing.
    Inconclusive,
}

impl Session {
    /// Handles the failure of a request whose session may be forgotten. Returns the session in which to send it again,
    /// or else the failure to report.
    pub(super) async fn recover(
        &self,
        old: &Arc<NegotiatedSession>,
        failure: Failure,
    ) -> Result<Arc<NegotiatedSession>, Failure> {
        if matches!(failure, Failure::SessionRefused(_)) {
            return self.renew(old).await;
        }
        let Probe::Refused(refusal) = self.probe(old).await else { return Err(failure) };
        // Later requests need a new session, whatever becomes of this one.
        let renewed = self.renew(old).await;
        if !was_turned_away(&failure, &refusal) {
            return Err(failure);
        }
        match renewed {
            Ok(renewed) if matches!(self.probe(&renewed).await, Probe::Answered) => Ok(renewed),
            Err(need @ Failure::LoginNeeded(_)) => Err(need),
            // The server may be failing altogether, and have run the request before it did.
            _ => Err(failure),
        }
    }

    pub(super) async fn probe(&self, negotiated: &Arc<NegotiatedSession>) -> Probe {
        match self.probe_with(negotiated.ping_method(), negotiated).await {
            // Some servers lack that method, and refuse it as they do any failure. All that have tools can list them.
            Probe::Refused(_) => self.probe_with(method::LIST_TOOLS, negotiated).await,
            outcome => outcome,
        }
    }

    async fn probe_with(&self, method: &'static str, negotiated: &Arc<NegotiatedSession>) -> Probe {
        let request = Request { method, ..Request::default() };
        let failure = match self.runtime.timeout(PROBE_TIMEOUT, self.attempt(negotiated, &request)).await {
            Ok(Ok(_)) => return Probe::Answered,
            Ok(Err(failure)) => failure,
            Err(_) => return Probe::Inconclusive,
        };
        if failure.has_code(RpcError::METHOD_NOT_FOUND) && !mentions_the_session(failure.detail()) {
            Probe::Answered
        } else if may_be_forgotten(negotiated, &failure) {
            Probe::Refused(failure)
        } else {
            Probe::Inconclusive
        }
    }

    /// Replaces a forgotten session. All requests that it was refused for share one attempt, and its outcome.
    pub(super) async fn renew(&self, forgotten: &Arc<NegotiatedSession>) -> Result<Arc<NegotiatedSession>, Failure> {
        let asked_at = self.runtime.now();
        let outcome = |last_failed: &Option<FailedRenewal>| {
            let current = self.negotiated();
            match last_failed {
                _ if !Arc::ptr_eq(&current, forgotten) => Some(Ok(current)),
                Some(failed) if failed.stands_until() >= asked_at => Some(Err(failed.failure.clone())),
                _ => None,
            }
        };
        let lock = Arc::clone(&self.renewal).lock_owned().await;
        if let Some(outcome) = outcome(&lock) {
            return outcome;
        }
        // The handshake gets a task of its own, as it may take longer than the call that needs it is allowed to.
        let session = self.this.upgrade().ok_or_else(Failure::closed)?;
        self.runtime.spawn(session.negotiate_again(lock)).detach();
        outcome(&*self.renewal.lock().await).unwrap_or_else(|| Err(Failure::closed()))
    }

    async fn negotiate_again(self: Arc<Self>, mut last_failed: OwnedMutexGuard<Option<FailedRenewal>>) {
        tracing::info!("{}: the server has forgotten the session; opening a new one", self.settings.server_name);
        let limit = self.settings.startup_timeout;
        let negotiated = self.runtime.timeout(limit, handshake::negotiate(&self)).await;
        match negotiated.unwrap_or(Err(Failure::startup_timeout(limit))) {
            Ok(negotiated) => {
                let negotiated = Arc::new(negotiated);
                *self.opening.lock() = Some(Arc::clone(&negotiated));
                restore::restore(&self, &negotiated).await;
                self.negotiated.send_replace(negotiated);
                self.opening.lock().take();
                // The server may have been restarted with other tools.
                self.inbox.tools_changed.send_replace(());
            }
            Err(failure) => *last_failed = Some(FailedRenewal { at: self.runtime.now(), failure }),
        }
    }
}
