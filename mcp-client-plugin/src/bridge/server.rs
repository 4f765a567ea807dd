//! What a row's calls and its supervisor share. It outlasts connections and tool lists.

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use host_abi::{ReportedError, Runtime};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::activity::Activity;
use super::burst::Burst;
use super::freshness::Freshness;
use super::health::Health;
use super::limit::{CallLimit, Permit};
use super::open_tasks::OpenTasks;
use crate::config::{Settings, Target};
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::output_schema::Obstacle;
use crate::session::{Reply, Session};
use crate::setup::Setup;
use crate::stored::Mode;

/// A call that gets its permit with less time left than this is not sent. Calls that were queued together expire
/// together, and would otherwise all reach the server just before they time out.
const MIN_TIME_LEFT: Duration = Duration::from_millis(50);

pub struct Server {
    pub settings: Arc<Settings>,
    pub runtime: Runtime,
    /// The connection that takes calls, or why there is none. Each attempt to connect ends by setting it.
    pub connection: watch::Sender<Result<Arc<Session>, Failure>>,
    /// The connection whose handshake is over. It takes requests other than calls while its tools are still fetched.
    pub established: Mutex<Option<Arc<Session>>>,
    /// Signals that a call waits for the next attempt to connect.
    pub connection_wanted: Notify,
    /// Whether the server has listed its tools since the row was last asleep, or why it has not.
    pub tools: Mutex<Result<(), Failure>>,
    pub mode: Mode,
    /// The row's `idleTimeoutMs`, if the program lets rows sleep.
    pub idle_timeout: Option<Duration>,
    pub activity: Activity,
    pub open_tasks: OpenTasks,
    pub setup: Arc<Setup>,
    pub health: Health,
    pub freshness: Freshness,
    pub limit: Option<CallLimit>,
    pub(super) burst: Burst,
    /// The tools whose results have gone unchecked, with the kind of cause, so that each is warned of once.
    unchecked: Mutex<HashSet<(String, Discriminant<Obstacle>)>>,
}

impl Server {
    pub fn new(settings: Settings, runtime: &Runtime) -> Self {
        let mode = Mode::of(runtime);
        let idle_timeout = settings.idle_timeout.filter(|_| mode == Mode::Use);
        Self {
            tools: Mutex::new(Err(Failure::Lost("it has not listed its tools yet".into()))),
            mode,
            idle_timeout,
            activity: Activity::new(idle_timeout.map(|_| runtime.clone())),
            open_tasks: OpenTasks::default(),
            limit: settings.max_concurrent_calls.map(|limit| CallLimit::new(&settings.target, limit)),
            settings: Arc::new(settings),
            runtime: runtime.clone(),
            connection: watch::Sender::new(Err(Failure::Lost("it has not connected yet".into()))),
            established: Mutex::default(),
            connection_wanted: Notify::new(),
            setup: Arc::default(),
            health: Health::default(),
            freshness: Freshness::default(),
            burst: Burst::default(),
            unchecked: Mutex::default(),
        }
    }

    /// Waits until `maxConcurrentCalls` allows one more call. `None` for a row without that limit.
    pub(super) async fn permit(&self) -> Result<Option<Arc<Permit>>, Failure> {
        let Some(limit) = &self.limit else { return Ok(None) };
        let timeout = self.settings.call_timeout;
        let longest_wait = timeout - MIN_TIME_LEFT.min(timeout / 10);
        let queued_at = self.runtime.now();
        // Boxed, so that it does not enlarge the future of a call without a limit.
        match Box::pin(self.runtime.timeout(longest_wait, limit.acquire())).await {
            Ok(permit) if self.runtime.now() - queued_at <= longest_wait => Ok(Some(Arc::new(permit?))),
            _ => Err(Failure::NoTurn(timeout)),
        }
    }

    pub(super) async fn session(&self) -> Result<Arc<Session>, Failure> {
        let current = self.connection.borrow().clone();
        if current.is_err() && self.reconnects_on_demand() { Box::pin(self.next_session(None)).await } else { current }
    }

    /// A proxy's timeout often cuts an event stream while its server is up, so a call reconnects without a delay.
    pub(super) fn reconnects_on_demand(&self) -> bool {
        let uses_sse = matches!(self.settings.target, Target::Sse(_)) || self.setup.uses_sse.load(Relaxed);
        uses_sse && self.settings.reconnect.enabled
    }

    /// The connection that replaces the `lost` one. If there is none yet, the outcome of one attempt, made at once.
    pub(super) async fn next_session(&self, lost: Option<&Arc<Session>>) -> Result<Arc<Session>, Failure> {
        let mut connection = self.connection.subscribe();
        let is_lost = |session: &Arc<Session>| lost.is_some_and(|lost| Arc::ptr_eq(lost, session));
        let replacement = connection.wait_for(|current| !current.as_ref().is_ok_and(is_lost)).await;
        if replacement.is_ok_and(|current| matches!(*current, Err(Failure::Lost(_)))) {
            self.connection_wanted.notify_one();
            let _ = connection.changed().await;
        }
        connection.borrow().clone()
    }

    /// Without an idle timeout, a server that has been used is never put to sleep, so its tasks need no tracking.
    pub(super) fn note_tasks(&self, method: &str, params: &str, outcome: &Result<Reply, Failure>) {
        if self.idle_timeout.is_some() {
            self.open_tasks.note(method, params, outcome.as_ref(), self.runtime.now());
        }
    }

    /// The failure of a request whose time is up.
    pub(super) fn time_out(&self, is_sent: bool) -> Failure {
        // Time spent waiting for a permit or a connection says nothing about the server.
        if is_sent {
            self.health.note_timeout();
        }
        Failure::call_timeout(self.settings.call_timeout)
    }

    /// Tells the host what has become of a request. `is_sent` is false if it has never got a connection.
    pub(super) fn failure_for_host(&self, failure: &Failure, is_sent: bool) -> host_abi::Failure {
        let summary = format!("{}: {failure}", self.settings.server_name);
        match failure {
            Failure::Timeout { .. } => host_abi::Failure::TimedOut(summary),
            // An error of the server is then its answer to the handshake, not to this request.
            _ if !is_sent => host_abi::Failure::Refused(summary),
            _ if let Some(error) = failure.answer() => {
                let data = error.data_json().map(Into::into);
                let error = ReportedError { code: error.code, message: error.message.clone(), data };
                let of_background_host =
                    self.settings.role.shared_server().and_then(|_| cordis_sharing::decode_failure(&error));
                of_background_host.unwrap_or(host_abi::Failure::Reported { summary, error })
            }
            _ => host_abi::Failure::Other(summary),
        }
    }

    pub(super) fn warn_of_unchecked_result(&self, tool: &str, obstacle: &Obstacle) {
        if self.unchecked.lock().insert((tool.into(), discriminant(obstacle))) {
            let name = &self.settings.server_name;
            tracing::warn!("{name}: a result of {} is not checked against its outputSchema: {obstacle}", excerpt(tool));
        }
    }
}
