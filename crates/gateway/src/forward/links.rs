//! Notes the URIs in a result, so that a read of one finds its row, and qualifies those that another row has too.

use std::borrow::Cow;

use mcp_wire::json;

use crate::state::State;

/// The object with the URI at `path` as clients are to see it. `None` if that changes nothing.
pub fn show_uri_at(state: &State, row: &str, object: &str, path: &[&str]) -> Option<String> {
    let uri = json::unquote(json::get(object, path)?)?;
    match state.uris.show(row, &uri, &state.offers()) {
        Cow::Borrowed(_) => None,
        Cow::Owned(shown) => Some(json::set(object, path, &json::quote(&shown))),
    }
}

/// The result of a call, a prompt or a task, with its links and embedded resources as clients are to see them.
pub fn show_uris_in(state: &State, row: &str, result: &str) -> Option<String> {
    if !json::contains(result, "\"uri\"") {
        return None;
    }
    let block = |block: &str| {
        show_uri_at(state, row, block, &["uri"]).or_else(|| show_uri_at(state, row, block, &["resource", "uri"]))
    };
    let message = |message: &str| Some(json::set(message, &["content"], &block(json::get(message, &["content"])?)?));
    let edit_list = |path: &[&str], edit: &dyn Fn(&str) -> Option<String>| {
        Some(json::set(result, path, &json::map_items(json::get(result, path)?, edit)?))
    };
    edit_list(&["content"], &block)
        .or_else(|| edit_list(&["messages"], &message))
        .or_else(|| edit_list(&["result", "content"], &block))
}
