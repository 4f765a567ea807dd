//! Writes definitions so that no odd one makes a strict client reject the whole list.

use cordis_host::Entry;
use cordis_secrets::text::safe_line;
use mcp_wire::json;
use mcp_wire::repair::{self, Kind};

use crate::forward::{APP_URIS, show_uri_at};
use crate::state::State;
use crate::view::View;

/// How much longer it takes to repair a definition than to pass on a result of its size.
pub const REPAIR_FACTOR: usize = 8;

/// The size of a result that takes as long to process as these definitions take to write.
pub fn work_for<'a>(entries: impl Iterator<Item = &'a Entry>) -> usize {
    entries.map(|entry| REPAIR_FACTOR * (entry.name().len() + entry.fields().len())).sum()
}

/// The definition, with a warning for each part that it loses. `None` if nothing usable is left.
pub fn repaired(kind: Kind, row: &str, definition: &str) -> Option<String> {
    let repaired = repair::definition(kind, definition);
    if !repaired.lost.is_empty() {
        let name = json::get(definition, &["name"]).or_else(|| json::get(definition, &["uri"])).unwrap_or("an entry");
        let what = safe_line(&format!("{name:.100} is listed without {:.300}", repaired.lost.join(", ")));
        tracing::warn!("{row}: {what}, which clients would reject");
    }
    repaired.json.map(Into::into)
}

/// A tool's definition under the name that the view gives it.
pub fn tool(state: &State, view: &View, name: &str, tool: &Entry) -> Option<String> {
    let mut written = String::new();
    tool.write_json(name, &mut written);
    let mut definition = repaired(Kind::Tool, tool.row(), &written)?;
    if view.is_merged() && json::contains(&definition, "_meta") {
        for path in APP_URIS {
            definition = show_uri_at(state, view, tool.row(), &definition, path).unwrap_or(definition);
        }
    }
    Some(definition)
}

/// Whether MCP Apps lets this audience, `model` or `app`, use the tool.
pub fn is_visible_to(audience: &str, tool: &Entry) -> bool {
    let listed =
        json::contains(tool.fields(), "visibility").then(|| json::get(tool.fields(), &["_meta", "ui", "visibility"]));
    listed
        .flatten()
        .is_none_or(|listed| json::items(listed).iter().any(|item| json::unquote(item).as_deref() == Some(audience)))
}

pub fn shows_an_app(tool: &Entry) -> bool {
    APP_URIS.iter().any(|path| json::get(tool.fields(), path).is_some())
}
