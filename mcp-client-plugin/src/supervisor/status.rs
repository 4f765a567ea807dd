//! The status that a row reports to its host.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use host_abi::{Row, State, Status};
use parking_lot::Mutex;

use crate::config::{Settings, SharedServer};
use crate::failure::Failure;

pub struct Reporter {
    row: Row,
    status: Mutex<Status>,
    shared_server: Option<Arc<SharedServer>>,
}

impl Reporter {
    pub fn new(row: Row, settings: &Settings) -> Self {
        let status = Status { scope: Some(settings.scope.as_str().into()), ..Status::default() };
        Self { row, status: Mutex::new(status), shared_server: settings.role.shared_server().cloned() }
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
        self.send(&status);
    }

    /// Reports again whenever a shared server's status changes in its background host.
    pub async fn follow_background_host(&self) -> Infallible {
        if let Some(server) = &self.shared_server {
            let mut changes = server.status.subscribe();
            while changes.changed().await.is_ok() {
                let status = self.status.lock();
                // A repeated report would start the count to the next attempt anew.
                if status.retry_in_ms.is_none() {
                    self.send(&status);
                }
            }
        }
        std::future::pending().await
    }

    fn send(&self, own: &Status) {
        let mut status = own.clone();
        let is_connected = own.pid.is_some() || own.protocol.is_some();
        status.clients = is_connected.then_some(1);
        let background = self.shared_server.as_ref().and_then(|server| server.status.borrow().clone());
        if let Some(background) = background.filter(|_| is_connected || own.retry_in_ms.is_none()) {
            status.pid = background.pid;
            status.clients = background.clients;
            status.background_host = background.background_host;
            // Our connection works even while the background host's does not.
            if own.state == State::Ready && background.state != State::Ready {
                status.state = background.state;
                status.error = background.error;
            }
        }
        self.row.report(&status);
    }
}
