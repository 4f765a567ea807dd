//! How long to wait before trying again. It reads no clock.

use std::time::Duration;

/// Delays that double up to a ceiling, and start over after a success that lasted as long as the ceiling.
#[derive(Debug, Clone)]
pub struct Backoff {
    initial: Duration,
    ceiling: Duration,
    attempts: u32,
}

impl Backoff {
    pub const fn new(initial: Duration, ceiling: Duration) -> Self {
        Self { initial, ceiling, attempts: 0 }
    }

    /// How many delays have been handed out in a row.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    pub fn reset(&mut self) {
        self.attempts = 0;
    }

    /// The delay before the next attempt, after one that failed at once.
    pub fn next_delay(&mut self) -> Duration {
        self.after(Duration::ZERO)
    }

    /// The delay before the next attempt, after one that worked for `uptime`.
    pub fn after(&mut self, uptime: Duration) -> Duration {
        if uptime >= self.ceiling {
            self.reset();
        }
        let delay = self.initial.saturating_mul(2_u32.saturating_pow(self.attempts)).min(self.ceiling);
        self.attempts = self.attempts.saturating_add(1);
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_to_the_ceiling_and_a_long_run_resets_them() {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
        let mut after = |seconds| backoff.after(Duration::from_secs(seconds)).as_millis();
        assert_eq!([0, 2, 29, 0, 0, 0, 0].map(&mut after), [500, 1000, 2000, 4000, 8000, 16000, 30000]);
        assert!((0..100).all(|_| after(0) == 30000));
        assert_eq!([30, 0].map(after), [500, 1000]);
    }
}
