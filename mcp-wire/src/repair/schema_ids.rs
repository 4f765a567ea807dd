//! Keeps the output schemas of one list from sharing an `$id`.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::json;
use crate::json::edit::{changed_or, edit_object};

/// The `$id`s of the output schemas in one list of tools.
///
/// A TypeScript client keeps one validator for each `$id`. If two servers chose the same one, it would check one
/// tool's results against the other's schema.
#[derive(Debug, Default)]
pub struct SchemaIds(HashSet<String>);

impl SchemaIds {
    /// A tool's definition, without its `outputSchema`'s `$id` if an earlier tool has that. The definition comes from
    /// [`super::definition`], after which no reference depends on the id.
    pub fn admit<'a>(&mut self, tool: &'a str) -> Cow<'a, str> {
        let id = if json::contains(tool, "$id") { json::get(tool, &["outputSchema", "$id"]) } else { None };
        if id.and_then(json::unquote).is_none_or(|id| self.0.insert(id.trim_end_matches('#').into())) {
            return tool.into();
        }
        let remove_id = |schema: &str| edit_object(schema, |schema| schema.remove("$id").is_some());
        changed_or(edit_object(tool, |tool| tool.update("outputSchema", remove_id)), tool)
    }
}
