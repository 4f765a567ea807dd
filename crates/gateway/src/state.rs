//! What all clients of a gateway share.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use cordis_host::Host;
use cordis_search::Meaning;
use mcp_wire::LogLevel;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::budget::Budget;
use crate::guard::{Filter, TaskOwners};
use crate::rounds::Rounds;
use crate::servers::Servers;
use crate::subscriber::Subscriber;
use crate::upstream::Upstream;
use crate::view::{Start, View};

/// How a gateway behaves.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Whether the view of all servers lists only three tools, to search the others and to call them.
    pub is_on_demand: bool,
    /// Whether a client's next request may go to another replica, so that nothing can be kept for it.
    pub is_stateless: bool,
    /// Names this gateway in its `serverInfo`, so that a row can tell that it has reached its own gateway.
    pub instance: Option<String>,
    /// Narrows every view. Its globs match the names that the view lists.
    pub filter: Filter,
}

/// The views of one row, or those of all rows.
#[derive(Default)]
pub struct Views {
    pub start: Arc<Start>,
    /// By the digest of the named token that each is for.
    pub by_token: HashMap<Option<[u8; 32]>, Arc<View>>,
}

pub struct State {
    pub host: Host,
    pub options: Options,
    /// Our `serverInfo`, as JSON.
    pub info: String,
    pub budget: Arc<Budget>,
    pub servers: Arc<Servers>,
    pub upstream: Arc<Upstream>,
    pub task_owners: TaskOwners,
    /// Whether the rows have been asked for their resources and templates.
    pub has_fetched_resources: AtomicBool,
    pub rounds: Rounds,
    /// The model of `search_tools`, once there is one.
    pub meaning: OnceLock<Arc<Meaning>>,
    /// Held during a search, so that many at once take one thread and not all cores.
    pub search_turn: Arc<tokio::sync::Mutex<()>>,
    /// By their names.
    pub views: Mutex<HashMap<Option<String>, Views>>,
    /// Ends the subscriptions, which would otherwise hold up a stop.
    pub stopping: CancellationToken,
}

impl State {
    pub fn new(host: Host, options: Options) -> Self {
        let mut info = json!({"name": "cordis-mcp", "version": env!("CARGO_PKG_VERSION")});
        if let Some(instance) = &options.instance {
            info["instance"] = instance.as_str().into();
        }
        Self {
            info: info.to_string(),
            budget: Arc::new(Budget::new()),
            servers: Arc::new(Servers::new(host.clone())),
            upstream: Arc::new(Upstream::new(host.clone())),
            task_owners: TaskOwners::default(),
            has_fetched_resources: AtomicBool::new(false),
            rounds: Rounds::default(),
            meaning: OnceLock::new(),
            search_turn: Arc::default(),
            views: Mutex::default(),
            stopping: CancellationToken::new(),
            host,
            options,
        }
    }

    pub fn subscribers_of(&self, row: &str) -> Vec<Arc<Subscriber>> {
        self.views_of(row).iter().flat_map(|view| view.subscribers()).collect()
    }

    /// The views that this row is in, whether their guards keep it or not.
    pub fn views_of(&self, row: &str) -> Vec<Arc<View>> {
        let views: Vec<_> = self.views.lock().values().flat_map(|views| views.by_token.values()).cloned().collect();
        views.into_iter().filter(|view| view.covers(&self.host, row)).collect()
    }

    /// The most detailed level that any client of this row has set. Beside a client that has set none it is `info` or
    /// more detailed, so that one client cannot silence another.
    pub fn wanted_log_level(&self, row: &str) -> Option<LogLevel> {
        let subscribers = self.subscribers_of(row);
        let levels =
            subscribers.iter().filter(|subscriber| subscriber.is_legacy()).map(|legacy| *legacy.log_level.lock());
        let levels: Vec<_> = levels.collect();
        let most_detailed = *levels.iter().flatten().min()?;
        Some(if levels.contains(&None) { most_detailed.min(LogLevel::Info) } else { most_detailed })
    }
}
