//! What a background host's connections share.

use std::sync::Arc;
use std::time::Duration;

use cordis_gateway::Gateway;
use cordis_host::{Host, Observer, RowState};
use cordis_sharing::{ENDED_NOTICE, Ending, Status};
use tokio::sync::{broadcast, watch};

use super::usage::Usage;

pub struct State {
    pub gateway: Gateway,
    pub server_name: String,
    pub phase: watch::Sender<Phase>,
    /// What the clients are told of the row.
    pub status: watch::Sender<Status>,
    pub log: broadcast::Sender<String>,
    pub usage: Arc<Usage>,
}

#[derive(Clone)]
pub enum Phase {
    Open,
    /// The clients get this long to finish their requests and to leave.
    Closing(Duration),
    Ended(Ending),
}

/// Counts as one client while it lives.
pub struct Membership<'a>(&'a State);

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        self.0.status.send_modify(|status| status.clients = status.clients.map(|clients| clients - 1));
    }
}

impl State {
    pub fn new(host: &Host, server_name: String, log: broadcast::Sender<String>, usage: Arc<Usage>) -> Self {
        let status = Status { clients: Some(0), background_host: Some(std::process::id()), ..Status::default() };
        Self {
            gateway: Gateway::new(host.clone()),
            server_name,
            phase: watch::Sender::new(Phase::Open),
            status: watch::Sender::new(status),
            log,
            usage,
        }
    }

    pub fn join(&self) -> Membership<'_> {
        self.status.send_modify(|status| status.clients = status.clients.map(|clients| clients + 1));
        Membership(self)
    }

    /// Tells the clients where the row stands, if that has changed, and returns it.
    pub fn publish_status(&self) -> RowState {
        let row = self.gateway.host().status().remove(0);
        let state = match row.state {
            RowState::Starting => cordis_sharing::State::Starting,
            RowState::Ready => cordis_sharing::State::Ready,
            RowState::Retrying => cordis_sharing::State::Retrying,
            RowState::Blocked => cordis_sharing::State::Blocked,
            other => {
                self.end(Ending::Lost(row.error.unwrap_or_else(|| format!("its row is {other}"))));
                return other;
            }
        };
        self.status.send_if_modified(|status| {
            let current = Status { state, error: row.error, pid: row.pid, protocol: row.protocol, ..status.clone() };
            std::mem::replace(status, current) != *status
        });
        row.state
    }

    pub fn begin_closing(&self, grace: Duration) {
        self.phase.send_if_modified(|phase| {
            let is_open = matches!(phase, Phase::Open);
            if is_open {
                *phase = Phase::Closing(grace);
            }
            is_open
        });
    }

    /// Only the first cause counts.
    pub fn end(&self, ending: Ending) {
        self.phase.send_if_modified(|phase| {
            let is_first = !matches!(phase, Phase::Ended(_));
            if is_first {
                *phase = Phase::Ended(ending);
            }
            is_first
        });
    }
}

impl Observer for State {
    fn notice(&self, _row: &str, method: &str, params: &str) {
        if method == ENDED_NOTICE
            && let Ok(ending) = serde_json::from_str(params)
        {
            self.end(ending);
        }
    }
}
