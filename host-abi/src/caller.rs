use abi_stable::std_types::ROption;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::{Failure, raw};

/// Whoever waits for a call or a command.
#[derive(Clone, Default)]
pub struct Caller(Option<raw::CallerRef>);

impl Caller {
    pub(crate) fn new(raw: ROption<raw::CallerRef>) -> Self {
        Self(raw.into_option())
    }

    /// Whether anybody will see [`progress`](Self::progress).
    pub fn wants_progress(&self) -> bool {
        self.0.as_ref().is_some_and(raw::CallerRef::wants_progress)
    }

    /// Tells the caller how far the call has come.
    pub fn progress(&self, progress: &Progress) {
        if let Some(raw) = &self.0 {
            raw.progress(serde_json::json!(progress).to_string().as_str().into());
        }
    }

    /// Equal for callers whose questions reach the same person; `None` when there is nobody to ask.
    pub fn audience(&self) -> Option<u64> {
        self.0.as_ref().map(raw::CallerRef::audience).filter(|audience| *audience != 0)
    }

    /// Puts a question to the caller. Its shape is between the plugin and its users. `None` means no answer.
    pub async fn ask(&self, question: &Value) -> Option<Value> {
        let asked = self.0.as_ref()?.ask(question.to_string().as_str().into());
        serde_json::from_str(&asked.await.into_option()?).ok()
    }

    /// Whether the caller takes [`request`](Self::request) and [`notify`](Self::notify), as a gateway's client does.
    pub fn takes_messages(&self) -> bool {
        self.0.as_ref().is_some_and(raw::CallerRef::takes_messages)
    }

    /// Sends the caller a message that has no answer. `params` is JSON.
    pub fn notify(&self, method: &str, params: &str) {
        if let Some(raw) = &self.0 {
            raw.notify(method.into(), params.into());
        }
    }

    /// Sends a request back to the caller, and gives its answer. Both are JSON.
    ///
    /// # Errors
    /// [`Failure::Refused`] if the caller cannot be asked, and so has not seen the request.
    pub async fn request(&self, method: &str, params: &str) -> Result<String, Failure> {
        let raw = self.0.as_ref().ok_or_else(|| Failure::Refused("there is nobody to ask".into()))?;
        Failure::decode(raw.request(method.into(), params.into()).await).map(Into::into)
    }
}

/// Whom a host runs for.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Client {
    /// What the program has said about its client, as JSON. Its shape is between the program and the plugin.
    pub description: Option<String>,
    /// The way to the host's only client, outside any request. It reaches nobody if there are several clients.
    pub caller: Caller,
}

/// How far a call has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Work done, in any unit.
    pub progress: Number,
    /// All the work, in the same unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<Number>,
    /// What is being done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}
