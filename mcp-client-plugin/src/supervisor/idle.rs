//! Decides when a connected server is put to sleep.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use cordis_sharing::UNUSED_TIMEOUT;
use host_abi::State;

use super::status::Reporter;
use crate::bridge::{Server, ServerService};
use crate::config::Start;
use crate::session::Session;
use crate::stored::Mode;

/// Returns once the row counts as asleep, and its connection is to be closed.
pub async fn fall_asleep(server: &Server, service: &ServerService, session: &Arc<Session>, reporter: &Reporter) {
    let Server { runtime, activity, open_tasks, setup, .. } = server;
    let mut idle_since = runtime.now();
    loop {
        let last_use = activity.last_use();
        let Some(timeout) = timeout(server, last_use.is_some()) else { return pending().await };
        let due = idle_since.max(last_use.unwrap_or_default()) + timeout;
        let now = runtime.now();
        let tasks_expire_at = open_tasks.open_until(now);
        if now < due {
            runtime.sleep(due - now).await;
        } else if activity.has_open_requests() || setup.has_subscriptions() || tasks_expire_at == Some(Duration::MAX) {
            // Subscriptions and tasks are ended by requests too.
            activity.became_idle().await;
        } else if let Some(expiry) = tasks_expire_at {
            let _ = runtime.timeout(expiry - now, activity.became_idle()).await;
        } else if reporter.state() != State::Ready {
            // Sleep would hide the fault, and end the attempts to get over it.
            idle_since = now;
        } else {
            service.prefetch_lists(session).await;
            if reporter.state() == State::Ready && activity.try_to_sleep(last_use) {
                return;
            }
        }
    }
}

/// Returns once a shared server's background host has asked us to leave, and the requests in flight have ended.
pub async fn leave_when_asked(server: &Server, session: &Session) {
    session.closing().await;
    while !server.activity.hold_requests() {
        server.activity.became_idle().await;
    }
}

/// How long the server may be idle. `None` if it is kept.
fn timeout(server: &Server, is_used: bool) -> Option<Duration> {
    if server.mode != Mode::Use || is_used || server.settings.start == Start::Eager {
        return server.idle_timeout;
    }
    Some(server.idle_timeout.map_or(UNUSED_TIMEOUT, |timeout| timeout.min(UNUSED_TIMEOUT)))
}
