//! Tolerances in the answers to list requests.

use mcp_wire::json::{self, Cursor};

/// The `inputSchema` of a tool that has none, or null. Servers on aj-mcp list each tool without parameters that way.
pub const DEFAULT_INPUT_SCHEMA: &str = r#"{"type":"object"}"#;

/// Whether a result has null in place of an empty list, as from Spacelift's `spacectl` and Yandex Cloud's
/// documentation server.
pub fn is_null_list(result: &str, key: &str) -> bool {
    let mut is_null = false;
    let read = Cursor::new(result)
        .members(|name, value| is_null |= value == "null" && json::unquote(name).as_deref() == Some(key));
    read.is_ok() && is_null
}

/// Whether a server may have meant "no more pages" by this cursor, which is given as JSON.
///
/// The empty string is a valid cursor, so it is followed. But Higress and cccc write it on their last page. If the
/// server refuses it, or answers with the first page again, the list has ended.
pub fn may_mean_the_end(cursor: Option<&str>) -> bool {
    cursor == Some(r#""""#)
}

/// Notices a server that gives a page again. codebase-memory-mcp 0.9 answers every cursor with the same page and the
/// same next cursor.
#[derive(Default)]
pub struct RepeatedPages {
    first_digest: Option<u64>,
    previous_digest: Option<u64>,
}

impl RepeatedPages {
    /// Whether the page that was fetched with `cursor` repeats an earlier one, so that the list ends before it.
    pub fn is_repeat(&mut self, items: &str, digest: u64, cursor: Option<&str>, next: Option<&str>) -> bool {
        let starts_over = may_mean_the_end(cursor) && self.first_digest == Some(digest);
        let equals_previous = self.previous_digest == Some(digest);
        self.first_digest.get_or_insert(digest);
        self.previous_digest = Some(digest);
        // Several empty pages in a row are valid, as long as the cursor moves on.
        let is_empty = !items.contains('{');
        if is_empty { equals_previous && next == cursor } else { equals_previous || starts_over }
    }
}
