//! The handle through which a program uses a running set of rows.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cordis_config::ConfigError;
use cordis_pins::Pins;
use cordis_secrets::text::safe_line;
use futures_util::TryFutureExt;
use futures_util::future::{join_all, try_join_all};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use crate::arguments::Arguments;
use crate::attachments::AttachmentStore;
use crate::catalog::{Changes, Entry, Snapshot};
use crate::dispatch::Dispatcher;
use crate::error::{RequestError, RowError};
use crate::instance::{ClientState, Instance, Services};
use crate::layer::{Layer, Next};
use crate::lend::Tasks;
use crate::listener::{Listener, Observer};
use crate::loader::Loader;
use crate::output::Output;
use crate::reloader::Reloader;
use crate::request::Request;
use crate::rows::{Rows, Slot};
use crate::status::{RowState, RowStatus};
use crate::{absence, definitions, layers, watch};

const PROTECTED_TASK_TIMEOUT: Duration = Duration::from_secs(35);

/// A running set of rows, and their tools. Clones share it; when the last is dropped, its rows stop in the background.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    reloader: Arc<Reloader>,
    layers: Vec<Arc<dyn Layer>>,
    dispatcher: Dispatcher,
    _shutdown: DropGuard,
}

impl Host {
    pub(crate) fn new(
        rows: Arc<Rows>,
        loader: Loader,
        attachments: Option<AttachmentStore>,
        added_layers: Vec<Arc<dyn Layer>>,
        watching: bool,
    ) -> Self {
        let (services, reloader) = (Arc::clone(&rows.services), Arc::new(Reloader::new(rows, loader, watching)));
        if watching {
            let watcher = watch::reload_on_changes(Arc::clone(&reloader));
            services.lender.handle.spawn(services.shutdown.clone().run_until_cancelled_owned(watcher));
        }
        Self(Arc::new(Inner {
            layers: layers::stack(added_layers),
            dispatcher: Dispatcher { rows: Arc::clone(&reloader.rows), attachments: attachments.map(Arc::new) },
            reloader,
            _shutdown: services.shutdown.clone().drop_guard(),
        }))
    }

    fn rows(&self) -> &Arc<Rows> {
        &self.0.reloader.rows
    }

    fn services(&self) -> &Services {
        &self.rows().services
    }

    /// Waits until each row has made its first attempt, not for retries.
    ///
    /// # Errors
    /// As soon as that attempt fails for a row that is marked as essential (`failOnStartupError`).
    pub async fn settled(&self) -> Result<(), RowError> {
        self.await_attempts(|_| true, |slot| slot.row.essential).await
    }

    /// Like [`settled`](Self::settled), but it waits for all rows even when an essential one has failed.
    pub async fn all_attempted(&self) {
        let _ = self.await_attempts(|_| true, |_| false).await;
    }

    /// Waits until the row with this label or id has made its first attempt.
    pub async fn attempted(&self, row: &str) {
        let _ = self.await_attempts(|slot| slot.row.answers_to(row), |_| false).await;
    }

    /// Waits until each row has listed tools or made its first attempt. With a stored catalogue, a row lists its tools
    /// while it is still starting.
    pub async fn all_listed(&self) {
        self.await_lists(|_| true).await;
    }

    /// Like [`all_listed`](Self::all_listed), for the row with this label or id.
    pub async fn listed(&self, row: &str) {
        self.await_lists(|slot| slot.row.answers_to(row)).await;
    }

    async fn await_lists(&self, is_chosen: impl Fn(&Slot) -> bool) {
        loop {
            let instances = self.rows().instances(&is_chosen);
            for instance in &instances {
                instance.listed.wait().await;
            }
            // An instance that a reload replaced meanwhile has a successor to wait for.
            let any_replaced = instances.iter().any(|instance| instance.retired.is_cancelled());
            if !any_replaced || self.services().shutdown.is_cancelled() {
                return;
            }
        }
    }

