//! `tools --search`: the ranking of `search_tools`, in the shell.

use std::collections::HashMap;

use clap::Args;
use cordis_os::Environment;
use cordis_search::{Document, Index, Meaning};
use mcp_wire::json;

use super::search_model::SearchModelOption;
use crate::control::SearchableTool;
use crate::terminal::Activity;

#[derive(Args)]
#[command(mut_arg("search_model", |option| option.requires("search")))]
pub struct SearchOptions {
    /// List the tools that fit this task best, as `serve --on-demand` ranks them
    #[arg(long, value_name = "QUERY", conflicts_with = "name")]
    search: Option<String>,
    /// How many tools a search lists at most
    #[arg(long, value_name = "N", default_value_t = 5, requires = "search")]
    limit: usize,
    #[command(flatten)]
    model: SearchModelOption,
}

pub struct Search {
    query: String,
    limit: usize,
    meaning: Option<Meaning>,
}

impl SearchOptions {
    /// Loads the model, if there is a search and it is to use one.
    pub async fn prepare(self, environment: &Environment) -> anyhow::Result<Option<Search>> {
        let Some(query) = self.search else { return Ok(None) };
        let meaning = match self.model.find(environment)? {
            Some(model) => Some(model.load().await?),
            None => None,
        };
        Ok(Some(Search { query, limit: self.limit, meaning }))
    }
}

impl Search {
    /// The definitions of the best of these tools, as a JSON list.
    pub async fn best_of(self, tools: Vec<SearchableTool>) -> anyhow::Result<String> {
        let _activity = Activity::new("indexing the tools");
        // On a thread, so that Ctrl-C is heard meanwhile.
        tokio::task::spawn_blocking(move || {
            let document =
                |tool: &SearchableTool| Document::new(&tool.name, &tool.row, &tool.own_name, &tool.definition);
            let index = Index::new(tools.iter().map(document).collect());
            if let Some(meaning) = &self.meaning {
                index.teach(meaning, &|| false)?;
            }
            let found = index.search(&self.query, self.meaning.as_ref());
            let definitions: HashMap<_, _> = tools.iter().map(|tool| (&*tool.name, &tool.definition)).collect();
            Ok(json::list(found.names.iter().take(self.limit).map(|name| definitions[name])))
        })
        .await?
    }
}
