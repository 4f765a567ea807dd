//! What the gateway has set up at servers for its clients together: subscriptions to resources, and log levels.
//!
//! The plugin sets these up again when a server restarts. A row that is reloaded has forgotten them, so then we do.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use cordis_host::{Host, Request};
use futures_util::future::join_all;
use mcp_wire::protocol::method;
use mcp_wire::{LogLevel, Object};
use parking_lot::Mutex;
use tokio::runtime::Handle;

/// A row's name, and a URI as that row knows it.
pub type RowUri = (String, String);

pub struct Upstream {
    host: Host,
    pub runtime: Handle,
    subscriptions: Mutex<HashMap<RowUri, Weak<Subscription>>>,
    /// By row, the level that it was last given.
    log_levels: Mutex<HashMap<String, LogLevel>>,
}

/// A subscription at a server, which all clients that want it share. The last of them to drop it ends it.
pub struct Subscription {
    /// Gone once whoever holds the subscription has taken on ending it.
    upstream: Weak<Upstream>,
    key: RowUri,
}

impl Upstream {
    pub fn new(host: Host) -> Self {
        Self { host, runtime: Handle::current(), subscriptions: Mutex::default(), log_levels: Mutex::default() }
    }

    /// Notes that a client wants a subscription. The caller sends the request for it.
    pub fn share(self: &Arc<Self>, key: RowUri) -> Arc<Subscription> {
        let mut subscriptions = self.subscriptions.lock();
        subscriptions.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let subscription = Arc::new(Subscription { upstream: Arc::downgrade(self), key: key.clone() });
            subscriptions.insert(key, Arc::downgrade(&subscription));
            subscription
        })
    }

    /// Gives up one client's share, if it has one. Returns whether no client is left, so that the caller is to send the
    /// request that ends the subscription.
    pub fn release(&self, key: &RowUri, share: Option<Arc<Subscription>>) -> bool {
        if let Some(mut last) = share.and_then(Arc::into_inner) {
            last.upstream = Weak::new();
        }
        self.forget_if_unused(key)
    }

    fn forget_if_unused(&self, key: &RowUri) -> bool {
        let mut subscriptions = self.subscriptions.lock();
        let is_unused = subscriptions.get(key).is_none_or(|subscription| subscription.strong_count() == 0);
        if is_unused {
            subscriptions.remove(key);
        }
        is_unused
    }

    /// Sends a request about a subscription. Returns whether the server has accepted it.
    pub async fn send(&self, method: &'static str, (row, uri): &RowUri) -> bool {
        self.host.request(Request::to_row(row, method, Object::new().with_text("uri", uri).to_json())).await.is_ok()
    }

    pub fn log_level(&self, row: &str) -> Option<LogLevel> {
        self.log_levels.lock().get(row).copied()
    }

    /// Notes a level that the caller gives the row itself.
    pub fn note_log_level(&self, row: &str, level: LogLevel) {
        self.log_levels.lock().insert(row.into(), level);
    }

    pub async fn set_log_level(&self, row: &str, level: LogLevel) {
        self.note_log_level(row, level);
        let params = Object::new().with_text("level", level.as_str()).to_json();
        if let Err(error) = self.host.request(Request::to_row(row, method::SET_LOG_LEVEL, params)).await {
            tracing::debug!("cannot set the log level: {error}");
        }
    }

    /// Subscribes again to all that clients want of this row.
    pub async fn resubscribe(&self, row: &str) {
        let keys: Vec<_> = self.subscriptions.lock().keys().filter(|(other, _)| other == row).cloned().collect();
        join_all(keys.iter().map(|key| self.send(method::SUBSCRIBE, key))).await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Some(upstream) = self.upstream.upgrade() else { return };
        let key = std::mem::take(&mut self.key);
        upstream.runtime.clone().spawn(async move {
            // Another client may have subscribed in the meantime.
            if upstream.forget_if_unused(&key) {
                upstream.send(method::UNSUBSCRIBE, &key).await;
            }
        });
    }
}