    async fn await_attempts(
        &self,
        is_chosen: impl Fn(&Slot) -> bool,
        is_essential: impl Fn(&Slot) -> bool,
    ) -> Result<(), RowError> {
        let was_replaced = async |(instance, essential): (Arc<Instance>, bool)| match instance.attempt.wait().await {
            Err(cause) if essential && !instance.retired.is_cancelled() => {
                Err(RowError::Failed { row: instance.origin.id.clone(), cause: cause.clone() })
            }
            _ => Ok(instance.retired.is_cancelled()),
        };
        loop {
            let instances: Vec<_> = {
                let table = self.rows().table.lock();
                let chosen = table.slots.iter().filter(|slot| is_chosen(slot));
                chosen.filter_map(|slot| Some((slot.instance.clone()?, is_essential(slot)))).collect()
            };
            // An instance that a reload replaced meanwhile has a successor to wait for.
            let any_replaced = try_join_all(instances.into_iter().map(was_replaced)).await?.contains(&true);
            if !any_replaced || self.services().shutdown.is_cancelled() {
                return Ok(());
            }
        }
    }

    /// Has the rows fetch their tools again where the list has expired, and waits for that.
    pub async fn refresh(&self) {
        self.refresh_tools(|_| true).await;
    }

    /// Like [`refresh`](Self::refresh), for the row with this label or id.
    pub async fn refresh_row(&self, row: &str) {
        self.refresh_tools(|slot| slot.row.answers_to(row)).await;
    }

    async fn refresh_tools(&self, is_chosen: impl Fn(&Slot) -> bool) {
        let instances = self.rows().instances(is_chosen);
        let generations = instances.iter().filter_map(|instance| self.services().registry.generation(instance.slot));
        join_all(generations.map(|generation| generation.runner.refresh())).await;
    }

    /// All tools, now.
    pub fn tools(&self) -> Snapshot {
        self.services().registry.tools()
    }

    /// The tools of the row with this label or id, in the order in which it has published them.
    pub fn tools_of(&self, row: &str) -> Vec<Entry> {
        let generation = self.rows().instance_of(row).and_then(|row| self.services().registry.generation(row.slot));
        generation.map(|generation| generation.tools.clone()).unwrap_or_default()
    }

    /// The entries of one kind other than tools, as the rows have last published them.
    pub fn entries(&self, kind: &str) -> Snapshot {
        self.services().registry.entries(kind)
    }

    /// Has each running row publish its current entries of this kind, and waits for that.
    pub async fn refresh_entries(&self, kind: &str) {
        self.refresh_chosen_entries(kind, |_| true).await;
    }

    /// Like [`refresh_entries`](Self::refresh_entries), for the row with this label or id.
    pub async fn refresh_entries_of(&self, row: &str, kind: &str) {
        self.refresh_chosen_entries(kind, |slot| slot.row.answers_to(row)).await;
    }

    async fn refresh_chosen_entries(&self, kind: &str, is_chosen: impl Fn(&Slot) -> bool) {
        let instances = self.rows().instances(is_chosen);
        let services = instances.iter().filter_map(|instance| instance.offered_service());
        join_all(services.map(|service| service.refresh(kind.into()))).await;
    }

    /// What the running row with this label or id says now, whatever is pinned: what `cordis-mcp pin` stores.
    pub async fn present_definitions(&self, row: &str) -> Result<Pins, RequestError> {
        definitions::present(&self.0.dispatcher, row).await
    }

    /// The lock file that has the pins of the row with this label or id, or would have them.
    pub fn lock_file(&self, row: &str) -> Option<PathBuf> {
        self.rows().table.lock().find(row)?.row.lock_file.as_deref().map(Into::into)
    }

    /// Whether a tool of this name is listed now.
    pub fn has_tool(&self, name: &str) -> bool {
        self.services().registry.find(name).is_some()
    }

    /// The definition of a tool, or the error that calling it would give.
    pub fn tool(&self, name: &str) -> Result<Entry, RequestError> {
        let found = self.services().registry.find(name);
        found
            .map(|(generation, index)| generation.tools[index].clone())
            .ok_or_else(|| absence::of_tool(self.rows(), name))
    }

    /// The error for a tool that is not there, without a suggestion. A program that offers only some of the tools picks
    /// its own with [`nearest_tool`](crate::nearest_tool).
    pub fn missing_tool(&self, name: &str) -> RequestError {
        absence::of_tool_among(self.rows(), name, &[])
    }

    /// Tells of each later change to [`tools`](Self::tools). A list that is published again unchanged is no change.
    pub fn subscribe(&self) -> Changes {
        self.services().registry.tool_changes()
    }

