//! A request on its way, and what happens when its sender gives up.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use host_abi::Task;
use mcp_wire::{Message, json};
use tokio::sync::oneshot;

use super::Session;
use crate::inbox::Answer;
use crate::negotiated::NegotiatedSession;

/// How long the answer to a request is still awaited, if it matters, after its caller has given up.
const LATE_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// Something that must live for as long as the server may be running a request, such as its place under a limit.
pub type Reservation = Arc<dyn Any + Send + Sync>;

/// Cancels the request if it is dropped before the answer has come.
pub struct OpenRequest<'a> {
    pub session: &'a Session,
    pub negotiated: &'a Arc<NegotiatedSession>,
    pub id: u64,
    /// `None` once the answer has been taken.
    pub answered: Option<oneshot::Receiver<Answer>>,
    pub is_cancellable: bool,
    /// Whether the answer may be a task that only we know of, and so must cancel.
    pub creates_our_task: bool,
    pub reservation: Option<&'a Reservation>,
    /// Reads the HTTP response, if that is to go on after a cancellation.
    pub reader: Option<Task>,
}

impl OpenRequest<'_> {
    fn keep_until_server_is_done(&mut self) {
        let Some(session) = self.session.this.upgrade() else { return };
        let id = self.id;
        let creates_our_task = self.creates_our_task;
        let reservation = self.reservation.cloned();
        let answered = self.answered.take();
        let reader = self.reader.take();
        let keep = async move {
            let server_is_done = async {
                if let Some(answered) = answered
                    && let Ok(Ok(result)) = answered.await
                    && creates_our_task
                    && let Some(task_id) = created_task(&result)
                {
                    session.inbox.forget_task(&task_id);
                    session.cancel_task(&task_id);
                }
                // A process can still be running the request after its connection has been closed.
                if session.inbox.is_closed() {
                    session.ended.wait().await;
                }
            };
            let _ = session.runtime.timeout(LATE_ANSWER_TIMEOUT, server_is_done).await;
            session.inbox.forget(id);
            drop((reader, reservation));
        };
        self.session.runtime.spawn(keep).detach();
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let inbox = &self.session.inbox;
        let is_unanswered = self.answered.is_some() && inbox.abandon(self.id);
        let is_cancelled = is_unanswered && self.is_cancellable;
        if is_cancelled {
            self.session.cancel(self.negotiated, self.id);
        }
        let keeps_reservation = self.reservation.is_some() && (is_cancelled || inbox.is_closed());
        let may_leave_task = self.creates_our_task && self.answered.is_some();
        if keeps_reservation || may_leave_task {
            self.keep_until_server_is_done();
        } else if is_unanswered {
            inbox.forget(self.id);
        }
    }
}

/// The id of the task in a result of either era.
fn created_task(result: &Message) -> Option<Cow<'_, str>> {
    let [legacy_task, modern_id] = json::members(result.body(), ["task", "taskId"]);
    json::unquote(legacy_task.and_then(|task| json::get(task, &["taskId"])).or(modern_id)?)
}
