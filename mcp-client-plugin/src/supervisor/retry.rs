//! Decides whether and when a row connects again. It reads no clock.

use std::time::Duration;

use crate::backoff::Backoff;
use crate::config::Settings;
use crate::failure::Failure;

/// The delays while the host lacks descriptors, memory or processes.
const SHORTAGE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

pub enum Decision {
    /// Try again after this delay, as the attempt with this number in the budget.
    Retry(Duration, u32),
    /// The budget of a remote row is spent, and it tries again after this delay all the same.
    KeepTrying(Duration),
    /// The server has asked for a delay, or the cause lies in the host. That costs no attempt and is no restart.
    Postpone(Duration),
    /// The budget is spent.
    GiveUp,
    /// `reconnect.enabled` is false.
    StayDown,
}

pub struct RetryPolicy<'a> {
    settings: &'a Settings,
    budget: Backoff,
    shortages: Backoff,
    /// Keeps a server that always says `Retry-After: 0` from being asked without pause.
    postponements: Backoff,
}

impl<'a> RetryPolicy<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let backoff = settings.reconnect.backoff();
        Self { settings, budget: backoff.clone(), shortages: SHORTAGE_BACKOFF, postponements: backoff }
    }

    /// `uptime` is how long the connection has worked before it failed.
    pub fn after(&mut self, cause: &Failure, uptime: Duration) -> Decision {
        let reconnect = &self.settings.reconnect;
        if uptime >= reconnect.max_delay_ms.0 {
            self.budget.reset();
        }
        if matches!(cause, Failure::Local(_)) {
            return Decision::Postpone(self.shortages.next_delay());
        }
        self.shortages.reset();
        if !reconnect.enabled {
            return Decision::StayDown;
        }
        if let Some(asked) = cause.retry_after() {
            return Decision::Postpone(asked.max(self.postponements.next_delay()));
        }
        self.postponements.reset();
        let delay = self.budget.next_delay();
        if self.budget.attempts() <= reconnect.max_attempts {
            Decision::Retry(delay, self.budget.attempts())
        } else if self.settings.target.remote().is_some() {
            Decision::KeepTrying(reconnect.max_delay_ms.0)
        } else {
            Decision::GiveUp
        }
    }
}
