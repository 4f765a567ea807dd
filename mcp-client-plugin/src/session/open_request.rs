//! A request on its way, and what happens when its sender gives up.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use host_abi::Task;
use tokio::sync::oneshot;

use super::Session;
use crate::inbox::Answer;
use crate::negotiated::NegotiatedSession;

/// How long a [`Reservation`] is kept for a request that nobody waits for any more.
const RESERVATION_TIMEOUT: Duration = Duration::from_secs(5);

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
    pub reservation: Option<&'a Reservation>,
    /// Reads the HTTP response, if that is to go on after a cancellation.
    pub reader: Option<Task>,
}

impl OpenRequest<'_> {
    fn keep_until_server_is_done(&mut self, reservation: Reservation) {
        let Some(session) = self.session.this.upgrade() else { return };
        let id = self.id;
        let answered = self.answered.take();
        let reader = self.reader.take();
        let keep = async move {
            let server_is_done = async {
                if let Some(answered) = answered {
                    let _ = answered.await;
                }
                // A process can still be running the request after its connection has been closed.
                if session.inbox.is_closed() {
                    session.ended.wait().await;
                }
            };
            let _ = session.runtime.timeout(RESERVATION_TIMEOUT, server_is_done).await;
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
        match self.reservation {
            Some(reservation) if is_cancelled || inbox.is_closed() => {
                self.keep_until_server_is_done(Arc::clone(reservation));
            }
            _ if is_unanswered => inbox.forget(self.id),
            _ => {}
        }
    }
}
