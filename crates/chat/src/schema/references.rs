//! Finds what a `$ref` refers to within its own schema.

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Resolves a JSON pointer, an anchor or the `$id` of an embedded schema. Nothing is ever fetched.
pub fn resolve<'a>(reference: &str, root: &'a Value) -> Option<&'a Value> {
    let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let resource = if id.is_empty() { root } else { find(root, &|schema| schema["$id"] == id)? };
    let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
    if fragment.is_empty() || fragment.starts_with('/') {
        return resource.pointer(&fragment);
    }
    // Before 2019 an anchor was written as an `$id` that starts with `#`.
    find(resource, &|schema| schema["$anchor"] == *fragment || schema["$id"] == reference)
}

fn find<'a>(value: &'a Value, is_wanted: &impl Fn(&Value) -> bool) -> Option<&'a Value> {
    match value {
        Value::Object(_) if is_wanted(value) => Some(value),
        Value::Object(members) => members.values().find_map(|member| find(member, is_wanted)),
        Value::Array(items) => items.iter().find_map(|item| find(item, is_wanted)),
        _ => None,
    }
}
