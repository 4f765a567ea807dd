//! A server's own requests, and the choice of the caller who answers each.
//!
//! A legacy request does not say which call it belongs to, and it must never reach another person than that call's.

use std::convert::Infallible;
use std::time::Duration;

use host_abi::Caller;
use mcp_wire::Message;
use tokio::sync::{mpsc, oneshot};

/// How long after a call was cancelled a request of the server's may still belong to it.
const LATE_REQUEST_WINDOW: Duration = Duration::from_secs(10);

/// A request of the server's.
pub struct Question {
    pub request: Message,
    /// Nobody, unless it is clear whom to ask.
    pub caller: Caller,
    /// Closes once every call that the request may belong to has ended.
    pub calls: mpsc::Receiver<Infallible>,
    /// Resolves if the server withdraws the request.
    pub withdrawn: oneshot::Receiver<()>,
}

/// The questions that have not been answered yet, by their ids as JSON.
#[derive(Default)]
pub struct OpenQuestions(Vec<(String, oneshot::Sender<()>)>);

impl OpenQuestions {
    /// Returns the question's [`Question::withdrawn`].
    pub fn add(&mut self, id: &str) -> oneshot::Receiver<()> {
        self.0.retain(|(_, withdraw)| !withdraw.is_closed());
        let (withdraw, withdrawn) = oneshot::channel();
        self.0.push((id.into(), withdraw));
        withdrawn
    }

    /// Returns whether the question was still open.
    pub fn withdraw(&mut self, id: &str) -> bool {
        let Some(position) = self.0.iter().position(|(open, _)| open == id) else { return false };
        let (_, withdraw) = self.0.swap_remove(position);
        withdraw.send(()).is_ok()
    }
}

/// Whose calls were cancelled lately.
///
/// The only question is whether anybody other than a given audience has cancelled one. So it is enough to keep the
/// latest cancellation, and the latest one of a different audience.
#[derive(Default)]
pub struct RecentCancellations {
    latest: Option<Cancellation>,
    latest_of_another: Option<Cancellation>,
}

#[derive(Clone, Copy)]
struct Cancellation {
    audience: Option<u64>,
    at: Duration,
}

impl RecentCancellations {
    pub fn add(&mut self, caller: &Caller, now: Duration) {
        let audience = caller.audience();
        let previous = self.latest.replace(Cancellation { audience, at: now });
        if previous.is_some_and(|previous| previous.audience != audience) {
            self.latest_of_another = previous;
        }
    }

    pub fn has_other_than(&self, caller: &Caller, now: Duration) -> bool {
        let mut kept = self.latest.iter().chain(&self.latest_of_another);
        kept.any(|cancelled| cancelled.audience != caller.audience() && now - cancelled.at < LATE_REQUEST_WINDOW)
    }
}
