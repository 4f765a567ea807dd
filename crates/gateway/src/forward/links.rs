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

/// Whether a URI is another row's as well is known only from their lists.
pub async fn await_offers(state: &State) {
    if !state.has_fetched_resources.load(Ordering::Relaxed) && state.servers.all().len() > 1 {
        let lists = [kind::RESOURCE, kind::TEMPLATE].map(|kind| state.host.refresh_entries(kind));
        let _ = timeout(OFFERS_TIMEOUT, join_all(lists)).await;
    }
}

/// The result of a call, a prompt or a task, with its links and embedded resources as clients are to see them.
pub fn show_uris_in(state: &State, view: &View, row: &str, mut result: Reply) -> Reply {
    if let Some(structured) = get_if_named(&result, &["structuredContent"]) {
        note_uris_in(state, view, row, structured);
    }
    if get_if_named(&result, &["_meta"]).is_some() {
        for path in APP_URIS {
            result = result.edit(|json| show_uri_at(state, view, row, json, path));
        }
    }
    result.edit(|json| show_uris_in_blocks(state, view, row, json))
}

/// Like `json::get`, but a large result without the first key is only searched, not read.
fn get_if_named<'a>(result: &'a str, path: &[&str]) -> Option<&'a str> {
    if json::contains(result, &json::quote(path[0])) { json::get(result, path) } else { None }
}

/// The text of each member `uri`, at any depth. Inside a string, the quotes around that key would be escaped.
pub fn uris_in(json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    const KEY: &str = "\"uri\"";
    memchr::memmem::find_iter(json.as_bytes(), KEY).filter_map(|start| {
        let value = json[start + KEY.len()..].trim_start().strip_prefix(':')?;
        json::unquote(json::Cursor::new(value).raw().ok()?)
    })
}

/// Whether a result has a member whose name ends in `uri` or `Uri`. Most have none, and are spared all of the above.
pub fn may_have_uris(result: &str) -> bool {
    json::contains(result, "ri\"")
}

/// Structured content is the tool's own data, so its URIs are only noted and never changed.
fn note_uris_in(state: &State, view: &View, row: &str, structured: &str) {
    let offers = view.offers(&state.servers);
    for uri in uris_in(structured).take(MAX_NOTED) {
        view.uris.show(row, &uri, &offers);
    }
}

fn show_uris_in_blocks(state: &State, view: &View, row: &str, result: &str) -> Option<String> {
    let block = |block: &str| {
        show_uri_at(state, view, row, block, &["uri"])
            .or_else(|| show_uri_at(state, view, row, block, &["resource", "uri"]))
    };
    let message = |message: &str| Some(json::set(message, &["content"], &block(json::get(message, &["content"])?)?));
    let edit_list = |path: &[&str], edit: &dyn Fn(&str) -> Option<String>| {
        Some(json::set(result, path, &json::map_items(get_if_named(result, path)?, edit)?))
    };
    edit_list(&["content"], &block)
        .or_else(|| edit_list(&["messages"], &message))
        .or_else(|| edit_list(&["result", "content"], &block))
}
