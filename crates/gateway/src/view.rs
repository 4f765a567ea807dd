//! The two ways to see the rows: all merged into one server, or one as it is.
//!
//! A view holds only what its guard keeps. So all that a client reads or calls must come from here, not from the host.

use std::sync::{Arc, Weak};
use std::time::Duration;

use cordis_host::{Entry, Host, RowState, Snapshot};
use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use mcp_wire::Revision;
use mcp_wire::protocol::{NAME_PREFIX, kind};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::guard::Guard;
use crate::servers::{ServerMap, Servers};
use crate::subscriber::Subscriber;
use crate::uris::{Offers, Presence, Uris};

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
    pub guard: Guard,
    /// Only the view of all servers has any.
    pub uris: Uris,
    start: Arc<Start>,
    /// The tools when the wait for the rows' first lists ended. What differs from them later is announced.
    first_tools: OnceCell<Arc<ToolList>>,
    tools: Mutex<Option<Arc<ToolList>>>,
    subscribers: Mutex<Vec<Weak<Subscriber>>>,
}

/// The wait for the rows' first lists. The views of all tokens share it, so that a later token does not wait again.
pub struct Start {
    began: Instant,
    /// Says that a client has come which does not wait for its list.
    has_hurried_client: CancellationToken,
    is_over: OnceCell<()>,
}

impl Default for Start {
    fn default() -> Self {
        Self { began: Instant::now(), has_hurried_client: CancellationToken::new(), is_over: OnceCell::new() }
    }
}

pub type WrittenList = OnceCell<Arc<String>>;

/// A view's tools at one instant.
pub struct ToolList {
    /// All of the host's tools at that instant.
    source: Snapshot,
    /// Each with the name that clients see, in the order in which they see them.
    pub tools: Vec<(String, Entry)>,
    positions: HashMap<String, usize>,
    /// The rows that these tools are of.
    rows: HashSet<String>,
    /// The results of `tools/list` so far, by the client's revision and by whether tools for apps are left out.
    pub written: Mutex<HashMap<(Revision, bool), Arc<WrittenList>>>,
    /// For `search_tools`, once that has needed it.
    pub search_index: OnceCell<Arc<cordis_search::Index>>,
}

impl ToolList {
    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.positions.get(name).map(|position| &self.tools[*position].1)
    }
}

