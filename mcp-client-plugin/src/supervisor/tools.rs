//! Keeps the published tools equal to the server's list.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use host_abi::{Definition, Row, Runtime, State};
use mcp_wire::protocol::kind;
use tokio::sync::watch;

use super::login::LoginWait;
use super::recorder::Recorder;
use super::status::Reporter;
use crate::backoff::Backoff;
use crate::bridge::{Bridge, Server, ToolTable, Validity};
use crate::catalog::{self, Catalog};
use crate::failure::Failure;
use crate::paging::{Fetched, TOOLS};
use crate::session::Session;

/// The pause between fetches, in which several notices count as one. It grows while they bring no change.
const COALESCING: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(2));

/// Fetches the tools of one connection.
pub struct Fetcher<'a> {
    session: &'a Session,
    /// Signals that the list may have changed.
    notices: watch::Receiver<()>,
    coalescing: Backoff,
}

impl<'a> Fetcher<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, notices: session.inbox.tools_changed.subscribe(), coalescing: COALESCING }
    }

    /// Fetches a list whose pages belong together. A notice that comes during the last fetch stays pending.
    pub async fn fetch(&mut self) -> Result<Fetched<Catalog>, Failure> {
        TOOLS.fetch_consistent(&mut self.notices, || catalog::fetch(self.session)).await
    }

    /// Waits for a notice, and then for those that follow it closely.
    async fn next_notice(&mut self, runtime: &Runtime) {
        let since = runtime.now();
        let _ = self.notices.changed().await;
        let waited = runtime.now() - since;
        runtime.sleep(self.coalescing.after(waited).saturating_sub(waited)).await;
    }
}

/// Publishes a row's tools, over all of its connections.
pub struct Publisher<'a> {
    row: &'a Row,
    server: &'a Arc<Server>,
    reporter: &'a Reporter,
    recorder: &'a Recorder<'a>,
    /// Whether there are tools that can be called.
    has_tools: bool,
    has_ever_listed: bool,
}

impl<'a> Publisher<'a> {
    pub fn new(row: &'a Row, server: &'a Arc<Server>, reporter: &'a Reporter, recorder: &'a Recorder<'a>) -> Self {
        Self { row, server, reporter, recorder, has_tools: false, has_ever_listed: false }
    }

    /// Whether the server itself has ever listed its tools for this row.
    pub fn has_ever_listed(&self) -> bool {
        self.has_ever_listed
    }

    /// Notes that the published tools cannot be called until the server has listed them again.
    pub fn invalidate(&mut self) {
        *self.server.tools.lock() = Err(Failure::Lost("it has not listed its tools yet".into()));
        self.has_tools = false;
    }

    /// Publishes each list, starting with `fetched`. It fetches the next when the list may have changed, when a client
    /// needs a stale one, and after a failure.
    pub async fn follow(
        &mut self,
        mut fetcher: Fetcher<'_>,
        mut fetched: Result<Fetched<Catalog>, Failure>,
        login: &mut LoginWait,
    ) -> Infallible {
        let Server { settings, runtime, health, freshness, activity, tools, .. } = &**self.server;
        let mut retries = settings.reconnect.backoff();
        let mut published_digest = None;
        loop {
            health.note_request(fetched.as_ref().err());
            self.reporter.edit(|status| {
                status.protocol = fetcher.session.negotiated().version.map(|version| version.to_string())
            });
            if let Ok(Fetched { items, summary }) = &fetched {
                // What a server lists after it has been used may be the result of that use.
                let is_unused_change = published_digest != Some(summary.digest) && activity.last_use().is_none();
                if published_digest.is_none() || is_unused_change {
                    self.recorder.note_tools(items, fetcher.session);
                }
            }
            let published = fetched.and_then(|catalog| self.publish(catalog, &fetcher));
            if let (Err(failure), Err(cause)) = (&published, &mut *tools.lock()) {
                *cause = failure.clone();
            }
            activity.finish_waking();
            match published {
                Ok(digest) => {
                    retries.reset();
                    if published_digest != Some(digest) {
                        published_digest = Some(digest);
                        fetcher.coalescing.reset();
                    }
                    tokio::select! {
                        () = fetcher.next_notice(runtime) => {}
                        () = freshness.demand() => {}
                    }
                }
                Err(failure) => {
                    freshness.suspend();
                    match failure {
                        Failure::LoginNeeded(need) => login.wait(&need, self.server, self.reporter).await,
                        failure => self.wait_to_retry(&failure, &mut retries, &mut fetcher).await,
                    }
                }
            }
            let limit = settings.startup_timeout;
            fetched = runtime.timeout(limit, fetcher.fetch()).await.unwrap_or(Err(Failure::startup_timeout(limit)));
        }
    }

    /// A notice ends the wait early, but not before the time that the server has asked for.
    async fn wait_to_retry(&self, failure: &Failure, retries: &mut Backoff, fetcher: &mut Fetcher<'_>) {
        let Server { settings, runtime, health, .. } = &**self.server;
        let asked = failure.retry_after().unwrap_or_default();
        let delay = retries.next_delay().max(asked);
        tracing::warn!(
            "{}: {failure}; fetching its tools again (attempt {}) in {} ms",
            settings.server_name,
            retries.attempts(),
            delay.as_millis()
        );
        let state = if self.has_tools && health.is_reachable() { State::Ready } else { State::Retrying };
        self.reporter.report(state, Some(failure), Some(delay));
        if !asked.is_zero() {
            runtime.sleep(asked).await;
        }
        let _ = runtime.timeout(delay - asked, fetcher.next_notice(runtime)).await;
    }

    /// Returns the list's digest.
    fn publish(&mut self, Fetched { items, summary }: Fetched<Catalog>, fetcher: &Fetcher<'_>) -> Result<u64, Failure> {
        let Catalog { definitions, own_names, actions, filtered_names, unmatched_patterns } = items;
        let name = &self.server.settings.server_name;
        if !std::mem::replace(&mut self.has_ever_listed, true) {
            for pattern in unmatched_patterns {
                tracing::warn!("{name}: {pattern} matches none of its tools, as the server itself names them");
            }
        }
        let filtered = filtered_names.into_iter().map(|name| Definition { name, fields: "{}".into() });
        self.row.publish_entries(kind::FILTERED_TOOL, filtered.collect());
        let count = definitions.len();
        let table = ToolTable::fetched(actions, self.server.activity.sleeps(), fetcher.notices.clone());
        let bridge = Bridge { server: Arc::clone(self.server), table };
        let published = self.row.publish_with_own_names(definitions, own_names, bridge);
        self.has_tools = published.is_ok();
        published.map_err(|clash| Failure::Invalid(format!("it has no tools, as {clash}")))?;
        *self.server.tools.lock() = Ok(());
        match self.reporter.state() {
            State::Starting => tracing::info!("{name}: ready, with {count} tools"),
            State::Ready => tracing::debug!("{name}: fetched {count} tools"),
            _ => tracing::info!("{name}: recovered, with {count} tools"),
        }
        self.reporter.report(State::Ready, None, None);
        let now = self.server.runtime.now();
        self.server.freshness.renew(Validity::new(fetcher.notices.clone(), summary.time_to_live, now));
        Ok(summary.digest)
    }
}
