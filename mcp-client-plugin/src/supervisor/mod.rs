//! Keeps one server connected and its tools current, for as long as its row lives and does not sleep.

mod idle;
mod liveness;
mod login;
mod recorder;
mod retry;
mod secret_commands;
mod status;
mod tools;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use cordis_sharing::REFETCH_METHOD;
use futures_util::future::join;
use host_abi::{Row, RowLogLine, State};
use mcp_wire::protocol::ONE_SHOT_OPTION;

use self::liveness::Liveness;
use self::login::LoginWait;
use self::recorder::{Recorder, Restored};
use self::retry::{Decision, RetryPolicy};
use self::secret_commands::SecretCommands;
use self::status::Reporter;
use self::tools::{Fetcher, Publisher};
use crate::bridge::{Server, ServerService};
use crate::config::{Role, Settings, Start};
use crate::credentials::Resolver;
use crate::failure::Failure;
use crate::process;
use crate::session::{Request, Session, restore_log_level};
use crate::stored::Mode;
use crate::transport::background;

/// How long a server whose catalogue is stored waits to be started, unless a request needs it. Starting servers takes
/// the processors from an agent that is asking for its lists just then.
const START_DELAY: Duration = Duration::from_millis(100);

/// `resolver` is for a row with secret commands, whose `settings` lack their output.
pub async fn supervise(settings: Settings, resolver: Option<Resolver>, row: Row) {
    for name in settings.target.unexpanded() {
        let advice = "write !!js process.env.NAME to read a variable";
        tracing::warn!("{}: the `${{...}}` in {name} is passed on as text; {advice}", settings.server_name);
    }
    let server = Arc::new(Server::new(settings, row.runtime()));
    let reporter = Reporter::new(row.clone(), &server.settings);
    let service = ServerService::new(&row, &server);
    let login = LoginWait::new(&server);
    let recorder = Recorder::new(&row, &server, &service, login.keeper.clone());
    let mut supervisor = Supervisor {
        row: &row,
        server: &server,
        reporter: &reporter,
        publisher: Publisher::new(&row, &server, &reporter, &recorder),
        recorder: &recorder,
        service: &service,
        login,
        secret_commands: SecretCommands::new(&server, &recorder, resolver),
        liveness: Liveness::default(),
        session: None,
    };
    tokio::select! {
        biased;
        () = row.stopping() => {}
        never = reporter.follow_background_host() => match never {},
        () = supervisor.keep_connected() => {}
    }
    server.activity.stop();
    if let Some(limit) = &server.limit {
        limit.stop();
    }
    if let Some(session) = &supervisor.session {
        recorder.finish(session).await;
    }
    supervisor.close().await;
    if let Some(shared) = supervisor.secret_commands.settings.role.shared_server().filter(|_| row.is_outdated())
        && let Err(error) = background::release(shared, &server.runtime)
    {
        tracing::debug!("{}: its shared server stays until it is idle: {error}", shared.name);
    }
}

struct Supervisor<'a> {
    row: &'a Row,
    server: &'a Server,
    reporter: &'a Reporter,
    publisher: Publisher<'a>,
    recorder: &'a Recorder<'a>,
    service: &'a ServerService,
    login: LoginWait,
    secret_commands: SecretCommands<'a>,
    liveness: Liveness,
    /// The connection that is being made, used or closed.
    session: Option<Arc<Session>>,
}

