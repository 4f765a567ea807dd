mod absence;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all, try_join_all};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use crate::instance::{DISPOSAL_TIMEOUT, DRAIN_TIMEOUT, Instance, Services};
use crate::lend::Tasks;
use crate::loader::Loader;
use crate::registry::Generation;
use crate::reloader::Reloader;
use crate::rows::{Rows, Slot};
use crate::text::safe_line;
use crate::{
    Arguments, AttachmentStore, CallError, Changes, ConfigError, Listener, Output, RowState, RowStatus, Snapshot, Tool,
    watch,
};

const PROTECTED_TASK_TIMEOUT: Duration = Duration::from_secs(35);

/// Why something could not be done with a row.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RowError {
    /// No row has this id or label.
    #[error("no row is called {name}; the rows are: {}", known.join(", "))]
    Unknown {
        /// What was asked for.
        name: String,
        /// The ids that exist.
        known: Vec<String>,
    },
    /// The config turns the row off.
    #[error("row {0} is disabled")]
    Disabled(String),
    /// The row's config has a fault.
    #[error(transparent)]
    Misconfigured(ConfigError),
    /// The row's plugin tried and failed.
    #[error("row {row}: {cause}")]
    Failed {
        /// The row's id.
        row: String,
        /// What its plugin said.
        cause: String,
    },
}

/// A running set of rows, and their tools. Clones share it; when the last is dropped, its rows stop in the background.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    reloader: Arc<Reloader>,
    attachments: Option<Arc<AttachmentStore>>,
    _shutdown: DropGuard,
}

impl Host {
    pub(crate) fn new(rows: Arc<Rows>, loader: Loader, attachments: Option<AttachmentStore>, watching: bool) -> Self {
        let (services, reloader) = (Arc::clone(&rows.services), Arc::new(Reloader::new(rows, loader)));
        if watching {
            let (files, folder) = (reloader.applied().files, watch::WorkingFolder::current());
            let watcher = watch::reload_on_changes(Arc::clone(&reloader), files, folder);
            services.lender.handle.spawn(services.shutdown.clone().run_until_cancelled_owned(watcher));
        }
        Self(Arc::new(Inner {
            reloader,
            attachments: attachments.map(Arc::new),
            _shutdown: services.shutdown.clone().drop_guard(),
        }))
    }

    fn rows(&self) -> &Arc<Rows> {
        &self.0.reloader.rows
    }

    fn services(&self) -> &Services {
        &self.rows().services
    }

    fn instances(&self, chosen: impl Fn(&Slot) -> bool) -> Vec<(Arc<Instance>, bool)> {
        let table = self.rows().table.lock();
        table
            .slots
            .iter()
            .filter(|slot| chosen(slot))
            .filter_map(|slot| Some((slot.instance.clone()?, slot.row.essential)))
            .collect()
    }

    /// Waits until each row has made its first attempt, not for retries.
    ///
    /// # Errors
    /// As soon as that attempt fails for a row that is marked as essential (`failOnStartupError`).
    pub async fn settled(&self) -> Result<(), RowError> {
        self.await_attempts(true).await
    }

    /// Like [`settled`](Self::settled), but it waits for all rows even when an essential one has failed.
    pub async fn all_attempted(&self) {
        let _ = self.await_attempts(false).await;
    }

    async fn await_attempts(&self, heeds_essential: bool) -> Result<(), RowError> {
        let attempt = async |(instance, essential): (Arc<Instance>, bool)| match instance.attempt.wait().await {
            Err(cause) if heeds_essential && essential && !instance.retired.is_cancelled() => {
                Err(RowError::Failed { row: instance.id.clone(), cause: cause.clone() })
            }
            _ => Ok(instance.retired.is_cancelled()),
        };
        // An instance that a reload replaced meanwhile has a successor to wait for.
        while try_join_all(self.instances(|_| true).into_iter().map(attempt)).await?.contains(&true)
            && !self.services().shutdown.is_cancelled()
        {}
        Ok(())
    }

    /// Has the rows fetch again the lists that have expired, and waits for that.
    pub async fn refresh(&self) {
        let generations = self.services().registry.generations();
        join_all(generations.iter().map(|generation| generation.runner.refresh())).await;
    }

    /// All tools, now.
    pub fn tools(&self) -> Snapshot {
        self.services().registry.snapshot()
    }

    /// Whether a tool of this name is listed now.
    pub fn has_tool(&self, name: &str) -> bool {
        self.services().registry.find(name).is_some()
    }

    /// The definition of a tool, or the error that calling it would give.
    pub fn tool(&self, name: &str) -> Result<Tool, CallError> {
        let found = self.services().registry.find(name);
        found.map(|(generation, index)| generation.tools[index].clone()).ok_or_else(|| self.explain_absence(name))
    }

    /// Tells of each later change to [`tools`](Self::tools). A list that is published again unchanged is no change.
    pub fn subscribe(&self) -> Changes {
        self.services().registry.subscribe()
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
        self.0.attachments.as_deref()
    }

