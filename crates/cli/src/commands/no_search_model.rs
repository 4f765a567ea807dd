//! Stands in for `search_model.rs` in a build without the feature `search-model`.

use anyhow::ensure;
use clap::Args;
use cordis_gateway::Gateway;
use cordis_os::Environment;
use cordis_search::Meaning;

#[derive(Args)]
pub struct SearchModelOption {
    #[arg(long, num_args = 0..=1, default_missing_value = "", hide = true)]
    search_model: Option<String>,
}

impl SearchModelOption {
    pub fn find(self, _: &Environment) -> anyhow::Result<Option<SearchModel>> {
        ensure!(self.search_model.is_none(), "--search-model needs a build with the feature search-model");
        Ok(None)
    }
}

pub enum SearchModel {}

impl SearchModel {
    pub async fn load(&self) -> anyhow::Result<Meaning> {
        match *self {}
    }

    pub async fn assist(self, _: Gateway) {
        match self {}
    }
}
