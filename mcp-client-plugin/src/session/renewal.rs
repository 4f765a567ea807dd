//! Agrees on new terms when an HTTP server has forgotten ours, and decides whether a request may be sent again.

use std::sync::Arc;
use std::time::Duration;

use mcp_wire::protocol::method;
use mcp_wire::{Message, RpcError};
use tokio::sync::OwnedMutexGuard;

use super::{ERRAND_TIMEOUT, NegotiatedSession, Request, Session, handshake};
use crate::failure::Failure;

/// When the last renewal failed, and why.
pub type LastFailure = Option<(Duration, Failure)>;

impl NegotiatedSession {
    /// The specification says 404 for a forgotten session, but servers say much else. And one without sessions may have
    /// been replaced by one of the other era.
    pub(super) fn may_be_behind(&self, failure: &Failure) -> bool {
        let has_session = self.id.get().is_some();
        match (failure, failure.status()) {
            (Failure::SessionRefused(_), _) | (_, Some(400)) => true,
            (_, Some(408 | 413 | 429)) => false,
            (_, Some(401..=500)) => has_session,
            _ => has_session && failure.mentions_the_session(),
        }
    }
}

/// A server that fails may have run the request first, unless it says that the session is the cause.
fn is_turned_away_alike(request: &Failure, probe: &Failure) -> bool {
    let kind = |failure: &Failure| (failure.status(), failure.rpc().map(|error| error.code));
    let is_refusal = |failure: &Failure| matches!(failure.status(), Some(..500)) || failure.mentions_the_session();
    kind(request) == kind(probe) && is_refusal(request) && is_refusal(probe)
}

impl Session {
    /// Meets the failure of a request that may be about the terms.
    pub(super) async fn recover(
        &self,
        terms: &Arc<NegotiatedSession>,
        request: Request<'_>,
        failure: Failure,
    ) -> Result<Message, Failure> {
        if matches!(failure, Failure::SessionRefused(_)) {
            return self.attempt(&self.renew(terms).await?, request).await;
        }
        // The tool may have run, and be speaking of a session of its own.
        let Some(refusal) = self.refusal_of_probe(terms).await else { return Err(failure) };
        let renewed = self.renew(terms).await?;
        // A server that refuses the new terms too may just be failing, and have run the request before it did.
        if is_turned_away_alike(&failure, &refusal) && self.refusal_of_probe(&renewed).await.is_none() {
            return self.attempt(&renewed, request).await;
        }
        Err(failure)
    }

    /// How the server turns harmless requests away, if it no longer knows the terms.
    pub(super) async fn refusal_of_probe(&self, terms: &Arc<NegotiatedSession>) -> Option<Failure> {
        self.refusal_of(if terms.is_modern() { method::DISCOVER } else { method::PING }, terms).await?;
        // Some servers lack that method, and refuse it as they do any failure. All that have tools can list them.
        self.refusal_of(method::LIST_TOOLS, terms).await
    }

    async fn refusal_of(&self, method: &'static str, terms: &Arc<NegotiatedSession>) -> Option<Failure> {
        let probe = self.attempt(terms, Request { method, ..Request::default() });
        let failure = self.runtime.timeout(ERRAND_TIMEOUT, probe).await.ok()?.err()?;
        let is_unknown = failure.rpc().is_some_and(|error| error.code == RpcError::METHOD_NOT_FOUND);
        (terms.may_be_behind(&failure) && (!is_unknown || failure.mentions_the_session())).then_some(failure)
    }

    /// One attempt serves all the requests that the old terms were refused for, whether it succeeds or not.
    pub(super) async fn renew(&self, refused: &Arc<NegotiatedSession>) -> Result<Arc<NegotiatedSession>, Failure> {
        let asked_at = self.runtime.now();
        let outcome = |last_failure: &LastFailure| match self.negotiated() {
            terms if !Arc::ptr_eq(&terms, refused) => Some(Ok(terms)),
            _ => last_failure.clone().filter(|(failed_at, _)| *failed_at >= asked_at).map(|(_, failure)| Err(failure)),
        };
        let turn = Arc::clone(&self.renewal).lock_owned().await;
        if let Some(outcome) = outcome(&turn) {
            return outcome;
        }
        // A task of its own, as the handshake may take longer than the call that has started it is allowed to.
        self.runtime.spawn(self.this.upgrade().ok_or_else(Failure::closed)?.negotiate_anew(turn)).detach();
        outcome(&*self.renewal.lock().await).unwrap_or_else(|| Err(Failure::closed()))
    }

    async fn negotiate_anew(self: Arc<Self>, mut last_failure: OwnedMutexGuard<LastFailure>) {
        tracing::info!("{}: the server has forgotten the session; opening a new one", self.settings.server_name);
        let limit = self.settings.startup_timeout;
        let negotiated = self.runtime.timeout(limit, handshake::negotiate(&self)).await;
        match negotiated.unwrap_or(Err(Failure::startup_timeout(limit))) {
            Ok(terms) => {
                self.terms.send_replace(Arc::new(terms));
                // It may have been restarted with other tools.
                self.inbox.tools_changed.send_replace(());
            }
            Err(failure) => *last_failure = Some((self.runtime.now(), failure)),
        }
    }
}
