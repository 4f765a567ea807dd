//! Decides when a server without clients has been idle for long enough.

use std::time::Duration;

use cordis_host::RowState;
use cordis_sharing::{Idling, UNUSED_TIMEOUT};
use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a server stays after its last client has left, unless its row has an `idleTimeoutMs`.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Usage {
    idling: Idling,
    history: Mutex<History>,
}

struct History {
    start: Start,
    /// When the last request has ended.
    last_request: Option<Instant>,
    last_departure: Instant,
    /// Whether a client has given the server up since the last request.
    is_released: bool,
}

#[derive(Clone, Copy)]
enum Start {
    /// The row's `startupTimeoutMs` limits this.
    UnderWay,
    /// The server runs, but has never listed its tools.
    Unsuccessful,
    ReadyAt(Instant),
}

/// Lives as long as a request is in flight.
pub struct RequestInFlight<'a>(&'a Usage);

impl Drop for RequestInFlight<'_> {
    fn drop(&mut self) {
        self.0.history.lock().last_request = Some(Instant::now());
    }
}

impl Usage {
    pub fn new(idling: Idling) -> Self {
        let history =
            History { start: Start::UnderWay, last_request: None, last_departure: Instant::now(), is_released: false };
        Self { idling, history: Mutex::new(history) }
    }

    pub fn begin_request(&self) -> RequestInFlight<'_> {
        self.history.lock().is_released = false;
        RequestInFlight(self)
    }

    pub fn release(&self) {
        self.history.lock().is_released = true;
    }

    pub fn note_departure(&self) {
        self.history.lock().last_departure = Instant::now();
    }

    pub fn note_state(&self, state: RowState) {
        let mut history = self.history.lock();
        history.start = match (history.start, state) {
            (known @ Start::ReadyAt(_), _) | (known, RowState::Starting) => known,
            (_, RowState::Ready) => Start::ReadyAt(Instant::now()),
            _ => Start::Unsuccessful,
        };
    }

    /// When the server is to end if no client comes before.
    pub fn idle_deadline(&self) -> Instant {
        let History { start, last_request, last_departure, is_released } = *self.history.lock();
        let ready_at = match start {
            _ if is_released => return last_departure,
            Start::UnderWay => return last_departure + DEFAULT_IDLE_TIMEOUT,
            Start::Unsuccessful => return last_departure,
            Start::ReadyAt(instant) => instant,
        };
        let deadline = match self.idling.timeout {
            Some(timeout) => last_request.unwrap_or(ready_at) + timeout,
            None => last_departure + DEFAULT_IDLE_TIMEOUT,
        };
        if last_request.is_some() || self.idling.is_eager { deadline } else { deadline.min(ready_at + UNUSED_TIMEOUT) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Seconds from the start to the deadline, for a client that leaves after 20 s and may make a request after 10 s.
    async fn lifetime(timeout: Option<u64>, is_eager: bool, is_used: bool) -> u64 {
        let began = Instant::now();
        let usage = Usage::new(Idling { timeout: timeout.map(Duration::from_secs), is_eager });
        usage.note_state(RowState::Ready);
        tokio::time::advance(Duration::from_secs(10)).await;
        if is_used {
            usage.begin_request();
        }
        tokio::time::advance(Duration::from_secs(10)).await;
        usage.note_departure();
        (usage.idle_deadline() - began).as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn the_default_counts_from_the_last_client_and_a_given_timeout_from_the_last_request() {
        assert_eq!(lifetime(None, false, true).await, 620);
        assert_eq!(lifetime(Some(100), false, true).await, 110);
        assert_eq!(lifetime(None, false, false).await, 30);
        assert_eq!(lifetime(None, true, false).await, 620);
        assert_eq!(lifetime(Some(100), true, false).await, 100);
    }
}