impl Supervisor<'_> {
    async fn close(&mut self) {
        if let Some(session) = &self.session {
            self.recorder.save(session).await;
            session.close().await;
        }
        self.session = None;
    }

    /// Publishes the stored catalogue, and returns when the server is to be started.
    async fn begin(&mut self) {
        let Server { settings, runtime, activity, .. } = self.server;
        self.secret_commands.run_before_catalog(&mut self.login).await;
        match (self.recorder.restore().await, settings.start) {
            (Restored::Nothing, _) | (_, Start::Eager) => {}
            (Restored::Exact, Start::Lazy) => self.sleep().await,
            _ => drop(runtime.timeout(START_DELAY, activity.wanted()).await),
        }
        activity.begin_waking();
    }

    /// Closes the connection of a row that counts as asleep, and waits until a request needs another.
    async fn sleep(&mut self) {
        tracing::info!("{}: sleeping until it is used", self.server.settings.server_name);
        self.publisher.invalidate();
        self.reporter.report(State::Sleeping, None, None);
        self.close().await;
        process::return_free_memory();
        self.server.activity.wanted().await;
        self.reporter.report(State::Starting, None, None);
    }

    /// A shared server has been ended on purpose. That is no failure, so the row sleeps until it needs the server.
    async fn pause_after_stop(&mut self, was_connected: bool) {
        let Server { activity, setup, .. } = self.server;
        activity.hold_requests();
        self.disconnect(Failure::Stopped);
        if was_connected && self.publisher.has_ever_listed() && !setup.has_subscriptions() {
            return self.sleep().await;
        }
        self.publisher.invalidate();
        self.close().await;
        activity.begin_waking();
    }

    /// Adds an event to the server's own log. That of a shared server is written by its background host alone.
    fn log_event(&self, text: &str) {
        let settings = &self.server.settings;
        if settings.role.shared_server().is_none() {
            let pid = self.session.as_ref().and_then(|session| session.pid());
            RowLogLine { row: &settings.server_name, pid, stream: None, text }.write();
        }
    }

    fn log_failure(&self, cause: &Failure) {
        // An exit has its own line there, after all that the server has written.
        if !self.session.as_ref().is_some_and(|session| session.inbox.log.has_exited()) {
            self.log_event(&format!("failed: {cause}"));
        }
    }

    /// Has requests fail with `cause` until the next connection.
    fn disconnect(&self, cause: Failure) {
        let Server { connection, established, freshness, open_tasks, .. } = self.server;
        freshness.suspend();
        connection.send_modify(|connection| *connection = Err(cause));
        established.lock().take();
        open_tasks.clear();
        self.reporter.edit(|status| {
            status.pid = None;
            status.protocol = None;
        });
    }

    /// Returns when there will be no further attempt.
    async fn keep_connected(&mut self) {
        let Server { settings, runtime, activity, .. } = self.server;
        let name = &settings.server_name;
        let max_attempts = settings.reconnect.max_attempts;
        let mut policy = RetryPolicy::new(settings);
        self.begin().await;
        let has_stored_tools = !activity.is_awake();
        loop {
            let mut connected_at = None;
            let Err(cause) = Box::pin(self.run_connection(&mut connected_at)).await else {
                self.disconnect(Failure::closed());
                self.sleep().await;
                // The server has worked until it was put to sleep.
                policy = RetryPolicy::new(settings);
                continue;
            };
            if matches!(cause, Failure::Stopped) {
                self.pause_after_stop(connected_at.is_some()).await;
                continue;
            }
            self.log_failure(&cause);
            let uptime = connected_at.map_or(Duration::ZERO, |connected_at| runtime.now() - connected_at);
            self.disconnect(failure_of_calls(&cause));
            activity.finish_waking();
            if matches!(settings.role, Role::Background) {
                crate::sharing::announce_end(self.row, &cause);
                return self.reporter.report(State::Failed, Some(&cause), None);
            }
            if let Failure::LoginNeeded(need) = &cause {
                self.close().await;
                self.login.wait(need, self.server, self.reporter).await;
                continue;
            }
            match policy.after(&cause, uptime) {
                Decision::Retry(delay, attempt) => {
                    self.log_retry(&cause, &format!("attempt {attempt} of {max_attempts} in {} ms", delay.as_millis()));
                    self.restart_after(delay, &cause).await;
                }
                Decision::KeepTrying(delay) => {
                    self.log_retry(&cause, &format!("trying again every {} ms", delay.as_millis()));
                    self.restart_after(delay, &cause).await;
                }
                Decision::Postpone(delay) => {
                    self.log_retry(&cause, &format!("trying again in {} ms", delay.as_millis()));
                    let pause = runtime.sleep(delay);
                    self.reporter.report(State::Retrying, Some(&cause), Some(delay));
                    join(self.close(), pause).await;
                }
                Decision::GiveUp => {
                    tracing::error!(
                        "{name}: {cause}; giving up after {max_attempts} restarts in a row, until its row is reloaded"
                    );
                    // A stored catalogue stays if the server has never started, so that a call tells the cause.
                    if self.publisher.has_ever_listed() || !has_stored_tools {
                        self.row.withdraw();
                    }
                    return self.reporter.report(State::Failed, Some(&cause), None);
                }
                Decision::StayDown => {
                    tracing::error!("{name}: {cause}; reconnect is off, so it stays down until its row is reloaded");
                    return self.reporter.report(State::Failed, Some(&cause), None);
                }
            }
        }
    }

    /// A command that ends soon does not wait for retries. So it tells the first cause, and nothing of what is planned.
    fn log_retry(&self, cause: &Failure, plan: &str) {
        let name = &self.server.settings.server_name;
        if self.server.runtime.option(ONE_SHOT_OPTION).is_none() {
            tracing::warn!("{name}: {cause}; {plan}");
        } else if self.reporter.state() == State::Retrying {
            tracing::debug!("{name}: {cause}");
        } else {
            tracing::warn!("{name}: {cause}");
        }
    }

    /// Closes the connection and waits for `delay`, or until a call asks for a connection.
    async fn restart_after(&mut self, delay: Duration, cause: &Failure) {
        let pause = self.server.runtime.timeout(delay, self.server.connection_wanted.notified());
        self.reporter.report(State::Retrying, Some(cause), Some(delay));
        let _ = join(self.close(), pause).await;
        self.reporter.edit(|status| status.restarts += 1);
    }

    /// Connects, serves the connection, and returns why it has ended. `Ok` means that the row now counts as asleep.
    async fn run_connection(&mut self, connected_at: &mut Option<Duration>) -> Result<(), Failure> {
        let Server { settings, runtime, connection, established, setup, health, .. } = self.server;
        let resolved = self.secret_commands.settings_for_start(&mut self.login).await?;
        let session = Session::open(resolved, runtime, Some(self.row), self.login.keeper.clone(), Arc::clone(setup))?;
        self.session = Some(Arc::clone(&session));
        self.reporter.edit(|status| status.pid = session.pid());
        self.reporter.report(self.reporter.state(), None, None);

        let mut fetcher = Fetcher::new(&session);
        let mut handshakes = session.handshakes();
        let start = async {
            let log_level = *setup.log_level.lock();
            session.connect().await?;
            // A server may ask the client for its roots before it lists its tools, and a client answers only once its own
            // handshake is over. So what that handshake needs is published first.
            *established.lock() = Some(Arc::clone(&session));
            handshakes.mark_unchanged();
            self.service.announce(&session);
            if *setup.log_level.lock() != log_level {
                restore_log_level(&session).await;
            }
            // `tools` and `status` show what the server says now, and not what its background host remembers.
            if self.server.mode == Mode::Store && settings.role.shared_server().is_some() {
                session.request(Request { method: REFETCH_METHOD, ..Request::default() }).await?;
            }
            Ok::<_, Failure>(fetcher.fetch().await)
        };
        let Ok(started) = runtime.timeout(settings.role.wait_for(settings.startup_timeout), start).await else {
            let timeout = Failure::startup_timeout(settings.startup_timeout);
            return Err(Failure::Lost(format!("{timeout}{}", session.recent_output())));
        };
        let first_list = started?;
        if settings.roots {
            session.first_roots.applied(runtime).await;
        }
        *connected_at = Some(runtime.now());
        if settings.target.remote().is_some() {
            self.log_event("connected");
        }
        health.reset();
        connection.send_modify(|connection| *connection = Ok(Arc::clone(&session)));
        let announce_renewals = async {
            while handshakes.changed().await.is_ok() {
                self.service.announce(&session);
            }
        };
        tokio::select! {
            biased;
            cause = session.inbox.closed() => Err(cause),
            () = announce_renewals => Err(Failure::closed()),
            cause = self.liveness.hang(self.server, &session) => Err(cause),
            never = self.publisher.follow(fetcher, first_list, &mut self.login) => match never {},
            never = report_outages(self.server, &session, self.reporter) => match never {},
            never = self.recorder.follow(&session) => match never {},
            () = idle::leave_when_asked(self.server, &session) => Err(Failure::Stopped),
            () = idle::fall_asleep(self.server, self.service, &session, self.reporter) => Ok(()),
        }
    }
}

