use crate::raw;

/// What a plugin fails with. Only its message reaches the host, unless it is a [`Failure`](crate::Failure).
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The host refused a request.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub(crate) String);

impl Refusal {
    pub(crate) fn check<T>(outcome: raw::Outcome<T>) -> Result<T, Self> {
        outcome.into_result().map_err(|reason| Self(reason.into()))
    }
}
