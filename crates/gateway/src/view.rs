//! The two ways to see the rows: all merged into one server, or one as it is.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cordis_host::{Entry, Host, Snapshot};
use mcp_wire::Revision;
use mcp_wire::protocol::{NAME_PREFIX, kind};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::subscriber::Subscriber;

/// How long a merged list waits for its slowest row. Agents give up on a server after about ten seconds.
pub const MERGED_LIST_TIMEOUT: Duration = Duration::from_secs(8);
/// How long after its start a merged view lets rows without a stored catalogue hold back the tools of rows with one.
const WAIT_BESIDE_STORED_ROWS: Duration = Duration::from_millis(1500);
/// How long after its start a merged view holds back any tools from a client that would begin without them.
pub const WAIT_FOR_HURRIED_CLIENTS: Duration = Duration::from_millis(700);

/// What all clients of one view share.
pub struct View {
    /// The label or id of the one row that it shows; `None` for all.
    pub name: Option<String>,
    created: Instant,
    /// Says that a client has come which does not wait for its list.
    has_hurried_client: CancellationToken,
    /// The tools when the wait for the rows' first lists ended. What differs from them later is announced.
    first_tools: OnceCell<Arc<ToolList>>,
    tools: Mutex<Option<Arc<ToolList>>>,
    subscribers: Mutex<Vec<Weak<Subscriber>>>,
}

/// A view's tools at one instant.
pub struct ToolList {
    /// All of the host's tools at that instant.
    source: Snapshot,
    /// Each with the name that clients see, in the order in which they see them.
    pub tools: Vec<(String, Entry)>,
    positions: HashMap<String, usize>,
    /// The results of `tools/list` so far, by the client's revision and by whether tools for apps are left out.
    pub written: Mutex<HashMap<(Revision, bool), Arc<String>>>,
}

impl ToolList {
    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.positions.get(name).map(|position| &self.tools[*position].1)
    }
}

impl View {
    pub fn new(name: Option<String>) -> Self {
        Self {
            name,
            created: Instant::now(),
            has_hurried_client: CancellationToken::new(),
            first_tools: OnceCell::new(),
            tools: Mutex::default(),
            subscribers: Mutex::default(),
        }
    }

    pub fn is_merged(&self) -> bool {
        self.name.is_none()
    }

    /// The one row that the view shows, by the name that its entries have.
    pub fn row(&self, host: &Host) -> Option<String> {
        let name = self.name.as_ref()?;
        Some(host.row(name).ok().and_then(|row| row.label).unwrap_or_else(|| name.clone()))
    }

    pub fn shows(&self, host: &Host, row: &str) -> bool {
        self.row(host).is_none_or(|shown| shown == row)
    }

    /// Shortens the wait for the rows' first lists.
    pub fn hurry(&self) {
        self.has_hurried_client.cancel();
    }

    /// Waits for the first lists of its rows, the first time that it is called.
    pub async fn started(&self, host: &Host) -> &Arc<ToolList> {
        let wait = async || {
            match &self.name {
                Some(row) => host.listed(row).await,
                None => tokio::select! {
                    _ = timeout(MERGED_LIST_TIMEOUT, host.all_listed()) => {}
                    () = self.slow_rows_are_overdue(host) => {}
                },
            }
            self.tools(host)
        };
        self.first_tools.get_or_init(wait).await
    }

    /// Resolves when the tools that are listed are no longer to wait for those that are not.
    async fn slow_rows_are_overdue(&self, host: &Host) {
        let for_hurried_client = async {
            self.has_hurried_client.cancelled().await;
            sleep_until(self.created + WAIT_FOR_HURRIED_CLIENTS).await;
        };
        let for_stored_rows = async {
            sleep_until(self.created + WAIT_BESIDE_STORED_ROWS).await;
            let mut changes = host.subscribe_to_entries();
            while host.entries(kind::STORED).is_empty() && changes.changed().await {}
        };
        tokio::select! {
            () = for_hurried_client => {}
            () = for_stored_rows => {}
        }
        let mut changes = host.subscribe();
        while host.tools().is_empty() && changes.changed().await {}
    }

    pub fn tools(&self, host: &Host) -> Arc<ToolList> {
        let mut known = self.tools.lock();
        let source = host.tools();
        if let Some(list) = known.as_ref().filter(|list| list.source.is_same_as(&source)) {
            return Arc::clone(list);
        }
        let tools: Vec<(String, _)> = match &self.name {
            Some(row) => host.tools_of(row).into_iter().map(|tool| (tool.own_name().into(), tool)).collect(),
            None => source.iter().filter_map(|tool| Some((merged_name(tool, &source)?.into(), tool.clone()))).collect(),
        };
        let positions = tools.iter().enumerate().map(|(position, (name, _))| (name.clone(), position)).collect();
        Arc::clone(known.insert(Arc::new(ToolList { source, tools, positions, written: Mutex::default() })))
    }

    pub fn add_subscriber(&self, subscriber: &Arc<Subscriber>) {
        let mut subscribers = self.subscribers.lock();
        if subscribers.len() == subscribers.capacity() {
            subscribers.retain(|known| known.strong_count() > 0);
        }
        subscribers.push(Arc::downgrade(subscriber));
    }

    pub fn subscribers(&self) -> Vec<Arc<Subscriber>> {
        self.subscribers.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn announce(&self, method: &str) {
        for subscriber in self.subscribers() {
            subscriber.announce(method);
        }
    }
}

/// A tool's name without `mcp__`, as clients add a prefix of their own. If another plugin's tool has the same name as a
/// shortened one, it is left out.
fn merged_name<'a>(tool: &'a Entry, all: &Snapshot) -> Option<&'a str> {
    match tool.name().strip_prefix(NAME_PREFIX) {
        Some(short) => Some(short),
        None => all.find(&[NAME_PREFIX, tool.name()].concat()).is_none().then(|| tool.name()),
    }
}
