//! Builds and searches the index of a list of tools. Both happen on a thread, so that no call waits for them.

use std::sync::Arc;

use cordis_host::Entry;
use cordis_search::{Document, Index, Ranking};
use tokio::task::{JoinError, spawn_blocking};

use super::scope::Scope;
use crate::methods::definitions;
use crate::state::State;
use crate::view::ToolList;

/// The tools that a model may know of. Behind a search, its client cannot hide those that are only for an app.
pub fn searchable(tools: &[(String, Entry)]) -> impl Iterator<Item = &(String, Entry)> {
    tools.iter().filter(|(_, tool)| definitions::is_visible_to("model", tool))
}

/// The list's index, which is built when it is first needed.
pub async fn of(list: &Arc<ToolList>) -> Result<Arc<Index>, JoinError> {
    let build = || {
        let list = Arc::clone(list);
        spawn_blocking(move || {
            let document =
                |(name, tool): &(String, Entry)| Document::new(name, tool.row(), tool.own_name(), tool.fields());
            Arc::new(Index::new(searchable(&list.tools).map(document).collect()))
        })
    };
    list.search_index.get_or_try_init(build).await.cloned()
}

/// The names of the best tools within the scope.
pub async fn search(
    state: &State,
    list: &Arc<ToolList>,
    query: &str,
    scope: Scope,
    limit: usize,
) -> Result<(Ranking, Vec<String>), JoinError> {
    let index = of(list).await?;
    let (list, query, meaning) = (Arc::clone(list), query.to_owned(), state.meaning.get().cloned());
    let turn = Arc::clone(&state.search_turn).lock_owned().await;
    spawn_blocking(move || {
        let _turn = turn;
        let found = index.search(&query, meaning.as_deref());
        let is_in_scope = |name: &&str| list.find(name).is_some_and(|tool| scope.has_row(tool.row()));
        (found.ranking, found.names.into_iter().filter(is_in_scope).take(limit).map(String::from).collect())
    })
    .await
}
