//! Loads the config again and applies it. A host's watcher holds this without keeping the host alive.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::ConfigError;
use crate::loader::Loader;
use crate::rows::Rows;
use cordis_config::Stamps;

pub(crate) struct Reloader {
    pub(crate) rows: Arc<Rows>,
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
}

impl Reloader {
    pub(crate) fn new(rows: Arc<Rows>, loader: Loader) -> Self {
        let applied = Applied { files: loader.sources.watchable(), refusal: None };
        Self { rows, loader: Mutex::new(loader), applied: Mutex::new(applied) }
    }

    pub(crate) fn applied(&self) -> Applied {
        self.applied.lock().clone()
    }

    /// Loads the config, and applies it unless `is_stable` doubts the files that were read.
    pub(crate) async fn reload(
        self: &Arc<Self>,
        is_stable: impl FnOnce(&Stamps) -> bool + Send + 'static,
    ) -> (Stamps, Option<Result<Vec<ConfigError>, ConfigError>>) {
        let this = Arc::clone(self);
        // Expressions and libraries take time, and calls must go on meanwhile.
        let reload = self.rows.services.lender.handle.spawn_blocking(move || {
            let mut loader = this.loader.lock();
            let loaded = loader.load();
            let files = loader.sources.watchable();
            let outcome = is_stable(&files).then(|| loaded.map(|rows| this.rows.apply(rows)));
            if let Some(outcome) = &outcome {
                *this.applied.lock() = Applied { files: files.clone(), refusal: outcome.as_ref().err().cloned() };
            }
            (files, outcome)
        });
        let crashed = |error| (self.applied().files.renewed(), Some(Err(ConfigError::new(&Default::default(), error))));
        reload.await.unwrap_or_else(crashed)
    }
}
