//! Which part a row's instance plays for its server.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cordis_sharing::Idling;
use host_abi::Status;
use serde_json::Value;
use tokio::sync::watch;

/// A background host enforces the row's time limits. Its clients wait this much longer, so that it is the one to notice
/// a server that hangs, and its message is the one that is shown.
const CLIENT_MARGIN: Duration = Duration::from_millis(500);

pub enum Role {
    /// It has the server to itself.
    Own,
    /// It is one of the clients of a background host.
    Client(Arc<SharedServer>),
    /// It runs the server in a background host, once. Its clients decide about restarts.
    Background,
}

/// What a client knows of a shared server.
pub struct SharedServer {
    pub name: String,
    pub executable: PathBuf,
    /// The folder and the variables of the background host, which its server inherits.
    pub folder: PathBuf,
    pub variables: BTreeMap<OsString, OsString>,
    /// Clients share a server only if this is the same for them, and so are their folder and their build.
    pub identity: String,
    /// The row that the background host runs.
    pub config: Value,
    pub secrets: Vec<String>,
    pub idling: Idling,
    /// The status of that row, while we are connected.
    pub status: watch::Sender<Option<Status>>,
}

impl Role {
    /// How long to wait for what the row limits to `limit`.
    pub fn wait_for(&self, limit: Duration) -> Duration {
        if matches!(self, Self::Client(_)) { limit + CLIENT_MARGIN } else { limit }
    }

    pub fn shared_server(&self) -> Option<&Arc<SharedServer>> {
        if let Self::Client(server) = self { Some(server) } else { None }
    }
}
