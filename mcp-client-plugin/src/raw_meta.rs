//! Reads and removes keys of `_meta` in parameters and results that stay JSON text.

use std::borrow::Cow;

use mcp_wire::protocol::meta;
use mcp_wire::{Object, json};

/// The id of the legacy task that a message with this `_meta` belongs to.
pub fn related_task(metadata: Option<&str>) -> Option<Cow<'_, str>> {
    json::unquote(json::get(metadata?, &[meta::RELATED_TASK, "taskId"])?)
}

/// The object without these keys in its `_meta`, and without a `_meta` that held nothing else.
pub fn without<'a>(object: &'a str, keys: &[&str]) -> Cow<'a, str> {
    let Some(given) = json::get(object, &["_meta"]) else { return object.into() };
    let mut metadata = Object::parse(given);
    if !metadata.iter().any(|(key, _)| keys.contains(&key)) {
        return object.into();
    }
    metadata.retain(|key, _| !keys.contains(&key));
    let mut edited = Object::parse(object);
    if metadata.is_empty() {
        edited.remove("_meta");
    } else {
        edited.set("_meta", metadata.to_json());
    }
    edited.to_json().into()
}
