use abi_stable::std_types::{RResult, RString};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::raw;

/// Why a request has no answer. A tool can fail with this, too, to tell the host more than a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Failure {
    /// The request was not passed on, so nothing has run.
    #[error("{0}")]
    Refused(String),
    /// No answer came in time. The request may have run.
    #[error("{0}")]
    TimedOut(String),
    /// Whoever does the work answered with an error.
    #[error("{summary}")]
    Reported {
        /// One line for a person.
        summary: String,
        /// The error as its source gave it.
        error: ReportedError,
    },
    /// The call was for a generation of tools that the row has replaced since, so nothing has run. It is handed back,
    /// and the host makes it again on the new generation.
    #[error("not sent: the row's tools have changed")]
    Outdated {
        /// As in the [`Call`](crate::Call).
        arguments: String,
        /// As in the [`Call`](crate::Call).
        meta: String,
    },
    /// Anything else. The request may have run.
    #[error("{0}")]
    Other(String),
}

/// An error as the far end of a request gave it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReportedError {
    /// Its meaning depends on the row's protocol.
    pub code: i64,
    /// For a person.
    pub message: String,
    /// Details, as JSON text.
    pub data: Option<String>,
}

impl Failure {
    /// Keeps the kind of an error that is a [`Failure`].
    pub(crate) fn of(error: Error) -> Self {
        error.downcast().map_or_else(|other| Self::Other(other.to_string()), |failure| *failure)
    }

    /// Writes the outcome of a request as it crosses the ABI.
    #[doc(hidden)]
    pub fn encode<T>(outcome: Result<T, Self>) -> RResult<T, RString> {
        outcome.map_err(|failure| serde_json::json!(failure).to_string().into()).into()
    }

    /// Reads what a [`raw::Answer`] has resolved to.
    #[doc(hidden)]
    pub fn decode<T>(outcome: raw::Outcome<RResult<T, RString>>) -> Result<T, Self> {
        let answer = outcome.into_result().map_err(|message| Self::Other(message.into()))?;
        answer.into_result().map_err(|json| serde_json::from_str(&json).unwrap_or_else(|_| Self::Other(json.into())))
    }
}
