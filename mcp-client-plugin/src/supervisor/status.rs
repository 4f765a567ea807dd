//! The status that a row reports to its host.

use std::time::Duration;

use host_abi::{Row, State, Status};
use parking_lot::Mutex;

use crate::failure::Failure;

pub struct Reporter {
    row: Row,
    status: Mutex<Status>,
}

impl Reporter {
    pub fn new(row: Row) -> Self {
        Self { row, status: Mutex::default() }
    }

    pub fn state(&self) -> State {
        self.status.lock().state
    }

    /// Changes the status without reporting it yet.
    pub fn edit(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.status.lock());
    }

    /// Without a new `failure`, the previous error stays in the status.
    pub fn report(&self, state: State, failure: Option<&Failure>, retry_in: Option<Duration>) {
        let mut status = self.status.lock();
        status.state = state;
        status.retry_in_ms = retry_in.map(|delay| delay.as_millis() as u64);
        if let Some(failure) = failure {
            status.error = Some(failure.to_string());
        }
        self.row.report(&status);
    }
}
