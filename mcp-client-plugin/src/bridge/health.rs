//! What the latest requests say about a connection.

use tokio::sync::watch;

use crate::failure::Failure;

/// After this many requests in a row have failed in the transport, the server counts as unreachable.
const MAX_TRANSPORT_FAILURES: u32 = 3;

#[derive(Default)]
struct Record {
    has_answered_a_call: bool,
    timeouts_in_a_row: u32,
    transport_failures_in_a_row: u32,
    /// The latest failure, while the server counts as unreachable.
    outage: Option<Failure>,
}

impl Record {
    /// Returns whether those who wait must look again.
    fn note_request(&mut self, failure: Option<&Failure>) -> bool {
        match failure {
            Some(failure) if failure.is_transport() => {
                self.transport_failures_in_a_row = self.transport_failures_in_a_row.saturating_add(1);
                if self.transport_failures_in_a_row >= MAX_TRANSPORT_FAILURES {
                    self.outage = Some(failure.clone());
                }
                true
            }
            _ if is_answer(failure) => {
                self.transport_failures_in_a_row = 0;
                self.outage.take().is_some()
            }
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Health(watch::Sender<Record>);

impl Health {
    /// Forgets the previous connection.
    pub fn reset(&self) {
        self.0.send_replace(Record::default());
    }

    /// Notes how a call has ended. While all is well this wakes nobody.
    pub fn note_call(&self, failure: Option<&Failure>) {
        self.0.send_if_modified(|record| {
            let mut is_news = record.note_request(failure);
            if is_answer(failure) {
                is_news |= !record.has_answered_a_call || record.timeouts_in_a_row > 0;
                record.has_answered_a_call = true;
                record.timeouts_in_a_row = 0;
            }
            is_news
        });
    }

    /// Notes how any request has ended.
    pub fn note_request(&self, failure: Option<&Failure>) {
        self.0.send_if_modified(|record| record.note_request(failure));
    }

    /// Notes a call that was sent and got no answer in time.
    pub fn note_timeout(&self) {
        self.0.send_modify(|record| record.timeouts_in_a_row = record.timeouts_in_a_row.saturating_add(1));
    }

    pub fn timeouts_in_a_row(&self) -> u32 {
        self.0.borrow().timeouts_in_a_row
    }

    pub fn is_reachable(&self) -> bool {
        self.0.borrow().outage.is_none()
    }

    pub async fn first_answered_call(&self) {
        self.wait_for(|record| record.has_answered_a_call.then_some(())).await;
    }

    /// Waits until the number of timeouts in a row is no longer `known`, and returns it.
    pub async fn timeouts_other_than(&self, known: u32) -> u32 {
        self.wait_for(|record| Some(record.timeouts_in_a_row).filter(|timeouts| *timeouts != known)).await
    }

    /// Waits until the server counts as unreachable, and returns the latest failure.
    pub async fn outage(&self) -> Failure {
        self.wait_for(|record| record.outage.clone()).await
    }

    pub async fn end_of_outage(&self) {
        self.wait_for(|record| record.outage.is_none().then_some(())).await;
    }

    async fn wait_for<T>(&self, find: impl Fn(&Record) -> Option<T>) -> T {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(found) = find(&changes.borrow_and_update()) {
                return found;
            }
            changes.changed().await.expect("the sender is borrowed, so it is alive");
        }
    }
}

/// Whether a request that ended this way has had an answer from the server, even a bad one.
pub fn is_answer(failure: Option<&Failure>) -> bool {
    match failure {
        None => true,
        Some(Failure::Local(_) | Failure::Timeout { .. } | Failure::NoTurn(_)) => false,
        Some(failure) => !failure.is_transport(),
    }
}
