//! When the published list expires. An expired list is fetched again only once a client needs it.

use std::time::Duration;

use host_abi::Runtime;
use tokio::sync::watch;

/// A list counts as fresh for this long whatever its `ttlMs`, so that a burst of clients causes one fetch.
const MIN_TIME_TO_LIVE: Duration = Duration::from_millis(250);
/// How long clients wait for the new list before they get the old one.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(3);

/// The times are those of [`Runtime::now`].
#[derive(Clone, Copy, Default)]
enum State {
    /// The list has no time to live, or a fetch has failed and will be repeated anyway.
    #[default]
    NoExpiry,
    ExpiresAt(Duration),
    /// A client has asked for a new list. All clients wait for it until this time.
    AwaitedUntil(Duration),
}

#[derive(Default)]
pub struct Freshness(watch::Sender<State>);

impl Freshness {
    /// Notes that a list has been published, and lets the waiting clients go on.
    pub fn renew(&self, time_to_live: Option<Duration>, runtime: &Runtime) {
        self.0.send_replace(match time_to_live {
            Some(lifetime) => State::ExpiresAt(runtime.now().saturating_add(lifetime.max(MIN_TIME_TO_LIVE))),
            None => State::NoExpiry,
        });
    }

    /// Notes that no new list can be had for now, so that no client waits for one.
    pub fn suspend(&self) {
        self.0.send_replace(State::NoExpiry);
    }

    /// Returns at once if the list is fresh. Otherwise it asks for a new one, and waits a limited time for it.
    pub async fn ensure(&self, runtime: &Runtime) {
        let now = runtime.now();
        self.0.send_if_modified(|state| {
            let has_expired = matches!(*state, State::ExpiresAt(expiry) if expiry <= now);
            if has_expired {
                *state = State::AwaitedUntil(now + REFRESH_TIMEOUT);
            }
            has_expired
        });
        let State::AwaitedUntil(deadline) = *self.0.borrow() else { return };
        let mut changes = self.0.subscribe();
        let fetched = changes.wait_for(|state| !matches!(state, State::AwaitedUntil(_)));
        let _ = runtime.timeout(deadline.saturating_sub(now), fetched).await;
    }

    /// Waits until a client asks for a new list.
    pub async fn demand(&self) {
        let _ = self.0.subscribe().wait_for(|state| matches!(state, State::AwaitedUntil(_))).await;
    }
}
