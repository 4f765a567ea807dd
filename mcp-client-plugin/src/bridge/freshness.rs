//! Whether the published tools are current. A client that needs them waits while a newer list is fetched.

use std::time::Duration;

use host_abi::Runtime;
use tokio::sync::watch;

/// A list counts as fresh for this long whatever its `ttlMs`, so that a burst of clients causes one fetch.
const MIN_TIME_TO_LIVE: Duration = Duration::from_millis(250);
/// How long clients wait for the new list before they get the old one.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(3);

/// What makes a fetched list stale.
pub struct Validity {
    /// Has seen the server's notices of a change up to the start of the fetch.
    notices: watch::Receiver<()>,
    /// On the clock of [`Runtime::now`].
    expires_at: Option<Duration>,
}

impl Validity {
    pub fn new(notices: watch::Receiver<()>, time_to_live: Option<Duration>, now: Duration) -> Self {
        Self { notices, expires_at: time_to_live.map(|lifetime| now.saturating_add(lifetime.max(MIN_TIME_TO_LIVE))) }
    }

    /// Whether the server has announced a change that the list may lack.
    pub fn has_notice(&self) -> bool {
        self.notices.has_changed().unwrap_or(false)
    }

    pub fn is_stale(&self, now: Duration) -> bool {
        self.has_notice() || self.expires_at.is_some_and(|expiry| expiry <= now)
    }
}

#[derive(Default)]
enum State {
    /// There is no connection, or a fetch has failed and will be repeated anyway.
    #[default]
    Suspended,
    Published(Validity),
    /// A client has asked for a new list. All clients wait for it until this time.
    AwaitedUntil(Duration),
}

#[derive(Default)]
pub struct Freshness(watch::Sender<State>);

impl Freshness {
    /// Notes that a list has been published, and lets the waiting clients go on.
    pub fn renew(&self, validity: Validity) {
        self.0.send_replace(State::Published(validity));
    }

    /// Notes that no new list can be had for now, so that no client waits for one.
    pub fn suspend(&self) {
        self.0.send_replace(State::Suspended);
    }

    /// Returns at once if the list is fresh. Otherwise it asks for a new one, and waits a limited time for it.
    pub async fn ensure(&self, runtime: &Runtime) {
        let now = runtime.now();
        let deadline = now + REFRESH_TIMEOUT;
        self.replace_if(|validity| validity.is_stale(now), deadline, runtime).await;
        // That fetch may have begun before the notice that this client has caused. A second one has not.
        self.replace_if(Validity::has_notice, deadline, runtime).await;
    }

    async fn replace_if(&self, is_stale: impl Fn(&Validity) -> bool, own_deadline: Duration, runtime: &Runtime) {
        self.0.send_if_modified(|state| {
            let needs_fetch = matches!(state, State::Published(validity) if is_stale(validity));
            if needs_fetch {
                *state = State::AwaitedUntil(runtime.now() + REFRESH_TIMEOUT);
            }
            needs_fetch
        });
        let State::AwaitedUntil(deadline) = *self.0.borrow() else { return };
        let mut changes = self.0.subscribe();
        // Another client may ask for the next fetch before this one sees the end of the current one.
        let fetched = changes.wait_for(|state| !matches!(state, State::AwaitedUntil(same) if *same == deadline));
        let _ = runtime.timeout(deadline.min(own_deadline).saturating_sub(runtime.now()), fetched).await;
    }

    /// Waits until a client asks for a new list.
    pub async fn demand(&self) {
        let _ = self.0.subscribe().wait_for(|state| matches!(state, State::AwaitedUntil(_))).await;
    }
}
