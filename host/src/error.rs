use cordis_config::ConfigError;
use cordis_secrets::text::safe_line;
use host_abi::{Failure, ReportedError};

/// Why a request has no output. A tool that ran and reported a failure has one: see
/// [`Output::is_error`](crate::Output::is_error).
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// No row has such a tool. Nothing was run.
    #[error("unknown tool {name}{}{}", suggest(suggestion.as_deref()), note_on(disabled))]
    UnknownTool {
        /// What was asked for.
        name: String,
        /// The nearest name of a tool that exists.
        suggestion: Option<String>,
        /// The ids of some disabled rows, if no enabled one could own the name. Their tools are not known.
        disabled: Vec<String>,
    },
    /// The row that would take the request has a faulty config. Nothing was run.
    #[error(transparent)]
    Misconfigured(ConfigError),
    /// The row that would take the request is not running, or has no tools at present. Nothing was run.
    #[error("row {row} has no tools: {cause}")]
    Unavailable {
        /// The row's id.
        row: String,
        /// Its last error, or its state.
        cause: String,
    },
    /// A layer or the row's plugin did not let the request through. Nothing was run.
    #[error("{0}")]
    Refused(String),
    /// No answer came in time. The request may have run.
    #[error("{0}")]
    TimedOut(String),
    /// The row's server answered with an error.
    #[error("{summary}")]
    Reported {
        /// One line for a person, without secrets.
        summary: String,
        /// The error as the server gave it.
        error: Box<ReportedError>,
    },
    /// The request failed on its way. It may have run.
    #[error("{0}")]
    Failed(String),
}

fn suggest(name: Option<&str>) -> String {
    name.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

fn note_on(disabled: &[String]) -> String {
    if disabled.is_empty() { String::new() } else { format!(" (it may be of a disabled row: {})", disabled.join(", ")) }
}

impl RequestError {
    pub(crate) fn failed(cause: &str) -> Self {
        Self::Failed(safe_line(cause))
    }

    /// [`Host::call`](crate::Host::call) promises `Failed` for a server that is down, for a timeout and for a
    /// server's error.
    pub(crate) fn for_call(self) -> Self {
        match self {
            Self::Refused(message) | Self::TimedOut(message) | Self::Reported { summary: message, .. } => {
                Self::Failed(message)
            }
            other => other,
        }
    }
}

impl From<Failure> for RequestError {
    fn from(failure: Failure) -> Self {
        let summary = safe_line(&failure.to_string());
        match failure {
            Failure::Refused(_) => Self::Refused(summary),
            Failure::TimedOut(_) => Self::TimedOut(summary),
            Failure::Reported { error, .. } => Self::Reported { summary, error: Box::new(error) },
            _ => Self::Failed(summary),
        }
    }
}

fn list_rows(ids: &[String]) -> String {
    if ids.is_empty() { "the config has no rows".into() } else { format!("the rows are: {}", ids.join(", ")) }
}

/// Why something could not be done with a row.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RowError {
    /// No row has this id or label.
    #[error("no row is called {name}; {}", list_rows(known))]
    Unknown {
        /// What was asked for.
        name: String,
        /// The ids that exist.
        known: Vec<String>,
    },
    /// The config turns the row off.
    #[error("row {0} is disabled")]
    Disabled(String),
    /// The row's config has a fault.
    #[error(transparent)]
    Misconfigured(ConfigError),
    /// The row's plugin tried and failed.
    #[error("row {row}: {cause}")]
    Failed {
        /// The row's id.
        row: String,
        /// What its plugin said.
        cause: String,
    },
}
