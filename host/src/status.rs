use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a row stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RowState {
    /// The config turns it off.
    Disabled,
    /// Its config has a fault, and it has no earlier instance to keep running.
    Invalid,
    /// The host was told to start only other rows.
    Idle,
    /// A service that it injects is not there.
    Waiting,
    /// Its first attempt is under way.
    Starting,
    /// Its tools work.
    Ready,
    /// Something failed, and it will try again.
    Retrying,
    /// It goes on once the user has done what its error says, such as logging in.
    Blocked,
    /// It has given up until it is restarted or edited.
    Failed,
    /// Its tools are listed and work, but its server is started only by the next request.
    Sleeping,
}

impl RowState {
    /// Whether the row is ready or sleeping.
    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Ready | Self::Sleeping)
    }
}

impl From<host_abi::State> for RowState {
    fn from(state: host_abi::State) -> Self {
        match state {
            host_abi::State::Starting => Self::Starting,
            host_abi::State::Ready => Self::Ready,
            host_abi::State::Retrying => Self::Retrying,
            host_abi::State::Blocked => Self::Blocked,
            host_abi::State::Sleeping => Self::Sleeping,
            _ => Self::Failed,
        }
    }
}

impl fmt::Display for RowState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// One row at one instant. No text in it shows a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RowStatus {
    /// The row's `id`; without one, its label or else its plugin's name.
    pub id: String,
    /// The plugin, as the row names it.
    pub name: String,
    /// The short name that the plugin gives the row.
    pub label: Option<String>,
    /// Where it stands.
    pub state: RowState,
    /// What it speaks to its server.
    pub protocol: Option<String>,
    /// Its server's process.
    pub pid: Option<u32>,
    /// Who shares its server: `client`, `project` or `user`.
    pub scope: Option<String>,
    /// How many hosts are connected to its server, this one included.
    pub clients: Option<u32>,
    /// The process of the background host, while it is connected to a shared server.
    pub background_host: Option<u32>,
    /// How many tools it has in the registry.
    pub tools: usize,
    /// How often it has started over by itself since it was last loaded.
    pub restarts: u64,
    /// Milliseconds to its next attempt.
    pub retry_in_ms: Option<u64>,
    /// The fault in its config if there is one, else the last thing that went wrong.
    pub error: Option<String>,
}

impl RowStatus {
    /// The name that its entries, its pins and its log go by: its label, or else its id.
    pub fn public_name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.id)
    }
}
