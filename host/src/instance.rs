//! One run of a row's plugin, from its start to its awaited disposal.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RArc, ROk, RStr, RString, RVec};
use async_ffi::FfiFuture;
use host_abi::{State, Status, raw};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::RowState;
use crate::catalog::{Entry, Origin};
use crate::lend::{Lender, Tasks};
use crate::listener::{Listener, Observer, without_unwinding};
use crate::loader::{Recipe, Row};
use crate::pinned::PinState;
use crate::publisher::Publisher;
use crate::registry::Registry;
use crate::text::safe_line;

/// How long calls in flight get to finish when their row is replaced or removed.
pub(crate) const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long cancelled calls get to tell their servers.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(100);

/// What all instances of a host share.
pub(crate) struct Services {
    pub(crate) lender: Arc<Lender>,
    pub(crate) registry: Registry<Instance>,
    /// Signals each change of any instance's state.
    pub(crate) states: watch::Sender<()>,
    pub(crate) client: watch::Sender<ClientState>,
    pub(crate) observers: Mutex<Vec<Weak<dyn Observer>>>,
    pub(crate) shutdown: CancellationToken,
}

/// Whom the host runs for.
#[derive(Clone)]
pub(crate) enum ClientState {
    Expected,
    /// The program's description of it, and the way to it.
    Known(Option<String>, Listener),
}

impl Default for ClientState {
    fn default() -> Self {
        Self::Known(None, Listener::default())
    }
}

pub(crate) struct Instance {
    pub(crate) slot: u64,
    pub(crate) origin: Arc<Origin>,
    pub(crate) recipe: Arc<Recipe>,
    services: Arc<Services>,
    report: Mutex<Report>,
    pub(crate) pin_state: Mutex<PinState>,
    /// What takes its requests other than tool calls, once its plugin has offered that.
    service: watch::Sender<Option<Arc<raw::ServiceRef>>>,
    /// How the first attempt ended.
    pub(crate) attempt: SetOnce<Result<(), String>>,
    /// Set once it has published tools, or its first attempt has ended.
    pub(crate) listed: SetOnce<()>,
    pub(crate) calls: TaskTracker,
    /// The host wants it gone.
    pub(crate) retired: CancellationToken,
    /// Its calls in flight are to fail.
    pub(crate) cut_off: CancellationToken,
    /// Its plugin is to clean up.
    stopping: CancellationToken,
    /// Nothing of it is left, and what its plugin still does has no effect.
    pub(crate) stopped: CancellationToken,
    /// Its tools stay listed until its successor has its own.
    pub(crate) has_successor: AtomicBool,
    /// Set before it is retired, if that is because the config no longer has its settings.
    pub(crate) is_outdated: AtomicBool,
}

#[derive(Clone)]
pub(crate) struct Report {
    pub(crate) state: RowState,
    pub(crate) status: Status,
    pub(crate) made: Instant,
}

impl Instance {
    pub(crate) fn new(
        services: &Arc<Services>,
        slot: u64,
        row: &Row,
        namespace: Option<&str>,
        recipe: Arc<Recipe>,
    ) -> Arc<Self> {
        Arc::new(Self {
            slot,
            origin: Arc::new(Origin {
                id: row.id().into(),
                name: row.public_name().into(),
                namespace: namespace.map(Into::into),
            }),
            service: watch::Sender::default(),
            recipe,
            services: Arc::clone(services),
            report: Mutex::new(Report { state: RowState::Starting, status: Status::default(), made: Instant::now() }),
            pin_state: Mutex::new(PinState { pins: row.pins.clone(), ..PinState::default() }),
            attempt: SetOnce::new(),
            listed: SetOnce::new(),
            calls: TaskTracker::new(),
            retired: services.shutdown.child_token(),
            cut_off: CancellationToken::new(),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
            has_successor: AtomicBool::new(false),
            is_outdated: AtomicBool::new(false),
        })
    }

