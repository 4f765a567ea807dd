//! Servers that take calls before they have applied their roots.
//!
//! `@modelcontextprotocol/server-filesystem` asks for them after the handshake, and refuses every path until it has
//! checked the answer. An agent's first call comes long after that. A call that has waited for the server to start or to
//! wake comes at once, so the row holds it back a little longer.

use std::time::Duration;

use host_abi::Runtime;
use tokio::sync::SetOnce;

/// Such a server has asked by the time that it lists its tools, but its request may still be on its way to being handled.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// MCP has no sign that a server has applied its roots.
const TIME_TO_APPLY: Duration = Duration::from_millis(100);

/// How far a server's first request for its roots has come.
#[derive(Default)]
pub struct FirstRoots {
    pub asked: SetOnce<()>,
    pub answered: SetOnce<()>,
}

impl FirstRoots {
    /// Returns almost at once for a server that has not asked.
    pub async fn applied(&self, runtime: &Runtime) {
        if runtime.timeout(REQUEST_TIMEOUT, self.asked.wait()).await.is_ok()
            && runtime.timeout(ANSWER_TIMEOUT, self.answered.wait()).await.is_ok()
        {
            runtime.sleep(TIME_TO_APPLY).await;
        }
    }
}
