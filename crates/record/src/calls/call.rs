//! What is noted of a call while it runs. It has no place for arguments or results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cordis_host::{Context, Entry, RequestError};

use super::entry::{MAX_NAME_BYTES, Outcome, safe_name};

pub struct StartedCall {
    pub tool: Entry,
    pub client: Option<Arc<str>>,
    pub token: Option<Arc<str>>,
    pub started_at: Instant,
}

pub struct EndedCall {
    pub call: StartedCall,
    pub ending: Ending,
}

#[derive(Clone, Copy)]
pub struct Ending {
    pub outcome: Outcome,
    pub result_bytes: u64,
    pub at: Instant,
}

impl StartedCall {
    pub fn now(tool: Entry, context: &Context) -> Self {
        // A client chooses its own name, and a queue full of long ones would hold much memory.
        let bounded = |name: &Arc<str>| if name.len() > MAX_NAME_BYTES { safe_name(name).into() } else { name.clone() };
        Self {
            tool,
            client: context.client.as_ref().map(bounded),
            token: context.token.clone(),
            started_at: Instant::now(),
        }
    }

    pub fn end(self, ending: Ending) -> EndedCall {
        EndedCall { call: self, ending }
    }
}

impl EndedCall {
    pub fn duration(&self) -> Duration {
        self.ending.at.saturating_duration_since(self.call.started_at)
    }
}

impl Ending {
    pub fn without_result(outcome: Outcome) -> Self {
        Self { outcome, result_bytes: 0, at: Instant::now() }
    }

    pub fn with_result(result: &str, is_error: bool) -> Self {
        let outcome = if is_error { Outcome::Error } else { Outcome::Ok };
        Self { outcome, result_bytes: result.len() as u64, at: Instant::now() }
    }

    pub fn with_error(error: &RequestError) -> Self {
        Self::without_result(match error {
            RequestError::Refused(_) => Outcome::Refused,
            RequestError::TimedOut(_) => Outcome::Timeout,
            _ => Outcome::Error,
        })
    }
}
