//! What passes between a background host and its clients besides MCP itself.

use std::time::Duration;

use host_abi::{Failure, ReportedError, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The notice by which the plugin tells the background host around it that the server has ended. It has an [`Ending`].
pub const ENDED_NOTICE: &str = "cordis-mcp/ended";
/// The request by which a client has the background host ask its server for the tools again.
pub const REFETCH_METHOD: &str = "cordis-mcp/refetchTools";
/// The plugin's command that ends a row's shared server. Its report is empty if none was running.
pub const STOP_COMMAND: &str = "stop";

const FAILURE_KEY: &str = "cordis-mcp/failure";
const INTERNAL_ERROR: i64 = -32603;

/// What a connection to a background host is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To count as a client, and to read the host's [`Event`]s, one on each line.
    Join,
    /// To speak MCP to the view of the host's one server.
    Mcp,
    /// To end the host. It confirms with one line, and closes the connection as it exits. Every build understands this.
    Stop,
    /// Like [`Stop`](Self::Stop), but requests in flight get time to finish.
    Drain,
    /// To say that a client's config no longer has the row. The host then ends with its last client.
    Release,
}

impl Purpose {
    /// The line with which a connection opens.
    pub fn line(self) -> &'static str {
        match self {
            Self::Join => "join\n",
            Self::Mcp => "mcp\n",
            Self::Stop => "stop\n",
            Self::Drain => "drain\n",
            Self::Release => "release\n",
        }
    }

    /// The purpose that has this line.
    pub fn of_line(line: &str) -> Option<Self> {
        [Self::Join, Self::Mcp, Self::Stop, Self::Drain, Self::Release]
            .into_iter()
            .find(|purpose| purpose.line() == line)
    }
}

/// What a background host tells each of its clients.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    /// The status of its row: at once, and after each change. MCP can begin when the row is no longer starting.
    Status(Status),
    /// A line of its log, which has what the server writes to standard error.
    Log(String),
    /// It has been asked to end. A client is to disconnect as soon as it has no request in flight.
    Closing,
    /// The last event. Responses that were on their way still arrive.
    Ended(Ending),
}

/// Why a background host ends. Whether and when another is started is up to each client.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    /// It was asked to, and nothing is wrong.
    Stopped,
    /// The server has failed or could not start, for this cause.
    Lost(String),
    /// The host lacked descriptors, memory or processes.
    Shortage(String),
    /// The server wants a login, for this cause.
    LoginNeeded(String),
    /// The server has asked, with this refusal, not to be tried again for this long.
    Postponed(String, Duration),
}

/// Writes a failure of the background host itself, such as a timeout, as a JSON-RPC error that a client can tell from
/// the errors of the server.
pub fn encode_failure(failure: &Failure) -> ReportedError {
    let kind = match failure {
        Failure::Refused(_) => "refused",
        Failure::TimedOut(_) => "timedOut",
        _ => "other",
    };
    let data = json!({FAILURE_KEY: kind}).to_string();
    ReportedError { code: INTERNAL_ERROR, message: failure.to_string(), data: Some(data) }
}

/// The failure that [`encode_failure`] has written as this error, if it has.
pub fn decode_failure(error: &ReportedError) -> Option<Failure> {
    let data: Value = serde_json::from_str(error.data.as_ref().filter(|_| error.code == INTERNAL_ERROR)?).ok()?;
    let message = error.message.clone();
    Some(match data[FAILURE_KEY].as_str()? {
        "refused" => Failure::Refused(message),
        "timedOut" => Failure::TimedOut(message),
        _ => Failure::Other(message),
    })
}
