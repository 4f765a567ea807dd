//! Whether a row's server is in use, and whether it is awake.
//!
//! A request is counted before it looks whether the server is awake, and the server is put to sleep only while none is
//! counted. So a request either keeps the server awake, or finds it asleep before anything has been sent.

use std::time::Duration;

use host_abi::Runtime;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    /// Requests are sent, or fail because the server is down.
    #[default]
    Awake,
    Asleep,
    /// The server is being started, and requests wait for the outcome.
    Waking,
}

#[derive(Default)]
struct Requests {
    open: usize,
    /// Those of the open ones that wait for the server to wake.
    waiting: usize,
    /// Whether one has used the server since it was last asleep.
    has_used: bool,
    /// When the last of those ended.
    last_use: Duration,
    /// How often the row has been put to sleep.
    sleeps: u64,
}

pub struct Activity {
    requests: Mutex<Requests>,
    phase: watch::Sender<Phase>,
    /// Signals that the last open request has ended.
    became_idle: Notify,
    /// Only a row with an idle timeout reads the clock for each request.
    clock: Option<Runtime>,
}

/// Keeps the server from being put to sleep, until it is dropped.
pub struct OpenRequest<'a> {
    activity: &'a Activity,
    is_use: bool,
}

impl Activity {
    pub fn new(clock: Option<Runtime>) -> Self {
        Self { requests: Mutex::default(), phase: watch::Sender::default(), became_idle: Notify::new(), clock }
    }

    /// Counts a request that uses the server.
    pub fn begin_use(&self) -> OpenRequest<'_> {
        self.begin(true)
    }

    /// Counts a request that clients make of every server, and that is therefore no sign of use.
    pub fn begin_routine(&self) -> OpenRequest<'_> {
        self.begin(false)
    }

    fn begin(&self, is_use: bool) -> OpenRequest<'_> {
        let mut requests = self.requests.lock();
        requests.open += 1;
        requests.has_used |= is_use;
        OpenRequest { activity: self, is_use }
    }

    pub fn is_awake(&self) -> bool {
        *self.phase.borrow() == Phase::Awake
    }

    /// Has the server started, and waits until that attempt has ended, however it ends.
    pub async fn wake(&self) {
        let _waiting = WaitingRequest::begin(self);
        self.begin_waking();
        let _ = self.phase.subscribe().wait_for(|phase| *phase == Phase::Awake).await;
    }

    pub fn begin_waking(&self) {
        self.change_phase(Phase::Asleep, Phase::Waking);
    }

    /// Lets the waiting requests go on.
    pub fn finish_waking(&self) {
        self.change_phase(Phase::Waking, Phase::Awake);
    }

    /// Lets the waiting requests go on, because the row stops.
    pub fn stop(&self) {
        self.phase.send_replace(Phase::Awake);
    }

    fn change_phase(&self, from: Phase, to: Phase) {
        self.phase.send_if_modified(|phase| {
            let applies = *phase == from;
            if applies {
                *phase = to;
            }
            applies
        });
    }

    /// Waits until a request needs the sleeping server.
    pub async fn wanted(&self) {
        let _ = self.phase.subscribe().wait_for(|phase| *phase != Phase::Asleep).await;
    }

    pub fn sleeps(&self) -> u64 {
        self.requests.lock().sleeps
    }

    /// When the server was last used, if it has been since it was last asleep.
    pub fn last_use(&self) -> Option<Duration> {
        let requests = self.requests.lock();
        requests.has_used.then_some(requests.last_use)
    }

    pub fn has_open_requests(&self) -> bool {
        self.requests.lock().open > 0
    }

    /// Waits until no request is open, apart from those that wait for a wake. It may also return for an earlier such moment.
    pub async fn became_idle(&self) {
        self.became_idle.notified().await;
    }

    /// Has later requests wake the server, unless a request is open or has used it since `last_use` was read.
    pub fn try_to_sleep(&self, last_use: Option<Duration>) -> bool {
        let mut requests = self.requests.lock();
        let is_idle = requests.open == 0 && requests.has_used.then_some(requests.last_use) == last_use;
        if is_idle {
            self.enter_sleep(&mut requests);
        }
        is_idle
    }

    /// Has later requests wake the server. This is for a row that has no connection.
    pub fn sleep(&self) {
        self.enter_sleep(&mut self.requests.lock());
    }

    /// Has all requests that have not been sent yet wait for the next connection. Returns whether no other is open.
    pub fn hold_requests(&self) -> bool {
        let mut requests = self.requests.lock();
        if self.is_awake() {
            self.enter_sleep(&mut requests);
        }
        if requests.waiting > 0 {
            self.begin_waking();
        }
        requests.open <= requests.waiting
    }

    fn enter_sleep(&self, requests: &mut Requests) {
        requests.has_used = false;
        requests.sleeps += 1;
        self.phase.send_replace(Phase::Asleep);
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let Activity { requests, became_idle, clock, .. } = self.activity;
        let mut requests = requests.lock();
        requests.open -= 1;
        if self.is_use
            && let Some(clock) = clock
        {
            requests.last_use = clock.now();
        }
        if requests.open <= requests.waiting {
            became_idle.notify_one();
        }
    }
}

/// Counts a request as waiting for the server to wake, until it is dropped.
struct WaitingRequest<'a>(&'a Activity);

impl<'a> WaitingRequest<'a> {
    fn begin(activity: &'a Activity) -> Self {
        let mut requests = activity.requests.lock();
        requests.waiting += 1;
        if requests.open <= requests.waiting {
            activity.became_idle.notify_one();
        }
        Self(activity)
    }
}

impl Drop for WaitingRequest<'_> {
    fn drop(&mut self) {
        self.0.requests.lock().waiting -= 1;
    }
}