    /// Calls a tool. Dropping the future cancels the call. A call is never sent twice.
    pub fn call(&self, name: &str, arguments: Arguments) -> impl Future<Output = Result<Output, CallError>> + Send {
        self.call_with(name, arguments, Listener::default())
    }

    /// Like [`call`](Self::call), with somebody to take progress and questions.
    pub async fn call_with(&self, name: &str, arguments: Arguments, listener: Listener) -> Result<Output, CallError> {
        let (generation, index) = self.services().registry.find(name).ok_or_else(|| self.explain_absence(name))?;
        let instance = generation.instance.upgrade();
        // The token is taken first, so that a drain that starts after the check sees this call.
        let admitted = instance.as_ref().map(|instance| (instance, instance.calls.token()));
        let Some((instance, _in_flight)) = admitted.filter(|(instance, _)| !instance.calls.is_closed()) else {
            return self.call_successor(generation, name, arguments, listener).await;
        };
        let caller = (!listener.is_deaf()).then(|| listener.into_raw(instance.label.as_ref().unwrap_or(&instance.id)));
        let outcome = tokio::select! {
            biased;
            outcome = generation.runner.call(index, arguments.0.into(), caller.into()) => outcome.into_result(),
            () = instance.cut_off.cancelled() => Err(instance.why_cut_off().into()),
        };
        outcome.map(|raw| Output { raw, store: self.0.attachments.clone() }).map_err(|cause| CallError::failed(&cause))
    }

    /// Holds a call that arrives while its row is being replaced. The wait counts towards the call's time limit.
    fn call_successor<'a>(
        &'a self,
        outgoing: Arc<Generation>,
        name: &'a str,
        arguments: Arguments,
        listener: Listener,
    ) -> BoxFuture<'a, Result<Output, CallError>> {
        Box::pin(async move {
            let failed = |cause: &str| CallError::failed(&format!("row {} {cause}", outgoing.row));
            let successor = self.instances(|slot| slot.number == outgoing.slot).pop().map(|(instance, _)| instance);
            let successor =
                successor.filter(|instance| !instance.calls.is_closed() && !self.services().shutdown.is_cancelled());
            let successor = successor.ok_or_else(|| failed("has been stopped"))?;
            let call = async {
                let attempt = timeout(DRAIN_TIMEOUT + DISPOSAL_TIMEOUT, successor.attempt.wait());
                attempt.await.map_err(|_| failed("is still restarting"))?;
                self.call_with(name, arguments, listener).await
            };
            let Some((duration, field)) = &successor.recipe.call_timeout else { return call.await };
            let late = || format!("was restarting, and gave no answer within {field} ({} ms)", duration.as_millis());
            timeout(*duration, call).await.unwrap_or_else(|_| Err(failed(&late())))
        })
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
        self.0.reloader.reload(|_| true).await.1.unwrap_or(Ok(Vec::new()))
    }

    /// Restarts the row with this id or label, or the rows of this group, and waits for their first attempts.
    /// Returns their ids.
    pub async fn restart(&self, name: &str) -> Result<Vec<String>, RowError> {
        let is_id = self.rows().table.lock().slots.iter().any(|slot| slot.row.id() == name);
        let chosen = |slot: &Slot| {
            if is_id {
                slot.row.id() == name
            } else {
                slot.row.answers_to(name) || slot.row.ancestors.iter().any(|group| group == name)
            }
        };
        let restarted = attempted(self.rows().restart(chosen)).await;
        if restarted.is_empty() {
            self.recipe_of(name)?;
        }
        Ok(restarted)
    }

    /// Restarts the rows that have given up, and waits for their first attempts. Returns their ids.
    pub async fn restart_failed(&self) -> Vec<String> {
        attempted(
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
            .command(command, &recipe.settings, self.services().lender.lend(&tasks.0), listener.into_raw(&id))
            .await;
        outcome.map(|told| safe_line(&told)).map_err(|cause| RowError::Failed { row: id, cause: safe_line(&cause) })
    }

    fn recipe_of(&self, name: &str) -> Result<(String, Arc<crate::loader::Recipe>), RowError> {
        let table = self.rows().table.lock();
        let rows = || table.slots.iter().map(|slot| &slot.row);
        let unknown =
            || RowError::Unknown { name: safe_line(name), known: rows().map(|row| safe_line(row.id())).collect() };
        let row = rows()
            .filter(|row| row.answers_to(name))
            .min_by_key(|row| (row.recipe.is_none(), row.id() != name))
            .ok_or_else(unknown)?;
        let recipe = row.recipe.clone().ok_or_else(|| RowError::Disabled(row.id().into()))?;
        Ok((row.id().into(), recipe.map_err(RowError::Misconfigured)?))
    }

    /// Cancels the calls in flight, disposes of all rows side by side, and waits until they are gone.
    pub async fn shutdown(&self) {
        self.services().shutdown.cancel();
        // In one look, as a reload may be moving an instance from the one list to the other.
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

async fn attempted(instances: Vec<Arc<Instance>>) -> Vec<String> {
    for instance in &instances {
        instance.attempt.wait().await;
    }
    instances.iter().map(|instance| instance.id.clone()).collect()
}
