//! The option `--search-model` of `serve` and `tools`.

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use cordis_gateway::Gateway;
use cordis_host::text::safe_line;
use cordis_os::Environment;
use cordis_search::Meaning;
use cordis_search::model::{DEFAULT_MODEL, ModelError, Source};

use crate::terminal::Activity;

const FIRST_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct SearchModelOption {
    /// Search by meaning too, with an embedding model from Hugging Face or from a folder. Without a value, a model of
    /// 23 MB is downloaded once
    #[arg(long, value_name = "NAME|DIR", num_args = 0..=1, default_missing_value = DEFAULT_MODEL)]
    search_model: Option<String>,
}

impl SearchModelOption {
    /// Fails for a value that cannot be a model. Nothing is downloaded yet.
    pub fn find(self, environment: &Environment) -> anyhow::Result<Option<SearchModel>> {
        let Some(name) = self.search_model else { return Ok(None) };
        let source = Source::find(&name, environment).with_context(|| cannot_use(&name))?;
        Ok(Some(SearchModel { name, source, environment: environment.clone() }))
    }
}

pub struct SearchModel {
    name: String,
    source: Source,
    environment: Environment,
}

impl SearchModel {
    pub async fn load(&self) -> anyhow::Result<Meaning> {
        self.try_to_load().await.with_context(|| cannot_use(&self.name))
    }

    async fn try_to_load(&self) -> Result<Meaning, ModelError> {
        let activity = Activity::new("loading the search model");
        self.source.load(&self.environment, |progress| activity.show_download(progress.bytes, progress.total)).await
    }

    /// Has the gateway rank by meaning once the model is there. A gateway serves without one, so failures are only logged.
    pub async fn assist(self, gateway: Gateway) {
        let mut delay = FIRST_RETRY_DELAY;
        let meaning = loop {
            let error = match self.try_to_load().await {
                Ok(meaning) => break meaning,
                Err(error) => error,
            };
            let failure =
                format!("{}: {}; searches go by words", cannot_use(&self.name), safe_line(&error.to_string()));
            if !error.is_transient() {
                return tracing::error!("{failure}");
            }
            tracing::warn!("{failure}, and the next attempt is in {} s", delay.as_secs());
            tokio::time::sleep(delay).await;
            delay = MAX_RETRY_DELAY.min(delay * 2);
        };
        tracing::info!("the search model {} is loaded", safe_line(&self.name));
        if let Err(error) = gateway.rank_by_meaning(meaning).await {
            tracing::error!("{}; searches go by words", safe_line(&error.to_string()));
        }
    }
}

fn cannot_use(name: &str) -> String {
    format!("cannot use the search model {}", safe_line(name))
}
