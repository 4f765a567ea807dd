//! Why a turn can fail.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use cordis_http::StatusCode;
use serde_json::Value;

use crate::excerpt::excerpt;

/// How much of an endpoint's error message is repeated.
pub const MAX_MESSAGE_BYTES: usize = 600;

/// Why a turn ended without the model's answer.
#[derive(Debug, thiserror::Error)]
pub enum TurnError {
    /// A request to the model failed.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The model was asked as often as one turn allows.
    #[error("the model still called tools in round {0}, so the turn was stopped")]
    TooManyRounds(usize),
    /// The turn's cancellation token was cancelled.
    #[error("the user cancelled the turn")]
    Cancelled,
    /// The session's log cannot be written, so the conversation must end.
    #[error(transparent)]
    Log(#[from] LogError),
    /// The frontend cannot show the answer.
    #[error("cannot write the answer: {0}")]
    Output(io::Error),
}

/// A file of the chat cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}; make room there, or set XDG_STATE_HOME to another folder", path.display())]
pub struct LogError {
    pub(crate) path: PathBuf,
    pub(crate) cause: io::Error,
}

/// Why a request to the model failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message says what it means")]
pub enum ModelError {
    #[error("{address}: {cause}; check the base URL, and that the endpoint is running")]
    Unreachable { address: String, cause: String },
    #[error("the endpoint answered {status}: {message}")]
    Refused { status: StatusCode, message: String, is_transient: bool, retry_after: Option<Duration> },
    #[error("the answer broke off: {0}")]
    Disconnected(String),
    #[error("the endpoint sent nothing for {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the endpoint's answer is not a chat completion ({0}); check the base URL")]
    Unreadable(String),
    #[error("the endpoint reported an error: {0}")]
    Reported(String),
    #[error("the endpoint failed in mid-answer: {0}")]
    TransientFailure(String),
    #[error("the answer is larger than {} MiB, or has more than {max_calls} tool calls", max_bytes >> 20)]
    TooLarge { max_bytes: usize, max_calls: usize },
}

/// Whether a request that failed with this HTTP status may succeed when it is sent again.
pub fn is_transient_status(status: u64) -> bool {
    matches!(status, 408 | 429 | 500..600)
}

/// The message in an endpoint's `error` object.
pub fn error_message(error: &Value) -> String {
    let mut message = match error.get("message").unwrap_or(error) {
        Value::String(text) => text.clone(),
        _ => error.to_string(),
    };
    // OpenRouter puts the provider's own message there.
    if let Some(raw) = error["metadata"]["raw"].as_str() {
        message += &format!(": {raw}");
    }
    if message.trim().is_empty() { "no reason given".into() } else { excerpt(&message, MAX_MESSAGE_BYTES) }
}
