//! How a background host is started.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The hidden subcommand that runs a background host. It takes the server's name, only so that `ps` shows it.
pub const SUBCOMMAND: &str = "background-host";
/// The plugin option that is set in a background host, and in no other.
pub const BACKGROUND_OPTION: &str = "isBackgroundHost";
/// How long a server that no request has used is kept, whether it is shared or not, unless its row is eager.
pub const UNUSED_TIMEOUT: Duration = Duration::from_secs(30);
/// A program that embeds the library may name an executable of another version, which then refuses its rows.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// All that a background host needs. It holds secrets, so it is only ever written to a pipe.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    /// The client's [`VERSION`].
    pub version: String,
    /// Where to listen.
    pub socket: PathBuf,
    /// The row's `config`, with nothing left to evaluate.
    pub config: Value,
    /// What templates in it have resolved to, which must be masked.
    pub secrets: Vec<String>,
    /// When to end.
    pub idling: Idling,
    /// The client's state folder, for the server's log. The variable that may name it is not inherited.
    pub state_folder: Option<PathBuf>,
}

/// The row's settings that say how long its server stays without a client. A client that sleeps has disconnected.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Idling {
    /// The row's `idleTimeoutMs`, if it gives one.
    pub timeout: Option<Duration>,
    /// Whether the server is kept although no request has used it.
    pub is_eager: bool,
}
