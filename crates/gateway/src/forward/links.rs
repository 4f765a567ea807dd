//! Notes the URIs in a result, so that a read of one finds its row, and qualifies those that another row has too.

use std::borrow::Cow;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use mcp_wire::json;
use mcp_wire::protocol::kind;
use tokio::time::timeout;

use crate::exchange::Reply;
use crate::state::State;
use crate::view::View;

/// The object with the URI at `path` as clients are to see it. `None` if that changes nothing.
pub fn show_uri_at(state: &State, view: &View, row: &str, object: &str, path: &[&str]) -> Option<String> {
    let uri = json::unquote(json::get(object, path)?)?;
    match view.uris.show(row, &uri, &view.offers(&state.servers)) {
        Cow::Borrowed(_) => None,
        Cow::Owned(shown) => Some(json::set(object, path, &json::quote(&shown))),
    }
}

/// Where a tool or its result names the resource that shows it: in MCP Apps, in their first draft, and in OpenAI's apps.
pub const APP_URIS: [&[&str]; 3] =
    [&["_meta", "ui", "resourceUri"], &["_meta", "ui/resourceUri"], &["_meta", "openai/outputTemplate"]];
/// How many URIs of one result's structured content are noted.
const MAX_NOTED: usize = 1000;
/// How long the first result with a URI waits for the rows' lists.
const OFFERS_TIMEOUT: Duration = Duration::from_secs(1);

/// The result of a call, a prompt or a task, with its links and embedded resources as clients are to see them.
pub async fn show_uris_in(state: &State, view: &View, row: &str, mut result: Reply) -> Reply {
    // Whether a URI is another row's as well is known only from their lists.
    if !state.has_fetched_resources.load(Ordering::Relaxed) && state.servers.all().len() > 1 {
        let lists = [kind::RESOURCE, kind::TEMPLATE].map(|kind| state.host.refresh_entries(kind));
        let _ = timeout(OFFERS_TIMEOUT, join_all(lists)).await;
    }
    if let Some(structured) = json::get(&result, &["structuredContent"]) {
        note_uris_in(state, view, row, structured);
    }
    for path in APP_URIS {
        result = result.edit(|json| show_uri_at(state, view, row, json, path));
    }
    result.edit(|json| show_uris_in_blocks(state, view, row, json))
}

/// Whether a result has a member whose name ends in `uri` or `Uri`. Most have none, and are spared all of the above.
pub fn may_have_uris(result: &str) -> bool {
    json::contains(result, "ri\"")
}

/// Structured content is the tool's own data, so its URIs are only noted and never changed.
fn note_uris_in(state: &State, view: &View, row: &str, structured: &str) {
    let offers = view.offers(&state.servers);
    for after_key in structured.split("\"uri\"").skip(1).take(MAX_NOTED) {
        let value = after_key.trim_start().strip_prefix(':').and_then(|rest| json::Cursor::new(rest).raw().ok());
        if let Some(uri) = value.and_then(json::unquote) {
            view.uris.show(row, &uri, &offers);
        }
    }
}

fn show_uris_in_blocks(state: &State, view: &View, row: &str, result: &str) -> Option<String> {
    let block = |block: &str| {
        show_uri_at(state, view, row, block, &["uri"])
            .or_else(|| show_uri_at(state, view, row, block, &["resource", "uri"]))
    };
    let message = |message: &str| Some(json::set(message, &["content"], &block(json::get(message, &["content"])?)?));
    let edit_list = |path: &[&str], edit: &dyn Fn(&str) -> Option<String>| {
        Some(json::set(result, path, &json::map_items(json::get(result, path)?, edit)?))
    };
    edit_list(&["content"], &block)
        .or_else(|| edit_list(&["messages"], &message))
        .or_else(|| edit_list(&["result", "content"], &block))
}