    /// Tells of each later change to [`entries`](Self::entries) of any kind.
    pub fn subscribe_to_entries(&self) -> Changes {
        self.services().registry.entry_changes()
    }

    /// Signals each later change of any row's [`RowState`].
    pub fn subscribe_to_states(&self) -> tokio::sync::watch::Receiver<()> {
        self.services().states.subscribe()
    }

    /// Passes what rows say to everybody on to `observer`, for as long as that lives.
    pub fn observe(&self, observer: Weak<dyn Observer>) {
        let mut observers = self.services().observers.lock();
        observers.retain(|known| known.strong_count() > 0);
        observers.push(observer);
    }

    /// Tells the rows whom they work for: a description as JSON whose shape their plugin defines, and the way to that
    /// client outside any request. Unless the host [expected](crate::Builder::expect_client) this, its rows have been
    /// told something else, and are restarted.
    pub fn set_client(&self, description: String, listener: Listener) {
        let before = self.services().client.send_replace(ClientState::Known(Some(description), listener));
        if !matches!(before, ClientState::Expected) {
            self.rows().restart(|_| true);
        }
    }

    /// Lets the rows start without a client, if they still wait for one.
    pub fn stop_expecting_client(&self) {
        self.services().client.send_if_modified(|state| {
            let was_expected = matches!(state, ClientState::Expected);
            if was_expected {
                *state = ClientState::default();
            }
            was_expected
        });
    }

    /// The row with this label or id.
    pub fn row(&self, name: &str) -> Result<RowStatus, RowError> {
        let table = self.rows().table.lock();
        table.find(name).map(|slot| self.rows().status(slot)).ok_or_else(|| unknown_row(name, &table.slots))
    }

    /// Every row, in the config's order.
    pub fn status(&self) -> Vec<RowStatus> {
        self.rows().table.lock().slots.iter().map(|slot| self.rows().status(slot)).collect()
    }

    /// The faults of single rows in the config that was last loaded.
    pub fn faults(&self) -> Vec<ConfigError> {
        self.rows().table.lock().slots.iter().filter_map(|slot| slot.row.fault().cloned()).collect()
    }

    /// The fault of a whole file that made the last reload change nothing. The rows are those from before it.
    pub fn refused_edit(&self) -> Option<ConfigError> {
        self.0.reloader.applied().refusal
    }

    /// The attachment store, if one is mounted.
    pub fn attachments(&self) -> Option<&AttachmentStore> {
        self.0.dispatcher.attachments.as_deref()
    }

    /// Sends a request through the layers to its row. Dropping the future cancels it. It is never sent twice.
    pub fn request(&self, request: Request) -> impl Future<Output = Result<Output, RequestError>> + Send {
        Next { layers: &self.0.layers, dispatcher: &self.0.dispatcher }.run(Box::new(request))
    }

    /// Sends a message that has no answer to the row with this label or id, if that takes any. `params` is JSON.
    pub async fn notify(&self, row: &str, method: &str, params: &str) {
        if let Ok((_, service)) = self.0.dispatcher.service_of(row).await {
            let _ = service.notify(method.into(), params.into()).await;
        }
    }

    /// Calls a tool. Unlike [`request`](Self::request), it reports a timeout or a server's error as `Failed`.
    pub fn call(&self, name: &str, arguments: Arguments) -> impl Future<Output = Result<Output, RequestError>> + Send {
        self.call_with(name, arguments, Listener::default())
    }

    /// Like [`call`](Self::call), with somebody to take progress and questions.
    pub fn call_with(
        &self,
        name: &str,
        arguments: Arguments,
        listener: Listener,
    ) -> impl Future<Output = Result<Output, RequestError>> + Send {
        self.request(Request::call(name, arguments).with_listener(listener)).map_err(RequestError::for_call)
    }

    /// Whether a file that the last load read has changed since.
    pub fn is_outdated(&self) -> bool {
        self.0.reloader.applied().files.have_changed()
    }

    /// Reads the config again. Unchanged rows are not touched; a faulty row's old instance keeps running.
    /// Returns the faults of single rows, without waiting for rows to start or stop.
    ///
    /// # Errors
    /// For a fault of a whole file. Everything keeps running then.
    pub async fn reload(&self) -> Result<Vec<ConfigError>, ConfigError> {
        self.0.reloader.reload().await
    }

