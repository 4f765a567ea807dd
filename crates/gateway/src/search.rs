//! What a program can do with the search of tools on demand.

use std::sync::Arc;
use std::time::Duration;

use cordis_host::Entry;
use cordis_search::{EncodeError, Meaning};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;
use crate::methods::on_demand::index;

/// Changes that follow each other within this time are indexed together.
const PAUSE_BETWEEN_PASSES: Duration = Duration::from_millis(100);

impl Gateway {
    /// Has `search_tools` rank by meaning too. The returned future indexes the tools, on a thread, and again after each
    /// change. It ends with the host, or if the model fails. Whenever a tool is not indexed, searches go by words.
    ///
    /// A gateway keeps the first model that it is given.
    pub async fn rank_by_meaning(&self, meaning: Meaning) -> Result<(), EncodeError> {
        let host = self.host();
        let meaning = self.state.meaning.get_or_init(|| Arc::new(meaning));
        // Each token's view is a part of this one, so its vectors serve all of them.
        let view = self.view(None, None).expect("the view of all rows always exists");
        let mut changes = host.subscribe();
        let dropped = CancellationToken::new();
        let _cancel_on_drop = dropped.drop_guard_ref();
        loop {
            let index = index::of(&view.tools(host)).await.map_err(|panic| EncodeError(panic.into()))?;
            let (meaning, dropped) = (Arc::clone(meaning), dropped.clone());
            let pass = spawn_blocking(move || index.teach(&meaning, &|| dropped.is_cancelled()));
            pass.await.map_err(|panic| EncodeError(panic.into()))??;
            tokio::time::sleep(PAUSE_BETWEEN_PASSES).await;
            if !changes.changed().await {
                return Ok(());
            }
        }
    }

    /// The tools that `search_tools` can find now, each with the name under which it finds them.
    pub fn searchable_tools(&self) -> Vec<(String, Entry)> {
        let view = self.view(None, None).expect("the view of all rows always exists");
        index::searchable(&view.tools(self.host()).tools).cloned().collect()
    }
}
