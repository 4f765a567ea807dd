//! The errors of requests and connections.

use std::fmt;
use std::time::{Duration, SystemTime};

use host_abi::HttpError;
use mcp_wire::{RpcError, json};

use crate::excerpt::long_excerpt;

/// The longest `Retry-After` that is obeyed, so that a wrong clock or number cannot keep a row down for good.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Why a request or a connection has failed.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// The server answered with an error.
    #[error("{} (error {})", explanation(.0), .0.code)]
    Rpc(RpcError),
    /// The server answered with an HTTP status that is no success.
    #[error("{0}")]
    Status(Box<Refusal>),
    /// The server no longer knows our session, and has not run the request.
    #[error("the server does not accept its own session ({0})")]
    SessionRefused(Box<Refusal>),
    #[error("{0}")]
    LoginNeeded(Box<LoginNeeded>),
    #[error(transparent)]
    Http(HttpError),
    /// The process or the stream is gone, or never was there.
    #[error("{0}")]
    Lost(String),
    /// The host itself lacks something, such as descriptors or memory. The server is not to blame.
    #[error("{0}")]
    Local(String),
    /// A shared server has been ended on purpose.
    #[error("the shared server was stopped")]
    Stopped,
    /// A shared server has refused its background host, and has asked for this delay.
    #[error("{0}")]
    Postponed(String, Duration),
    /// The server has taken a POST for the opening of an event stream of revision 2024-11-05.
    #[error("the server speaks the older HTTP transport; set `transport: sse`")]
    OldTransport,
    /// The server broke the protocol or a limit.
    #[error("{0}")]
    Invalid(String),
    #[error("the server's message is larger than maxMessageBytes ({0} bytes)")]
    TooLarge(usize),
    #[error("no answer within {field} ({} ms)", limit.as_millis())]
    Timeout { field: &'static str, limit: Duration },
    #[error("not sent: maxConcurrentCalls gave it no turn within toolCallTimeoutMs ({} ms)", .0.as_millis())]
    NoTurn(Duration),
}

/// The server wants a login, or one with more scopes.
#[derive(Debug, Clone, thiserror::Error)]
#[error("it needs a login ({cause}); run `cordis-mcp login {server_name}`")]
pub struct LoginNeeded {
    pub server_name: String,
    pub cause: String,
    /// The serial of the token that was not good enough.
    pub refused: Option<u64>,
}

/// The message and the data, in which many servers put the cause.
fn explanation(error: &RpcError) -> String {
    let message = long_excerpt(&error.message);
    let Some(data) = error.data_json() else { return message };
    let data = json::unquote(data).unwrap_or(data.into());
    let adds_nothing = matches!(&*data, "{}" | "[]") || error.message.contains(&*data);
    if adds_nothing { message } else { format!("{message}: {}", long_excerpt(&data)) }
}

impl Failure {
    pub fn closed() -> Self {
        Self::Lost("the connection was closed".into())
    }

    pub fn call_timeout(limit: Duration) -> Self {
        Self::Timeout { field: "toolCallTimeoutMs", limit }
    }

    pub fn startup_timeout(limit: Duration) -> Self {
        Self::Timeout { field: "startupTimeoutMs", limit }
    }

    /// The server's JSON-RPC error, whatever HTTP status it came with.
    pub fn rpc(&self) -> Option<&RpcError> {
        match self {
            Self::Rpc(error) => Some(error),
            Self::Status(refusal) => refusal.error.as_ref(),
            _ => None,
        }
    }

    /// The JSON-RPC error with which the server has answered the very request, as opposed to one of a proxy.
    pub fn answer(&self) -> Option<&RpcError> {
        match self {
            Self::Status(refusal) if !refusal.is_answer => None,
            _ => self.rpc(),
        }
    }

    /// How long from now the server has asked us to wait, by `Retry-After` in seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let refusal = match self {
            Self::Status(refusal) => refusal,
            Self::Postponed(_, delay) => return Some(*delay),
            _ => return None,
        };
        let value = refusal.retry_after.as_deref()?;
        let wait = match value.parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default(),
        };
        Some(wait.min(MAX_RETRY_AFTER))
    }

    /// Whether no answer came from the MCP server itself: the connection failed, or a proxy answered in its place.
    pub fn is_transport(&self) -> bool {
        match self {
            Self::Http(_) | Self::Lost(_) => true,
            Self::Status(refusal) => match refusal.status {
                502..=504 => !refusal.is_answer,
                404 | 407 | 408 | 500.. => refusal.error.is_none(),
                _ => false,
            },
            _ => false,
        }
    }

    pub fn has_code(&self, code: i64) -> bool {
        self.rpc().is_some_and(|error| error.code == code)
    }

    /// Whether the server objects to the request itself, as opposed to the credentials or the load, or was not reached.
    pub fn is_about_the_request(&self) -> bool {
        match self {
            Self::Status(refusal) => !matches!(refusal.status, 401 | 407 | 429 | 502..=504),
            Self::Rpc(_) | Self::Invalid(_) => true,
            _ => false,
        }
    }

    /// The server's own words; empty if it has said none.
    pub fn detail(&self) -> &str {
        match self {
            Self::Status(refusal) | Self::SessionRefused(refusal) => &refusal.detail,
            Self::Rpc(error) => &error.message,
            _ => "",
        }
    }

    /// A process could not be started. `cause` is the text to show for `error`.
    pub fn of_start(error: &std::io::Error, cause: String) -> Self {
        let is_local = cordis_os::is_resource_shortage(error) || cordis_os::describes_shortage(&cause);
        if is_local { Self::Local(cause) } else { Self::Lost(cause) }
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Status(refusal) | Self::SessionRefused(refusal) = self { Some(refusal.status) } else { None }
    }
}

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        let cause = error.to_string();
        if cordis_os::describes_shortage(&cause) { Self::Local(cause) } else { Self::Http(error) }
    }
}

/// An HTTP response that is no success.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub status: u16,
    pub error: Option<RpcError>,
    /// Whether `error` carries the id of our request, so that the server evidently read it.
    pub is_answer: bool,
    /// An excerpt of the error or the body; empty for a web page.
    pub detail: String,
    pub retry_after: Option<String>,
    /// `WWW-Authenticate`, or empty.
    pub challenge: String,
}

impl Refusal {
    /// The status and the detail, without advice.
    pub fn summary(&self) -> String {
        let reason = http::StatusCode::from_u16(self.status).ok().and_then(|status| status.canonical_reason());
        let colon = if self.detail.is_empty() { "" } else { ": " };
        format!("HTTP {} {}{colon}{}", self.status, reason.unwrap_or("error"), self.detail)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.summary())?;
        match (self.status, &self.retry_after) {
            (_, Some(wait)) => write!(formatter, " (Retry-After: {wait})"),
            (404, _) if self.error.is_none() => formatter.write_str("; check `url`"),
            (405, _) => formatter.write_str("; check `url`, and whether `transport` is streamable-http or sse"),
            (401 | 403, _) => formatter.write_str("; check the row's credentials"),
            _ => Ok(()),
        }
    }
}
