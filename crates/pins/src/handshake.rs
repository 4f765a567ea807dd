//! The text for a model in a server's handshake: its instructions, and what its `serverInfo` says it is for.

use mcp_wire::protocol::meta;
use mcp_wire::{Object, json};

use crate::definition::{Definition, Verdict};

/// Where each era has the `serverInfo`.
const INFO_PATHS: [&[&str]; 2] = [&["serverInfo"], &["_meta", meta::SERVER_INFO]];
/// Its name and version are left out, as a version changes with each release, whether its text does or not.
const INFO_TEXTS: [&str; 2] = ["title", "description"];

/// The texts in the fields of a row's `server` entry. The instructions are split into lines, which a diff shows better.
pub(crate) fn texts(entry: &str) -> String {
    let handshake = json::get(entry, &["handshake"]).unwrap_or("{}");
    let info = Object::parse(INFO_PATHS.iter().find_map(|path| json::get(handshake, path)).unwrap_or("{}"));
    let mut texts = Object::new();
    for key in INFO_TEXTS {
        if let Some(text) = info.text(key) {
            texts.set_text(key, &text);
        }
    }
    if let Some(instructions) = Object::parse(handshake).text("instructions") {
        texts.set("instructions", json::list(instructions.split('\n').map(json::quote)));
    }
    texts.to_json()
}

/// The fields of a `server` entry, with no other texts than the pinned ones.
pub(crate) fn with_texts(entry: &str, pinned: &Definition) -> String {
    let present = texts(entry);
    // The present texts still have the secrets that are masked in the pinned ones.
    let shown = if pinned.judge(&present) == Verdict::Same { present } else { pinned.to_json() };
    let instructions = json::get(&shown, &["instructions"]).map(|lines| {
        let lines: Vec<_> = json::items(lines).into_iter().filter_map(json::unquote).collect();
        json::quote(&lines.join("\n"))
    });
    let handshake = json::get(entry, &["handshake"]).unwrap_or("{}");
    let mut handshake = replace(handshake, "instructions", instructions.as_deref());
    for path in INFO_PATHS {
        if let Some(info) = json::get(&handshake, path) {
            let info =
                INFO_TEXTS.iter().fold(info.into(), |info: String, key| replace(&info, key, json::get(&shown, &[key])));
            handshake = json::set(&handshake, path, &info);
        }
    }
    json::set(entry, &["handshake"], &handshake)
}

/// Clients in Go read keys in any case, so no other spelling of the key may stay.
fn replace(object: &str, key: &str, value: Option<&str>) -> String {
    let mut object = Object::parse(object);
    object.retain(|other, _| (other == key && value.is_some()) || !other.eq_ignore_ascii_case(key));
    if let Some(value) = value {
        object.set(key, value);
    }
    object.to_json()
}