    /// Restarts the row with this id or label, or the rows of this group, and waits for their first attempts.
    /// Returns their ids.
    pub async fn restart(&self, name: &str) -> Result<Vec<String>, RowError> {
        let restarted = await_first_attempts(self.rows().restart(self.is_meant_by(name))).await;
        if restarted.is_empty() {
            self.recipe_of(name)?;
        }
        Ok(restarted)
    }

    /// The row with this id or label, or the rows of this group, whether they run or not.
    pub fn rows_named(&self, name: &str) -> Vec<RowStatus> {
        let is_meant = self.is_meant_by(name);
        let table = self.rows().table.lock();
        table.slots.iter().filter(|slot| is_meant(slot)).map(|slot| self.rows().status(slot)).collect()
    }

    fn is_meant_by(&self, name: &str) -> impl Fn(&Slot) -> bool {
        let is_id = self.rows().table.lock().slots.iter().any(|slot| slot.row.id() == name);
        move |slot| {
            if is_id {
                slot.row.id() == name
            } else {
                slot.row.answers_to(name) || slot.row.ancestors.iter().any(|group| group == name)
            }
        }
    }

    /// Restarts the rows that have given up, and waits for their first attempts. Returns their ids.
    pub async fn restart_failed(&self) -> Vec<String> {
        await_first_attempts(
            self.rows()
                .restart(|slot| slot.instance.as_ref().is_some_and(|instance| instance.state() == RowState::Failed)),
        )
        .await
    }

    /// Runs a one-off command of a row's plugin, such as `login`, and returns what it has to tell the user.
    /// The row need not be running.
    pub async fn command(&self, row: &str, command: &str, listener: Listener) -> Result<String, RowError> {
        struct EndOnDrop(Arc<Tasks>);
        impl Drop for EndOnDrop {
            fn drop(&mut self) {
                drop(self.0.end());
            }
        }
        let (id, recipe) = self.recipe_of(row)?;
        let tasks = EndOnDrop(Tasks::new());
        let outcome = recipe
            .library
            .command(
                command,
                &recipe.settings,
                self.services().lender.lend(&tasks.0),
                listener.for_row(&id.as_str().into()),
            )
            .await;
        outcome.map(|told| safe_line(&told)).map_err(|cause| RowError::Failed { row: id, cause: safe_line(&cause) })
    }

    fn recipe_of(&self, name: &str) -> Result<(String, Arc<crate::loader::Recipe>), RowError> {
        let table = self.rows().table.lock();
        let rows = table.slots.iter().map(|slot| &slot.row);
        let row = rows
            .filter(|row| row.answers_to(name))
            .min_by_key(|row| (row.recipe.is_none(), row.id() != name))
            .ok_or_else(|| unknown_row(name, &table.slots))?;
        let recipe = row.recipe.clone().ok_or_else(|| RowError::Disabled(row.id().into()))?;
        Ok((row.id().into(), recipe.map_err(RowError::Misconfigured)?))
    }

    /// Cancels the calls in flight, disposes of all rows side by side, and waits until they are gone.
    pub async fn shutdown(&self) {
        self.services().shutdown.cancel();
        // Both lists are read under one lock, because a reload may be moving an instance from one to the other.
        let instances: Vec<_> = {
            let table = self.rows().table.lock();
            table.slots.iter().filter_map(|slot| slot.instance.as_ref()).chain(&table.leaving).cloned().collect()
        };
        for instance in instances {
            instance.stopped.cancelled().await;
        }
        self.finish_protected_tasks().await;
    }

    /// Waits for the work that plugins must not have cut short, such as storing a renewed login. A program that does
    /// not wait for [`shutdown`](Self::shutdown) should still wait for this before it exits.
    pub async fn finish_protected_tasks(&self) {
        let protected = &self.services().lender.protected;
        protected.close();
        let _ = timeout(PROTECTED_TASK_TIMEOUT, protected.wait()).await;
    }
}

async fn await_first_attempts(instances: Vec<Arc<Instance>>) -> Vec<String> {
    for instance in &instances {
        instance.attempt.wait().await;
    }
    instances.iter().map(|instance| instance.origin.id.clone()).collect()
}

fn unknown_row(name: &str, slots: &[Slot]) -> RowError {
    RowError::Unknown { name: safe_line(name), known: slots.iter().map(|slot| safe_line(slot.row.id())).collect() }
}