    pub(crate) fn publisher(self: &Arc<Self>) -> Publisher<'_, Self> {
        Publisher {
            registry: &self.services.registry,
            slot: self.slot,
            origin: &self.origin,
            instance: Arc::downgrade(self),
            state: &self.pin_state,
        }
    }

    /// Removes all that its row has published.
    fn withdraw(&self) {
        // This outlives the lock, because dropping a generation runs the plugin's code, which may call back.
        let _generation = self.services.registry.generation(self.slot);
        let mut pin_state = self.pin_state.lock();
        pin_state.entries.clear();
        self.services.registry.withdraw(self.slot, None);
    }

    /// Counts a request as in flight for as long as the token lives. `None` once the instance takes no more.
    pub(crate) fn admit(&self) -> Option<TaskTrackerToken> {
        // The token is taken first, so that a drain that starts after the check sees this request.
        let token = self.calls.token();
        (!self.calls.is_closed()).then_some(token)
    }

    /// Its plugin's service, if one has been offered.
    pub(crate) fn offered_service(&self) -> Option<Arc<raw::ServiceRef>> {
        self.service.borrow().clone()
    }

    /// Waits for its plugin's service, until the first attempt has ended.
    pub(crate) async fn service(&self) -> Option<Arc<raw::ServiceRef>> {
        let mut offers = self.service.subscribe();
        tokio::select! {
            _ = offers.wait_for(Option::is_some) => {}
            _ = self.attempt.wait() => {}
        }
        self.offered_service()
    }

    pub(crate) fn report(&self) -> Report {
        self.report.lock().clone()
    }

    pub(crate) fn state(&self) -> RowState {
        self.report.lock().state
    }

    pub(crate) fn set_report(&self, state: RowState, mut status: Status) {
        status.error = status.error.as_deref().map(safe_line);
        status.protocol = status.protocol.as_deref().map(safe_line);
        let before = std::mem::replace(&mut *self.report.lock(), Report { state, status, made: Instant::now() });
        if !matches!(state, RowState::Starting | RowState::Waiting) {
            self.end_attempt();
        }
        if before.state != state {
            self.services.states.send_replace(());
        }
    }

    /// Ends the first attempt with the current state. Tools that a predecessor left listed go now at the latest.
    pub(crate) fn end_attempt(&self) {
        if self.attempt.initialized() {
            return;
        }
        self.services.registry.withdraw(self.slot, Some(self));
        let Report { state, status, .. } = self.report();
        let _ = self.attempt.set(if state.is_healthy() {
            Ok(())
        } else {
            Err(status.error.unwrap_or_else(|| state.to_string()))
        });
        let _ = self.listed.set(());
    }

    /// Runs the plugin until the instance is retired or fails.
    pub(crate) async fn run(self: &Arc<Self>) {
        let tasks = Tasks::new();
        let link = Link { instance: Arc::clone(self), runtime: self.services.lender.lend(&tasks) };
        let mut running_plugin =
            Some(self.recipe.library.run(&self.recipe.settings, raw::RowRef::from_ptr(RArc::new(link), TD_Opaque)));
        let failure = {
            let mut retirement = std::pin::pin!(self.drain());
            loop {
                tokio::select! {
                    () = &mut retirement => break None,
                    cause = tasks.failure() => break Some(cause),
                    ended = finish(&mut running_plugin), if running_plugin.is_some() => match ended {
                        Err(cause) => break Some(cause),
                        Ok(()) if self.state() == RowState::Starting => self.set_report(RowState::Ready, Status::ready()),
                        Ok(()) => {}
                    },
                }
            }
        };
        self.calls.close();
        // Before the clean-up, which may take long: meanwhile the row must not pass for ready.
        if let Some(cause) = failure {
            tracing::error!("row {} has failed: {}", safe_line(&self.origin.id), safe_line(&cause));
            self.withdraw();
            self.set_report(
                RowState::Failed,
                Status { state: State::Failed, error: Some(cause.into()), ..Status::default() },
            );
        }
        self.cut_off.cancel();
        let _ = timeout(CANCEL_TIMEOUT, self.calls.wait()).await;
        self.stopping.cancel();
        let disposal_timeout = self.recipe.disposal_timeout;
        match timeout(disposal_timeout, finish(&mut running_plugin)).await {
            Ok(Ok(())) => {}
            Ok(Err(cause)) => {
                tracing::warn!("row {}: its clean-up failed: {}", safe_line(&self.origin.id), safe_line(&cause))
            }
            Err(_) => {
                tracing::warn!(
                    "row {}: its clean-up was cut short after {disposal_timeout:?}",
                    safe_line(&self.origin.id)
                )
            }
        }
        drop(running_plugin);
        // The service holds a link to this instance, so the two would keep each other alive.
        self.service.send_replace(None);
        tasks.end().await;
    }

    /// The error of a call that [`cut_off`](Self::cut_off) ends.
    pub(crate) fn why_cut_off(&self) -> String {
        match self.report() {
            Report { state: RowState::Failed, status: Status { error: Some(cause), .. }, .. } => {
                format!("row {} has failed: {cause}", self.origin.id)
            }
            _ => format!("row {} was stopped before the call ended", self.origin.id),
        }
    }

    async fn drain(&self) {
        self.retired.cancelled().await;
        self.calls.close();
        if !self.has_successor.load(Ordering::SeqCst) {
            self.withdraw();
        }
        self.services.shutdown.run_until_cancelled(timeout(DRAIN_TIMEOUT, self.calls.wait())).await;
    }

    /// The last step, whether the plugin ever ran or not.
    pub(crate) fn mark_stopped(&self) {
        if !self.has_successor.load(Ordering::SeqCst) {
            self.withdraw();
        }
        let _ = self.attempt.set(Err("it was stopped".into()));
        let _ = self.listed.set(());
        self.stopped.cancel();
    }
}

