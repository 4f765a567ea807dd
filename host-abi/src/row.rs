use serde::{Deserialize, Serialize};

use crate::{Caller, Client, Definition, Refusal, Runtime, Service, Tools, erase, raw};

/// A running row's link to its host. Once the row has been disposed of, nothing done through it has any effect.
#[derive(Clone)]
pub struct Row {
    raw: raw::RowRef,
    runtime: Runtime,
}

impl Row {
    pub(crate) fn new(raw: raw::RowRef) -> Self {
        Self { runtime: Runtime::new(raw.runtime()), raw }
    }

    /// The executor, timers and I/O that the host lends to this row.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Replaces all of the row's tools in one step.
    ///
    /// # Errors
    /// If a name is listed twice or belongs to another row. The row then has no tools.
    pub fn publish(&self, definitions: Vec<Definition>, tools: impl Tools) -> Result<(), Refusal> {
        let entries = definitions.into_iter().map(Definition::into_raw).collect();
        Refusal::check(self.raw.publish(entries, erase::tools(tools)))
    }

    /// Like [`publish`](Self::publish), for tools that have other names at their source. `own_names` has those in the
    /// same order; an empty or missing one stands for the tool's name without the row's namespace.
    pub fn publish_with_own_names(
        &self,
        definitions: Vec<Definition>,
        own_names: Vec<String>,
        tools: impl Tools,
    ) -> Result<(), Refusal> {
        let entries = definitions.into_iter().map(Definition::into_raw).collect();
        let own_names = own_names.into_iter().map(Into::into).collect();
        Refusal::check(self.raw.publish_with_own_names(entries, own_names, erase::tools(tools)))
    }

    /// Replaces the row's catalogue entries of one kind other than tools. Their names need not differ from other rows'.
    pub fn publish_entries(&self, kind: &str, entries: Vec<Definition>) {
        self.raw.publish_entries(kind.into(), entries.into_iter().map(Definition::into_raw).collect());
    }

    /// Has `service` take the row's requests other than tool calls, from now on.
    pub fn offer(&self, service: impl Service) {
        self.raw.offer(erase::service(service));
    }

    /// Tells all of the host's observers of something that belongs to no single caller. `params` is JSON.
    pub fn notify(&self, method: &str, params: &str) {
        self.raw.notify(method.into(), params.into());
    }

    /// Whom the host runs for. This waits while the host still expects to learn that.
    pub async fn client(&self) -> Client {
        let raw::Client { description, caller } = self.raw.client().await;
        Client { description: description.into_option().map(Into::into), caller: Caller::new(caller) }
    }

    /// Removes all of the row's tools and other entries.
    pub fn withdraw(&self) {
        self.raw.withdraw();
    }

    /// Replaces the row's status. The first state other than [`State::Starting`] ends the row's first attempt, which
    /// is what commands wait for.
    pub fn report(&self, status: &Status) {
        self.raw.report(serde_json::json!(status).to_string().as_str().into());
    }

    /// Resolves when the row is to clean up and return. Its calls have finished or been cancelled by then.
    pub async fn stopping(&self) {
        self.raw.stopping().await;
    }

    /// Whether the row stops because it has been edited, disabled or removed, and not for a restart or with its host.
    pub fn is_outdated(&self) -> bool {
        self.raw.is_outdated()
    }
}

/// Where a row stands, as its plugin sees it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// Its first attempt is under way.
    #[default]
    Starting,
    /// Its tools work.
    Ready,
    /// Something failed, and it will try again.
    Retrying,
    /// It goes on once the user has done what its error says.
    Blocked,
    /// It will not try again until it is reloaded.
    Failed,
    /// Since 1.2. Its tools work, but whatever runs them is started only by the next request.
    Sleeping,
}

/// What a row reports about itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// Where the row stands.
    pub state: State,
    /// The last thing that went wrong, which may lie in the past.
    pub error: Option<String>,
    /// Milliseconds from this report to the next attempt.
    pub retry_in_ms: Option<u64>,
    /// How often the row has started over by itself.
    pub restarts: u64,
    /// The process that does the row's work.
    pub pid: Option<u32>,
    /// The protocol that the row speaks to whatever does its work.
    pub protocol: Option<String>,
    /// Who shares that process. Since 1.2.
    pub scope: Option<String>,
    /// How many hosts are connected to it, this one included. Since 1.2.
    pub clients: Option<u32>,
    /// The process of the background host that runs it, if it is shared. Since 1.2.
    pub background_host: Option<u32>,
}

impl Status {
    /// Ready, with nothing more to say.
    pub fn ready() -> Self {
        Self { state: State::Ready, ..Self::default() }
    }
}
