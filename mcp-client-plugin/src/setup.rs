//! What clients have set up at a row's server: subscriptions to resources, and a log level. It outlasts sessions, so
//! that each new one can be given the same.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use mcp_wire::LogLevel;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::failure::Failure;

#[derive(Default)]
pub struct Setup {
    pub log_level: Mutex<Option<LogLevel>>,
    /// Whether the latest connection was by the older HTTP transport, which a row may have fallen back to.
    pub uses_sse: AtomicBool,
    subscriptions: watch::Sender<Subscriptions>,
    /// What a modern server has said to the latest `subscriptions/listen` for those resources.
    grant: watch::Sender<Grant>,
}

#[derive(Default, Clone)]
pub struct Subscriptions {
    /// Grows with each change, so that an answer of the server can be matched with the change that caused it.
    pub version: u64,
    pub uris: BTreeSet<String>,
}

struct Grant {
    version: u64,
    uris: Result<BTreeSet<String>, Failure>,
}

impl Default for Grant {
    fn default() -> Self {
        Self { version: 0, uris: Ok(BTreeSet::new()) }
    }
}

impl Setup {
    pub fn subscriptions(&self) -> watch::Receiver<Subscriptions> {
        self.subscriptions.subscribe()
    }

    pub fn has_subscriptions(&self) -> bool {
        !self.subscriptions.borrow().uris.is_empty()
    }

    pub fn is_subscribed(&self, uri: &str) -> bool {
        self.subscriptions.borrow().uris.contains(uri)
    }

    /// Changes the subscribed URIs, and returns their new version.
    pub fn edit_subscriptions(&self, edit: impl FnOnce(&mut BTreeSet<String>)) -> u64 {
        let mut version = 0;
        self.subscriptions.send_modify(|subscriptions| {
            edit(&mut subscriptions.uris);
            subscriptions.version += 1;
            version = subscriptions.version;
        });
        version
    }

    /// Notes which URIs of this version a modern server has agreed to watch, or why it has not answered.
    pub fn note_grant(&self, version: u64, uris: Result<BTreeSet<String>, Failure>) {
        self.grant.send_replace(Grant { version, uris });
    }

    /// Waits for a modern server's answer to this version or a later one, and lets `read` see the granted URIs.
    pub async fn granted<T>(&self, version: u64, read: impl FnOnce(&BTreeSet<String>) -> T) -> Result<T, Failure> {
        let mut grants = self.grant.subscribe();
        let grant = grants.wait_for(|grant| grant.version >= version).await;
        let grant = grant.expect("the sender is borrowed, so it is alive");
        grant.uris.as_ref().map(read).map_err(Failure::clone)
    }
}
