use std::time::Duration;

use crate::error::ConfigError;
use crate::location::Location;

/// Why an expression has no value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExpressionError {
    /// There was no thread or no memory for the engine.
    #[error("cannot start the JavaScript engine: {0}")]
    NoEngine(Box<dyn std::error::Error + Send + Sync>),
    /// It ran past this time limit.
    #[error("the expression was stopped after {0:?}")]
    OutOfTime(Duration),
    /// The engine could not hand over a result.
    #[error("the expression needs more than {} MiB, or gives text that is not Unicode", MEMORY_LIMIT >> 20)]
    NoResult,
    /// The result is not JSON that can be read, as it nests too deep or has half a surrogate pair.
    #[error(transparent)]
    Unreadable(#[from] serde_json::Error),
    /// The result depends on this variable.
    #[error("the environment variable {0} is not set")]
    Unset(String),
    /// It threw an exception.
    #[error("the expression failed{}: {exception}", with_unset(unset))]
    Thrown {
        /// The exception, as text.
        exception: String,
        /// The unset variables that it had read by then.
        unset: Vec<String>,
    },
}

pub(super) const MEMORY_LIMIT: usize = 32 << 20;

impl ExpressionError {
    /// Whether the same expression may work later.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::NoEngine(_))
    }

    /// As a fault of the field that holds the expression.
    pub fn in_field(&self, at: &Location, field: &str) -> ConfigError {
        ConfigError::new(at, format!("{field}: {self}")).temporary_if(self.is_temporary())
    }
}

fn with_unset(names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!(", with {} not set in the environment", names.join(", ")) }
}