impl View {
    pub fn new(name: Option<String>, guard: Guard, start: Arc<Start>) -> Self {
        Self {
            name,
            guard,
            uris: Uris::default(),
            start,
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

    /// Whether the row is in the view before its guard is asked.
    pub fn covers(&self, host: &Host, row: &str) -> bool {
        self.row(host).is_none_or(|shown| shown == row)
    }

    /// Whether the guard leaves anything of this row, as far as its lists are known. A row with nothing left offers no
    /// resources, instructions, log messages or unknown methods either.
    pub fn keeps_row(&self, host: &Host, row: &str) -> bool {
        if !self.guard.narrows() || self.tools(host).rows.contains(row) {
            return true;
        }
        let prompts = host.entries(kind::PROMPT);
        let mut prompts = prompts.iter().filter(|prompt| prompt.row() == row).peekable();
        if prompts.peek().is_some() {
            return prompts.any(|prompt| self.guard.keeps_prompt(row, prompt.name()));
        }
        self.guard.keeps_empty_row(row) && host.row(row).is_ok_and(|row| row.state.is_healthy() && row.tools == 0)
    }

    /// Like [`keeps_row`](Self::keeps_row), after waiting for the lists that decide it.
    pub async fn await_row(&self, host: &Host, row: &str) -> bool {
        let has_tools = || self.tools(host).rows.contains(row);
        if !self.guard.narrows() || has_tools() {
            return true;
        }
        let lists = async {
            host.listed(row).await;
            if !has_tools() {
                host.refresh_entries_of(row, kind::PROMPT).await;
            }
            // Without tools, only its first attempt tells a row that has none from one that has not listed them yet.
            if host.row(row).is_ok_and(|row| row.tools == 0) {
                host.attempted(row).await;
            }
        };
        if self.guard.may_keep_row(row) {
            let _ = timeout(MERGED_LIST_TIMEOUT, Box::pin(lists)).await;
        }
        self.keeps_row(host, row)
    }

    /// Waits for the lists that decide which of the running rows are kept.
    pub async fn await_rows(&self, servers: &Servers) {
        if self.guard.narrows() {
            let all = servers.all();
            join_all(all.keys().map(|row| self.await_row(&servers.host, row))).await;
        }
    }

    /// The servers of the rows that it keeps.
    pub fn servers(&self, servers: &Servers) -> Arc<ServerMap> {
        let all = servers.all();
        if self.is_merged() && !self.guard.narrows() {
            return all;
        }
        let one_row = self.row(&servers.host);
        let is_kept =
            |row: &String| one_row.as_ref().is_none_or(|one| one == row) && self.keeps_row(&servers.host, row);
        Arc::new(
            all.iter().filter(|(row, _)| is_kept(row)).map(|(row, server)| (row.clone(), Arc::clone(server))).collect(),
        )
    }

    /// The prompts of one row that it keeps, as the row has last published them.
    pub fn prompts_of(&self, host: &Host, row: &str) -> Vec<Entry> {
        let is_kept = |prompt: &&Entry| prompt.row() == row && self.guard.keeps_prompt(row, prompt.name());
        host.entries(kind::PROMPT).iter().filter(is_kept).cloned().collect()
    }

    /// The resources and templates of the rows that it keeps.
    pub fn offers<'a>(&'a self, servers: &'a Servers) -> Offers<'a> {
        let host = &servers.host;
        let presence = |row: &str| match servers.get(row) {
            Some(_) if self.keeps_row(host, row) => Presence::Running,
            Some(_) => Presence::Removed,
            None if host.row(row).is_ok_and(|row| row.state != RowState::Disabled) => Presence::Down,
            None => Presence::Removed,
        };
        Offers {
            resources: host.entries(kind::RESOURCE),
            templates: host.entries(kind::TEMPLATE),
            presence: Box::new(presence),
            is_kept: Box::new(|row| self.keeps_row(host, row)),
        }
    }

    /// Each kept server's instructions under its name, and then the rows that are down.
    pub fn instructions(&self, servers: &Servers) -> String {
        servers.instructions(&self.servers(servers), |row| self.guard.may_keep_row(row))
    }

    /// A glob that matches nothing is probably mistyped, and as an exclusion it then hides nothing.
    pub async fn warn_of_unmatched_globs(&self, host: &Host) {
        if !self.guard.narrows() || self.guard.token().is_some() {
            return;
        }
        self.started(host).await;
        let one_row = self.row(host);
        let tools = one_row.as_ref().map_or_else(|| host.tools().to_vec(), |row| host.tools_of(row));
        if tools.is_empty() || self.guard.unmatched_globs(&tools, &[]).is_empty() {
            return;
        }
        match &one_row {
            Some(row) => host.refresh_entries_of(row, kind::PROMPT).await,
            None => host.refresh_entries(kind::PROMPT).await,
        }
        let prompts = host.entries(kind::PROMPT);
        let prompts: Vec<_> = prompts.iter().filter(|prompt| self.covers(host, prompt.row())).collect();
        let names = match &one_row {
            Some(row) => format!("the view of {row}, which lists that server's own names"),
            None => "the view of all servers, which lists SERVER__NAME".into(),
        };
        for glob in self.guard.unmatched_globs(&tools, &prompts) {
            tracing::warn!("the glob {glob} matches no tool or prompt so far in {names}");
        }
    }

    /// Whether its token has been removed.
    pub fn is_revoked(&self) -> bool {
        self.guard.token().is_some_and(|token| token.revoked.is_cancelled())
    }

    /// Runs `work`, unless or until its token is removed.
    pub async fn until_revoked<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match self.guard.token() {
            Some(token) => token.revoked.run_until_cancelled(work).await,
            None => Some(work.await),
        }
    }

    /// Shortens the wait for the rows' first lists.
    pub fn hurry(&self) {
        self.start.has_hurried_client.cancel();
    }

    /// Waits for the first lists of its rows, the first time that it is called.
    pub async fn started(&self, host: &Host) -> &Arc<ToolList> {
        let wait = async || match &self.name {
            Some(row) => host.listed(row).await,
            None => tokio::select! {
                _ = timeout(MERGED_LIST_TIMEOUT, host.all_listed()) => {}
                () = self.slow_rows_are_overdue(host) => {}
            },
        };
        let first_tools = async || {
            self.start.is_over.get_or_init(wait).await;
            self.tools(host)
        };
        self.first_tools.get_or_init(first_tools).await
    }

    /// Resolves when the tools that are listed are no longer to wait for those that are not.
    async fn slow_rows_are_overdue(&self, host: &Host) {
        let for_hurried_client = async {
            self.start.has_hurried_client.cancelled().await;
            sleep_until(self.start.began + WAIT_FOR_HURRIED_CLIENTS).await;
        };
        let for_stored_rows = async {
            sleep_until(self.start.began + WAIT_BESIDE_STORED_ROWS).await;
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
        let mut tools: Vec<(String, _)> = match &self.name {
            Some(row) => host.tools_of(row).into_iter().map(|tool| (tool.own_name().into(), tool)).collect(),
            None => source.iter().filter_map(|tool| Some((merged_name(tool, &source)?.into(), tool.clone()))).collect(),
        };
        tools.retain(|(_, tool)| self.guard.keeps_tool(tool));
        let rows: HashSet<_> = tools.iter().map(|(_, tool)| tool.row()).collect();
        let rows = rows.into_iter().map(String::from).collect();
        let positions = tools.iter().enumerate().map(|(position, (name, _))| (name.clone(), position)).collect();
        Arc::clone(known.insert(Arc::new(ToolList {
            source,
            tools,
            positions,
            rows,
            written: Mutex::default(),
            search_index: OnceCell::new(),
        })))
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
