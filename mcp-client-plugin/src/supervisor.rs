//! Keeps one server connected and its tools current, for as long as its row lives.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use host_abi::{Row, Runtime, State, Status};
use tokio::sync::watch;

use crate::backoff::Backoff;
use crate::bridge::{Bridge, Server};
use crate::catalog::{self, Catalog};
use crate::config::{Settings, Target};
use crate::failure::{Failure, LoginNeeded};
use crate::oauth::Keeper;
use crate::session::Session;

/// The pause between fetches, in which notices pile up into one. It grows while they bring no change.
const COALESCING: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(2));
/// The longest pause between attempts of a row that waits for a login, in case the server has refused it by mistake.
const BLOCKED_CEILING: Duration = Duration::from_secs(300);
/// How often a list of several pages is fetched again because it changed meanwhile, before the fetch counts as failed.
const MAX_REFETCHES: usize = 3;

pub async fn supervise(settings: Settings, row: Row) {
    for name in settings.target.unexpanded() {
        let advice = "write !!js process.env.NAME to read a variable";
        tracing::warn!("{}: the `${{...}}` in {name} is passed on as text; {advice}", settings.server_name);
    }
    let keeper = Keeper::new(&settings, row.runtime());
    let server = Arc::new(Server::new(settings, row.runtime()));
    let mut supervisor = Supervisor {
        row: row.clone(),
        blocked: Backoff::new(server.settings.reconnect.initial_delay_ms.0, BLOCKED_CEILING),
        server,
        keeper,
        status: Status::default(),
        session: None,
        has_tools: false,
        has_connected: false,
    };
    tokio::select! {
        biased;
        () = row.stopping() => {}
        () = supervisor.keep_up() => {}
    }
    supervisor.close().await;
    if let Some(keeper) = supervisor.keeper {
        keeper.settle().await;
    }
}

struct Supervisor {
    row: Row,
    server: Arc<Server>,
    keeper: Option<Arc<Keeper>>,
    /// Paces the attempts while a login is needed, which cost no budget.
    blocked: Backoff,
    status: Status,
    /// The connection that is being made, used or closed.
    session: Option<Arc<Session>>,
    has_tools: bool,
    has_connected: bool,
}

impl Supervisor {
    fn report(&mut self, state: State, failure: Option<&Failure>, retry_in: Option<Duration>) {
        self.status.state = state;
        self.status.error = failure.map(ToString::to_string).or(self.status.error.take());
        self.status.retry_in_ms = retry_in.map(|delay| delay.as_millis() as u64);
        self.row.report(&self.status);
    }

    async fn close(&mut self) {
        if let Some(session) = &self.session {
            session.close().await;
        }
        self.session = None;
    }

    /// Returns when there will be no further attempt.
    async fn keep_up(&mut self) {
        let Server { settings, runtime, demand, .. } = &*Arc::clone(&self.server);
        let (name, reconnect) = (&settings.server_name, &settings.reconnect);
        let mut budget = reconnect.backoff();
        loop {
            let mut connected_at = None;
            let Err(cause) = Box::pin(self.connect_and_serve(&mut connected_at)).await;
            (self.status.pid, self.status.protocol) = (None, None);
            if let Failure::LoginNeeded(need) = &cause {
                self.server.current.send_modify(|current| *current = Err(cause.clone()));
                self.close().await;
                self.await_login(need).await;
                continue;
            }
            let down = Failure::Lost(format!("the server is down: {cause}"));
            self.server.current.send_modify(|current| *current = Err(down));
            let delay = budget.after(connected_at.map_or(Duration::ZERO, |connected_at| runtime.now() - connected_at));
            // A remote server that has worked is not ours to give up on: it costs nothing to leave its tools listed.
            let has_budget = !self.has_connected || matches!(settings.target, Target::Stdio(_));
            if !reconnect.enabled {
                tracing::error!("{name}: {cause}; reconnect is off, so it stays down until its row is reloaded");
                return self.report(State::Failed, Some(&cause), None);
            }
            if has_budget && budget.attempts() > reconnect.max_attempts {
                tracing::error!(
                    "{name}: {cause}; giving up after {} restarts in a row, until its row is reloaded",
                    reconnect.max_attempts
                );
                self.row.withdraw();
                return self.report(State::Failed, Some(&cause), None);
            }
            let of_budget = if has_budget { format!(" of {}", reconnect.max_attempts) } else { String::new() };
            tracing::warn!("{name}: {cause}; attempt {}{of_budget} in {} ms", budget.attempts(), delay.as_millis());
            let pause = runtime.timeout(delay, demand.notified());
            self.report(State::Retrying, Some(&cause), Some(delay));
            let _ = join(self.close(), pause).await;
            self.status.restarts += 1;
            self.report(State::Retrying, None, None);
        }
    }

    /// Returns when another attempt is worth making. The row stays blocked during it.
    async fn await_login(&mut self, need: &LoginNeeded) {
        let Server { settings, runtime, .. } = &*Arc::clone(&self.server);
        if self.status.state != State::Blocked {
            tracing::warn!("{}: {need}", settings.server_name);
            self.blocked.reset();
        }
        self.status.error = Some(need.to_string());
        self.report(State::Blocked, None, None);
        let (keeper, pause) = (self.keeper.as_ref().expect("only a keeper asks"), self.blocked.after(Duration::ZERO));
        tokio::select! {
            () = keeper.logged_in(need) => {}
            () = runtime.sleep(pause), if settings.reconnect.enabled => {}
        }
    }

