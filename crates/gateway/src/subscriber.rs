//! What one client wants to hear outside its requests, and the notifications that wait for it.
//!
//! A legacy client has one subscriber from its handshake on. A modern client has one for each `subscriptions/listen`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use mcp_wire::protocol::meta;
use mcp_wire::{LogLevel, json};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::channel::Channel;
use crate::upstream::{RowUri, Subscription};
use crate::uris;

/// Past this, further notifications are dropped until the client reads, apart from those of changed lists.
const MAX_WAITING: usize = 1024;
const MAX_WAITING_BYTES: usize = 1 << 20;
pub const MAX_SUBSCRIPTIONS: usize = 10_000;
pub const MAX_URI_BYTES: usize = 8 << 10;
/// Past this, the client's oldest task is forgotten.
const MAX_TASKS: usize = 10_000;

pub struct Subscriber {
    /// The id of the request that a modern client has subscribed with, as JSON.
    subscription_id: Option<String>,
    /// The methods that announce the lists whose changes it wants.
    lists: Vec<&'static str>,
    /// Whether it is the only client of one server, and so gets all that the server says.
    pub hears_everything: bool,
    pub log_level: Mutex<Option<LogLevel>>,
    resources: Mutex<HashMap<RowUri, Subscribed>>,
    /// The legacy tasks that it has created: the row's name, and the row's own id.
    tasks: Mutex<VecDeque<(String, String)>>,
    /// Methods and params.
    waiting: Mutex<VecDeque<Arc<(String, String)>>>,
    has_news: Notify,
}

struct Subscribed {
    share: Arc<Subscription>,
    /// Whether the client knows the resource by its qualified URI.
    is_qualified: bool,
}

impl Subscriber {
    pub fn new(subscription_id: Option<String>, lists: Vec<&'static str>, hears_everything: bool) -> Self {
        Self {
            subscription_id,
            lists,
            hears_everything,
            log_level: Mutex::default(),
            resources: Mutex::default(),
            tasks: Mutex::default(),
            waiting: Mutex::default(),
            has_news: Notify::new(),
        }
    }

    pub fn is_legacy(&self) -> bool {
        self.subscription_id.is_none()
    }

    pub fn is_subscribed(&self, key: &RowUri) -> bool {
        self.resources.lock().contains_key(key)
    }

    /// Returns `false` if the client has too many subscriptions, or the URI is too long.
    pub fn subscribe(&self, key: RowUri, share: Arc<Subscription>, is_qualified: bool) -> bool {
        let mut resources = self.resources.lock();
        let has_room = resources.len() < MAX_SUBSCRIPTIONS && key.1.len() <= MAX_URI_BYTES;
        if has_room {
            resources.insert(key, Subscribed { share, is_qualified });
        }
        has_room
    }

    pub fn unsubscribe(&self, key: &RowUri) -> Option<Arc<Subscription>> {
        self.resources.lock().remove(key).map(|subscribed| subscribed.share)
    }

    /// The URI under which the client is to hear of an update, if it has subscribed to that resource or to one above it.
    pub fn uri_of_update(&self, row: &str, uri: &str) -> Option<String> {
        let resources = self.resources.lock();
        let is_below = |above: &str| {
            uri.strip_prefix(above).is_some_and(|rest| above.ends_with('/') || rest.starts_with(['/', '?', '#']))
        };
        let above =
            || resources.iter().find(|((other, above), _)| other == row && is_below(above)).map(|(_, found)| found);
        let subscribed = resources.get(&(row.into(), uri.into())).or_else(above)?;
        Some(if subscribed.is_qualified { uris::qualify(row, uri) } else { uri.into() })
    }

    pub fn add_task(&self, row: &str, id: String) {
        let mut tasks = self.tasks.lock();
        if tasks.len() == MAX_TASKS {
            tasks.pop_front();
        }
        tasks.push_back((row.into(), id));
    }

    pub fn remove_task(&self, row: &str, id: &str) {
        self.tasks.lock().retain(|task| (&*task.0, &*task.1) != (row, id));
    }

    pub fn has_task(&self, row: &str, id: &str) -> bool {
        self.tasks.lock().iter().any(|task| (&*task.0, &*task.1) == (row, id))
    }

    pub fn tasks(&self) -> Vec<(String, String)> {
        self.tasks.lock().iter().cloned().collect()
    }

    /// Tells of a changed list, if the client wants that.
    pub fn announce(&self, method: &str) {
        if self.lists.contains(&method) {
            self.queue(method, "", |waiting| !waiting.iter().any(|queued| queued.0 == method));
        }
    }

    pub fn tell(&self, method: &str, params: &str) {
        let bytes =
            |waiting: &VecDeque<Arc<(String, String)>>| waiting.iter().map(|queued| queued.1.len()).sum::<usize>();
        self.queue(method, params, |waiting| waiting.len() < MAX_WAITING && bytes(waiting) < MAX_WAITING_BYTES);
    }

    fn queue(&self, method: &str, params: &str, admits: impl Fn(&VecDeque<Arc<(String, String)>>) -> bool) {
        let mut waiting = self.waiting.lock();
        if admits(&waiting) {
            waiting.push_back(Arc::new((method.into(), self.tag(params))));
            self.has_news.notify_waiters();
        }
    }

    /// The params or the result of a message, with the id of a modern client's subscription.
    pub fn tag(&self, object: &str) -> String {
        match &self.subscription_id {
            Some(id) => json::set(if object.is_empty() { "{}" } else { object }, &["_meta", meta::SUBSCRIPTION_ID], id),
            None => object.into(),
        }
    }

    /// Sends the notifications as they come, until the channel is gone. One that was not sent waits for the next channel.
    pub async fn deliver_to(&self, channel: &dyn Channel) {
        loop {
            let has_news = self.has_news.notified();
            let Some(first) = self.waiting.lock().front().cloned() else {
                has_news.await;
                continue;
            };
            if !channel.notify(&first.0, &first.1).await {
                return;
            }
            self.waiting.lock().pop_front_if(|front| Arc::ptr_eq(front, &first));
        }
    }
}
