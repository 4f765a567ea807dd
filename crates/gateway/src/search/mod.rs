//! Ranks tools for a query, by BM25.

mod wording;

use std::collections::BTreeMap;
use std::sync::Arc;

use bm25::{Document, Language, SearchEngine, SearchEngineBuilder};
use cordis_host::Entry;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::JoinError;

use self::wording::{related_words, words};
use crate::view::ToolList;

/// What a related word counts, against a word of the query itself.
const RELATED_WEIGHT: f32 = 0.6;

/// Keeps an index, which is built on the first search after each change.
#[derive(Default)]
pub struct Search(Mutex<Option<Arc<Index>>>);

struct Index {
    list: Arc<ToolList>,
    engine: SearchEngine<usize>,
}

impl Search {
    /// The positions of the tools in `list` that match the query, best first.
    pub async fn rank(&self, list: Arc<ToolList>, query: String) -> Result<Vec<usize>, JoinError> {
        let mut current = self.0.lock().await;
        let known = current.clone().filter(|index| Arc::ptr_eq(&index.list, &list));
        // On a thread, as indexing thousands of tools would hold up other clients' calls.
        let search = move || {
            let index = known.unwrap_or_else(|| Arc::new(Index::new(list)));
            (index.search(&query), index)
        };
        let (found, index) = tokio::task::spawn_blocking(search).await?;
        *current = Some(index);
        Ok(found)
    }
}

impl Index {
    fn new(list: Arc<ToolList>) -> Self {
        let document =
            |(position, (name, tool)): (usize, &(String, Entry))| Document::new(position, searchable(name, tool));
        let documents: Vec<_> = list.tools.iter().enumerate().map(document).collect();
        Self { engine: SearchEngineBuilder::with_documents(Language::English, documents).build(), list }
    }

    /// The positions of the tools that match, best first.
    fn rank(&self, query: &str) -> impl Iterator<Item = usize> {
        let mut scores = BTreeMap::<usize, f32>::new();
        for (text, weight) in [(words(query), 1.0), (related_words(query), RELATED_WEIGHT)] {
            for hit in self.engine.search(&text, None) {
                *scores.entry(hit.document.id).or_default() += weight * hit.score;
            }
        }
        let mut ranked: Vec<_> = scores.into_iter().collect();
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        ranked.into_iter().map(|(position, _)| position)
    }

    fn search(&self, query: &str) -> Vec<usize> {
        let tools = &self.list.tools;
        // A tool that is asked for by name comes first, even if its name is all stop words.
        let is_named = |position: &usize| {
            tools[*position].0.strip_suffix(query).is_some_and(|rest| rest.is_empty() || rest.ends_with("__"))
        };
        (0..tools.len()).filter(is_named).chain(self.rank(query).filter(|position| !is_named(position))).collect()
    }
}

/// The name counts twice: it is the one text that its author chose with care.
fn searchable(name: &str, tool: &Entry) -> String {
    let fields: Value = serde_json::from_str(tool.fields()).unwrap_or_default();
    let parameters = fields["inputSchema"]["properties"].as_object().into_iter().flatten();
    let parameters = parameters.flat_map(|(name, schema)| [Some(name.as_str()), schema["description"].as_str()]);
    let texts = [Some(name), Some(name), fields["title"].as_str(), fields["description"].as_str()]
        .into_iter()
        .chain(parameters);
    words(&texts.flatten().collect::<Vec<_>>().join(" "))
}
