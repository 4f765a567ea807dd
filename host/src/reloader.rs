//! Loads the config again and applies it. A host's watcher holds this without keeping the host alive.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use cordis_config::{ConfigError, Location, Stamps};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::loader::{Loader, Row};
use crate::rows::Rows;

/// How long a watching host waits for an included file that has vanished, before the include's `initial` rows apply.
const VANISHED_FILE_GRACE: Duration = Duration::from_secs(3);

/// The faults of single rows, or the fault of a whole file, by which nothing has changed.
pub(crate) type Outcome = Result<Vec<ConfigError>, ConfigError>;

pub(crate) struct Reloader {
    pub(crate) rows: Arc<Rows>,
    /// Makes the watcher load the config.
    pub(crate) wake_watcher: Arc<Notify>,
    /// Held for a whole load, so never taken on the runtime's thread.
    loader: Mutex<Loader>,
    applied: Mutex<Applied>,
}

/// The last load that was acted on.
#[derive(Clone)]
pub(crate) struct Applied {
    pub(crate) files: Stamps,
    /// Why it changed nothing, if it failed as a whole.
    pub(crate) refusal: Option<ConfigError>,
    /// Whether it had a temporary fault.
    pub(crate) needs_retry: bool,
}

impl Reloader {
    /// `loader` has made the first load, and `rows` has applied it.
    pub(crate) fn new(rows: Arc<Rows>, mut loader: Loader, is_watched: bool) -> Self {
        if is_watched {
            loader.sources.wait_for_vanished_files(VANISHED_FILE_GRACE);
        }
        let needs_retry =
            rows.table.lock().slots.iter().any(|slot| slot.row.fault().is_some_and(ConfigError::is_temporary));
        let applied = Applied { files: loader.sources.watchable(), refusal: None, needs_retry };
        Self { rows, wake_watcher: Arc::default(), loader: Mutex::new(loader), applied: Mutex::new(applied) }
    }

    pub(crate) fn applied(&self) -> Applied {
        self.applied.lock().clone()
    }

    /// Loads the config and applies it.
    pub(crate) async fn reload(self: &Arc<Self>) -> Outcome {
        let outcome = self.run(None).await.unwrap_or(Ok(Vec::new()));
        if self.applied.lock().needs_retry {
            self.wake_watcher.notify_one();
        }
        outcome
    }

    /// Like [`reload`](Self::reload), but it applies nothing if a file has changed since `quiet` or while it was read.
    pub(crate) async fn reload_unless_changed(self: &Arc<Self>, quiet: Stamps) -> Option<Outcome> {
        self.run(Some(quiet)).await
    }

    /// Expressions and libraries take time, and calls must go on meanwhile. So a load has a thread of its own, which is
    /// not from tokio's pool because that panics when it cannot start a thread.
    async fn run(self: &Arc<Self>, quiet: Option<Stamps>) -> Option<Outcome> {
        let this = Arc::clone(self);
        let (sender, receiver) = oneshot::channel();
        let spawned = thread::Builder::new().name("reload".into()).spawn(move || {
            let _runtime = this.rows.services.lender.handle.enter();
            let _ = sender.send(this.load_and_apply(quiet.as_ref()));
        });
        let fault = match spawned {
            Ok(_) => match receiver.await {
                Ok(outcome) => return outcome,
                Err(_) => self.fault("loading the config has panicked"),
            },
            Err(error) => self.fault(&format!("cannot start a thread to load the config: {error}")).temporary_if(true),
        };
        let outcome = Err(fault);
        self.record(self.applied().files.renewed(), &outcome);
        Some(outcome)
    }

    fn load_and_apply(&self, quiet: Option<&Stamps>) -> Option<Outcome> {
        let mut loader = self.loader.lock();
        let loaded = loader.load();
        let files = loader.sources.watchable();
        if quiet.is_some_and(|quiet| quiet.have_changed() || files.have_changed()) {
            return None;
        }
        self.stop_untrusted_and_replaced_rows(loader.project.is_trusted, loaded.as_deref().unwrap_or_default());
        let outcome = loaded.map(|rows| self.rows.apply(rows));
        self.record(files, &outcome);
        Some(outcome)
    }

    /// Stops the rows of a project that is no longer trusted, and those whose namespace passes between the user and the
    /// project. A fault in the config keeps other rows running, but it must not keep these.
    fn stop_untrusted_and_replaced_rows(&self, is_trusted: bool, new_rows: &[Row]) {
        let claims: HashSet<_> =
            new_rows.iter().filter_map(|row| Some((row.namespace()?, row.is_from_project))).collect();
        let must_stop = |row: &Row| {
            let is_replaced =
                row.namespace().is_some_and(|namespace| claims.contains(&(namespace, !row.is_from_project)));
            is_replaced || (row.is_from_project && !is_trusted)
        };
        let mut table = self.rows.table.lock();
        let removed: Vec<_> = table.slots.extract_if(.., |slot| must_stop(&slot.row)).collect();
        if removed.is_empty() {
            return;
        }
        removed.into_iter().for_each(|slot| table.retire(slot.instance, None, false));
        self.rows.services.states.send_replace(());
    }

    fn record(&self, files: Stamps, outcome: &Outcome) {
        let needs_retry = match outcome {
            Ok(faults) => faults.iter().any(ConfigError::is_temporary),
            Err(fault) => fault.is_temporary(),
        };
        *self.applied.lock() = Applied { files, refusal: outcome.as_ref().err().cloned(), needs_retry };
    }

    /// A fault that lies in no file is shown with the first one.
    fn fault(&self, message: &str) -> ConfigError {
        let at = self.applied.lock().files.paths().next().map(|file| Location::of_file(file));
        ConfigError::new(&at.unwrap_or_default(), message)
    }
}
