//! The timer that plugins sleep on, and so the one behind all their timeouts.
//!
//! While the host is paused (by SIGSTOP, Ctrl-Z or a frozen container) the clock goes on, and so do its servers. On
//! waking, a plain timer would fire before anything has read the answers that came in time. So the last stretch of a
//! sleep is waited out in short steps, and a step that ends late does not count.

use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

/// How much of the end of a sleep is watched for pauses. This is also the most time that is left after one.
const WATCHED_STRETCH: Duration = Duration::from_secs(2);
const STEP: Duration = Duration::from_millis(100);
/// A step that ends later than this has been interrupted by a pause.
const TOLERANCE: Duration = Duration::from_millis(50);
/// Timeouts must still fire on a machine that is so busy that every step ends late.
const MAX_EXTENSIONS: u32 = 5;

/// Resolves after `duration`, or later if the host was paused near its end. A sleep of zero lets all other tasks and
/// pending I/O go first.
pub(super) fn sleep(handle: Handle, duration: Duration) -> impl Future<Output = ()> + Send {
    let mut now = Instant::now();
    async move {
        if duration.is_zero() {
            return tokio::task::yield_now().await;
        }
        let Some(mut deadline) = now.checked_add(duration) else { return std::future::pending().await };
        let mut extensions = 0;
        while now < deadline {
            let left = deadline - now;
            let due = now + left.saturating_sub(WATCHED_STRETCH).max(STEP).min(left);
            let step = {
                let _context = handle.enter();
                sleep_until(due)
            };
            step.await;
            now = Instant::now();
            if now - due > TOLERANCE && extensions < MAX_EXTENSIONS {
                deadline = now + (deadline - due) + STEP.min(duration);
                extensions += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blocks the runtime's only thread, and returns how long a sleep that was under way lasts after that.
    fn left_after_a_pause(duration: Duration, pause: Duration) -> Duration {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            let sleeping = tokio::spawn(sleep(Handle::current(), duration));
            tokio::task::yield_now().await;
            std::thread::sleep(pause);
            let resumed = Instant::now();
            sleeping.await.unwrap();
            resumed.elapsed()
        })
    }

    #[test]
    fn a_pause_does_not_count_whether_it_ends_before_or_after_the_deadline() {
        let duration = Duration::from_millis(400);
        for pause in [390, 410, 700].map(Duration::from_millis) {
            assert!(left_after_a_pause(duration, pause) >= duration - STEP);
        }
    }
}
