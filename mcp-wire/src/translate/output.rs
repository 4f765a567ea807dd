//! Tool definitions and their structured output, which the legacy revisions require to be an object.

use std::borrow::Cow;

use crate::json::edit::{changed_or, edit_object, is_object, is_text};
use crate::schema::Node;
use crate::{Object, Revision, json};

/// Where a wrapped schema lies in its wrapper.
const WRAPPED_ROOT: &str = "#/properties/result";

/// A tool's definition for a client of revision `to`.
pub fn tool(definition: &str, to: Revision) -> Cow<'_, str> {
    changed_or(changed_tool(definition, to), definition)
}

pub(super) fn changed_tool(definition: &str, to: Revision) -> Option<String> {
    edit_object(definition, |tool| {
        let mut changed = tool.update("outputSchema", |schema| must_wrap(schema, to).then(|| wrap_schema(schema)));
        if to != Revision::V2025_11_25 {
            changed |= tool.remove("execution").is_some();
        }
        changed
    })
}

/// Whether [`tool`] wraps the `outputSchema` among these members of a definition. If so, each of the tool's results
/// must go through [`wrap_output`] before [`super::result`].
pub fn wraps_output(tool_fields: &str, to: Revision) -> bool {
    !to.is_modern() && json::get(tool_fields, &["outputSchema"]).is_some_and(|schema| must_wrap(schema, to))
}

/// A call's result with its `structuredContent`, of whatever type, wrapped in `{"result": ...}`.
pub fn wrap_output(result: &str) -> Cow<'_, str> {
    changed_or(edit_object(result, wrap_structured_content), result)
}

pub(super) fn wrap_structured_content(result: &mut Object<'_>) -> bool {
    match result.get_nullable("structuredContent") {
        None => return false,
        // A failed call has no output, and a client would check a wrapped null against the schema.
        Some("null") if result.get("isError") == Some("true") => drop(result.remove("structuredContent")),
        Some(value) => result.set("structuredContent", Object::new().with("result", value).to_json()),
    }
    true
}

fn must_wrap(schema: &str, to: Revision) -> bool {
    !to.is_modern() && is_object(schema) && !is_text(json::get(schema, &["type"]), "object")
}

fn wrap_schema(schema: &str) -> String {
    let root = Node::parse(schema);
    let moved = root.as_ref().map_or(schema.into(), |root| with_moved_references(schema, root));
    let mut inner = Object::parse(&moved);
    let mut wrapper = Object::new();
    if let Some(dialect) = inner.get("$schema") {
        wrapper.set("$schema", dialect.to_owned());
    }
    // Only the root of a document may name its dialect.
    if root.is_some_and(|root| root.document_id().is_none()) {
        inner.remove("$schema");
    }
    let properties = Object::new().with("result", inner.to_json()).to_json();
    wrapper.with_text("type", "object").with("properties", properties).with("required", r#"["result"]"#).to_json()
}

/// The schema with each reference that starts at its root made to start at [`WRAPPED_ROOT`].
fn with_moved_references(schema: &str, root: &Node<'_>) -> String {
    let mut references = Vec::new();
    collect_root_references(root, &mut references);
    references.sort_by_key(|reference| reference.span.start);
    let mut moved = String::new();
    let mut copied = 0;
    for reference in references {
        let mut before = &schema[copied..reference.span.start];
        // `$recursiveRef` can only say `#`. In a schema of one document it means the same as `$ref`.
        let renamed = before.rsplit_once(r#""$recursiveRef""#).filter(|_| reference.key == "$recursiveRef");
        if let Some((before_key, after_key)) = renamed {
            moved.extend([before_key, r#""$ref""#]);
            before = after_key;
        }
        let target = reference.text().unwrap_or_default();
        moved.push_str(before);
        moved.push_str(&json::quote(&[WRAPPED_ROOT, target.trim_start_matches('#')].concat()));
        copied = reference.span.end;
    }
    moved + &schema[copied..]
}

fn collect_root_references<'n, 'a>(schema: &'n Node<'a>, found: &mut Vec<&'n Node<'a>>) {
    // References inside a schema with an `$id` start there, wherever it is put.
    if schema.document_id().is_some() {
        return;
    }
    found.extend(schema.children.iter().filter(|keyword| {
        ["$ref", "$dynamicRef", "$recursiveRef"].contains(&&*keyword.key)
            && keyword.text().is_some_and(|target| target.is_empty() || target == "#" || target.starts_with("#/"))
    }));
    for subschema in schema.subschemas() {
        collect_root_references(subschema, found);
    }
}