    /// The life of one connection.
    async fn connect_and_serve(&mut self, connected_at: &mut Option<Duration>) -> Result<Infallible, Failure> {
        let (server, limit) = (Arc::clone(&self.server), self.server.settings.startup_timeout);
        let session =
            Arc::clone(self.session.insert(Session::open(&server.settings, &server.runtime, self.keeper.clone())?));
        self.status.pid = session.pid();
        self.row.report(&self.status);
        let mut notices = session.inbox.tools_changed.subscribe();
        let start = async {
            session.connect().await?;
            Ok::<_, Failure>(fetch_settled(&session, &mut notices).await)
        };
        let first =
            server.runtime.timeout(limit, start).await.map_err(|_| {
                Failure::Lost(format!("{}{}", Failure::startup_timeout(limit), session.recent_output()))
            })??;
        (*connected_at, self.has_connected) = (Some(server.runtime.now()), true);
        server.current.send_modify(|current| *current = Ok(Arc::clone(&session)));
        tokio::select! {
            biased;
            cause = session.inbox.closed() => Err(cause),
            never = self.follow_tools(&session, notices, first) => match never {},
        }
    }

    /// Publishes each list, and fetches the next when the server announces a change or the last one failed.
    async fn follow_tools(
        &mut self,
        session: &Session,
        mut notices: watch::Receiver<()>,
        mut fetched: Result<Catalog, Failure>,
    ) -> Infallible {
        let Server { settings, runtime, .. } = &*Arc::clone(&self.server);
        let (mut retries, mut coalescing, mut published) = (settings.reconnect.backoff(), COALESCING, None);
        loop {
            self.status.protocol = session.negotiated().version.map(Into::into);
            match fetched.and_then(|catalog| self.publish(catalog)) {
                Ok(digest) => {
                    retries.reset();
                    if published.replace(digest) != Some(digest) {
                        coalescing.reset();
                    }
                    next_notice(runtime, &mut notices, &mut coalescing).await;
                }
                Err(Failure::LoginNeeded(need)) => self.await_login(&need).await,
                Err(failure) => {
                    let delay = retries.after(Duration::ZERO);
                    tracing::warn!(
                        "{}: {failure}; fetching its tools again (attempt {}) in {} ms",
                        settings.server_name,
                        retries.attempts(),
                        delay.as_millis()
                    );
                    self.report(
                        if self.has_tools { State::Ready } else { State::Retrying },
                        Some(&failure),
                        Some(delay),
                    );
                    let _ = runtime.timeout(delay, next_notice(runtime, &mut notices, &mut coalescing)).await;
                }
            }
            let fetch = runtime.timeout(settings.startup_timeout, fetch_settled(session, &mut notices));
            fetched = fetch.await.unwrap_or_else(|_| Err(Failure::startup_timeout(settings.startup_timeout)));
        }
    }

    /// Phase two of a generation. Returns the list's digest.
    fn publish(&mut self, catalog: Catalog) -> Result<u64, Failure> {
        let Catalog { definitions, actions, digest, is_matched, .. } = catalog;
        let (name, count) = (&self.server.settings.server_name, definitions.len());
        for (pattern, is_matched) in self.server.settings.filter.patterns().zip(is_matched) {
            if !is_matched && !self.has_tools {
                tracing::warn!("{name}: {} matches none of its tools, as the server itself names them", pattern.origin);
            }
        }
        let published = self.row.publish(definitions, Bridge { server: Arc::clone(&self.server), actions });
        self.has_tools = published.is_ok();
        published.map_err(|clash| Failure::Invalid(format!("it has no tools, as {clash}")))?;
        match self.status.state {
            State::Starting => tracing::info!("{name}: ready, with {count} tools"),
            State::Ready => tracing::debug!("{name}: fetched {count} tools"),
            _ => tracing::info!("{name}: recovered, with {count} tools"),
        }
        self.report(State::Ready, None, None);
        Ok(digest)
    }
}

/// Waits for a notice, and then for those that follow it closely.
async fn next_notice(runtime: &Runtime, notices: &mut watch::Receiver<()>, coalescing: &mut Backoff) {
    let since = runtime.now();
    let _ = notices.changed().await;
    let waited = runtime.now() - since;
    runtime.sleep(coalescing.after(waited).saturating_sub(waited)).await;
}

/// Fetches a list whose pages belong together. A notice that comes during the last fetch stays pending.
async fn fetch_settled(session: &Session, notices: &mut watch::Receiver<()>) -> Result<Catalog, Failure> {
    let mut previous = None;
    for _ in 0..=MAX_REFETCHES {
        notices.mark_unchanged();
        let catalog = catalog::fetch(session).await?;
        let is_repeat = previous.replace(catalog.digest) == Some(catalog.digest);
        if catalog.pages < 2 || is_repeat || !notices.has_changed().unwrap_or(false) {
            return Ok(catalog);
        }
    }
    Err(Failure::Invalid("its tool list keeps changing while it is fetched".into()))
}