async fn finish(running_plugin: &mut Option<raw::Promise<()>>) -> Result<(), RString> {
    let Some(running) = running_plugin else { return Ok(()) };
    let ended = running.await;
    *running_plugin = None;
    ended.into_result()
}

/// The plugin's view of its instance.
#[derive(Clone)]
struct Link {
    instance: Arc<Instance>,
    runtime: raw::RuntimeRef,
}

impl Link {
    fn live(&self) -> Option<&Arc<Instance>> {
        Some(&self.instance).filter(|instance| !instance.calls.is_closed())
    }
}

impl raw::RowApi for Link {
    fn runtime(&self) -> raw::RuntimeRef {
        self.runtime.clone()
    }

    fn publish(&self, definitions: RVec<raw::Entry>, tools: raw::ToolsRef) -> raw::Outcome<()> {
        self.publish_with_own_names(definitions, RVec::new(), tools)
    }

    fn withdraw(&self) {
        if let Some(instance) = self.live() {
            instance.withdraw();
        }
    }

    fn report(&self, status: RStr<'_>) {
        if let (Some(instance), Ok(status)) = (self.live(), serde_json::from_str::<Status>(&status)) {
            instance.set_report(status.state.into(), status);
        }
    }

    fn stopping(&self) -> FfiFuture<()> {
        FfiFuture::new(self.instance.stopping.clone().cancelled_owned())
    }

    fn publish_with_own_names(
        &self,
        definitions: RVec<raw::Entry>,
        own_names: RVec<RString>,
        runner: raw::ToolsRef,
    ) -> raw::Outcome<()> {
        let Some(instance) = self.live() else { return ROk(()) };
        let mut own_names = own_names.into_iter();
        let tool = |definition| Entry::new(&instance.origin, definition, &own_names.next().unwrap_or_default());
        let published = instance.publisher().publish_tools(definitions.into_iter().map(tool).collect(), runner);
        if published.is_ok() {
            let _ = instance.listed.set(());
        }
        published.map_err(Into::into).into()
    }

    fn publish_entries(&self, kind: RStr<'_>, entries: RVec<raw::Entry>) {
        if let Some(instance) = self.live() {
            let entries = entries.into_iter().map(|entry| Entry::new(&instance.origin, entry, "")).collect();
            instance.publisher().publish_entries(&kind, entries);
        }
    }

    fn offer(&self, service: raw::ServiceRef) {
        if let Some(instance) = self.live() {
            instance.service.send_replace(Some(Arc::new(service)));
        }
    }

    fn notify(&self, method: RStr<'_>, params: RStr<'_>) {
        let Some(instance) = self.live() else { return };
        let observers: Vec<_> = instance.services.observers.lock().iter().filter_map(Weak::upgrade).collect();
        for observer in observers {
            without_unwinding(|| observer.notice(&instance.origin.name, &method, &params));
        }
    }

    fn is_outdated(&self) -> bool {
        self.instance.is_outdated.load(Ordering::SeqCst)
    }

    fn client(&self) -> FfiFuture<raw::Client> {
        let mut states = self.instance.services.client.subscribe();
        let instance = Arc::clone(&self.instance);
        FfiFuture::new(async move {
            loop {
                if let ClientState::Known(description, listener) = states.borrow_and_update().clone() {
                    let description = description.map(Into::into).into();
                    return raw::Client { description, caller: listener.for_row(&instance.origin.name).into() };
                }
                let _ = states.changed().await;
            }
        })
    }
}
