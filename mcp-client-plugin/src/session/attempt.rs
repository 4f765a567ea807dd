//! Sends a request once, and cancels it if its sender gives up.

use std::sync::Arc;
use std::time::Duration;

use host_abi::Task;
use mcp_wire::Message;
use mcp_wire::protocol::method;
use mcp_wire::task::CreatedTask;
use tokio::sync::oneshot;

use super::connection::Session;
use super::request::{Request, Reservation};
use crate::failure::Failure;
use crate::inbox::{Delivery, Expected};
use crate::negotiated::NegotiatedSession;
use crate::transport::Outgoing;

/// How long the answer to a request is still awaited, if it matters, after its caller has given up.
const LATE_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

impl Session {
    /// Sends a request once, and waits for the answer.
    pub(super) async fn attempt(
        &self,
        negotiated: &Arc<NegotiatedSession>,
        request: &Request<'_>,
    ) -> Result<Message, Failure> {
        self.link.ready().await?;
        let (id, answered) = self.inbox.expect(Expected {
            method: request.method,
            caller: request.caller,
            task: request.task_role(negotiated),
            acknowledged: request.acknowledged,
        })?;
        let mut open = OpenRequest {
            session: self,
            negotiated,
            id,
            answered: None,
            is_cancellable: !matches!(request.method, method::INITIALIZE | method::DISCOVER),
            creates_our_task: request.as_task && request.method == method::CALL_TOOL,
            reservation: request.reservation,
            reader: None,
        };
        let outlasts_caller = request.reservation.is_some() || open.creates_our_task;
        let answered = open.answered.insert(answered);
        let encode = |out: &mut Vec<u8>| self.encode_request(out, negotiated, id, request);
        let is_mirrored = self.link.is_modern_http(negotiated);
        let subject = if is_mirrored { request.subject() } else { None };
        let outgoing = Outgoing {
            id: Some(id),
            method: request.method,
            subject: subject.as_deref(),
            mirrored: request.mirrored,
            encode: &encode,
        };
        let answer = if outlasts_caller && self.link.cancels_beside_the_response(negotiated) {
            open.reader = Some(self.send_in_background(negotiated, id, outgoing)?);
            answered.await
        } else {
            // Over HTTP, sending lasts until the response has been read. Unless the answer may come by another stream,
            // waiting for it as well would only make this task wake itself.
            tokio::select! {
                biased;
                sent = self.link.send(negotiated, outgoing) => {
                    sent.inspect_err(|_| open.is_cancellable = false)?;
                    answered.await
                }
                answer = &mut *answered, if self.link.has_session_stream() => answer,
            }
        };
        open.answered = None;
        answer.map_or_else(|_| Err(Failure::closed()), |delivery| delivery.answer)
    }

    /// Sends a legacy request in a task of its own, which can go on reading the response after a cancellation.
    fn send_in_background(
        &self,
        negotiated: &Arc<NegotiatedSession>,
        id: u64,
        outgoing: Outgoing<'_>,
    ) -> Result<Task, Failure> {
        let session = self.this.upgrade().ok_or_else(Failure::closed)?;
        let negotiated = Arc::clone(negotiated);
        let method = outgoing.method.to_owned();
        let body = outgoing.body();
        Ok(self.runtime.spawn(async move {
            let encode = |out: &mut Vec<u8>| out.extend_from_slice(&body);
            let outgoing = Outgoing { id: Some(id), method: &method, subject: None, mirrored: &[], encode: &encode };
            if let Err(failure) = session.link.send(&negotiated, outgoing).await {
                session.inbox.settle(id, Err(failure));
            }
        }))
    }
}

/// Cancels the request if it is dropped before the answer has come.
struct OpenRequest<'a> {
    session: &'a Session,
    negotiated: &'a Arc<NegotiatedSession>,
    id: u64,
    /// `None` once the answer has been taken.
    answered: Option<oneshot::Receiver<Delivery>>,
    is_cancellable: bool,
    /// Whether the answer may be a task that only we know of, and so must cancel.
    creates_our_task: bool,
    reservation: Option<&'a Reservation>,
    /// Reads the HTTP response, if that is to go on after a cancellation.
    reader: Option<Task>,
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
                    && let Ok(Ok(result)) = answered.await.map(|delivery| delivery.answer)
                    && creates_our_task
                    && let Some(CreatedTask { id: task_id, .. }) = CreatedTask::in_result(result.body())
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