/// What calls fail with until the next connection.
fn failure_of_calls(cause: &Failure) -> Failure {
    // In these cases the server is not down, and a call must not bring the next attempt forward.
    let is_waiting = matches!(cause, Failure::LoginNeeded(_) | Failure::Local(_)) || cause.retry_after().is_some();
    if is_waiting { cause.clone() } else { Failure::Lost(format!("the server is down: {cause}")) }
}

/// Takes a ready row out of that state while its requests fail in the transport. Calls are still sent meanwhile.
async fn report_outages(server: &Server, session: &Session, reporter: &Reporter) -> Infallible {
    let Server { settings, runtime, health, .. } = server;
    loop {
        let failure = health.outage().await;
        let delay = settings.reconnect.backoff().next_delay().max(failure.retry_after().unwrap_or_default());
        if reporter.state() == State::Ready {
            tracing::warn!("{}: {failure}; its latest requests have all failed", settings.server_name);
            reporter.report(State::Retrying, Some(&failure), Some(delay));
        }
        // A fetch of the list is repeated until it succeeds, and then makes the row ready again. It starts at once if a
        // call gets through.
        let _ = runtime.timeout(delay, health.end_of_outage()).await;
        session.inbox.tools_changed.send_replace(());
        health.end_of_outage().await;
    }
}
