//! Content blocks, for a revision that lacks their type.

use crate::json::edit::edit_object;
use crate::{Object, Revision};

/// The first revision that has every type of content block.
pub(super) const ALL_BLOCKS_SINCE: Revision = Revision::V2025_06_18;

/// An embedded resource needs a URI, and audio has none.
const AUDIO_URI: &str = "attachment:audio";

/// A block of another type that says the same, if `to` lacks this block's type.
pub(super) fn block(block: &str, to: Revision) -> Option<String> {
    edit_object(block, |block| {
        match block.text("type").as_deref() {
            Some("audio") if to < Revision::V2025_03_26 => audio_to_resource(block),
            Some("resource_link") if to < Revision::V2025_06_18 => link_to_text(block),
            _ => return false,
        }
        true
    })
}

pub(super) fn text_block(text: &str) -> String {
    Object::new().with_text("type", "text").with_text("text", text).to_json()
}

fn audio_to_resource(block: &mut Object<'_>) {
    let mut resource = Object::new().with_text("uri", AUDIO_URI);
    if let Some(mime_type) = block.remove("mimeType") {
        resource.set("mimeType", mime_type);
    }
    resource.set("blob", block.remove("data").unwrap_or(r#""""#.into()));
    block.set_text("type", "resource");
    block.set("resource", resource.to_json());
}

/// A link becomes text, because an embedded resource would claim to be the resource's content.
fn link_to_text(block: &mut Object<'_>) {
    let mut text = String::from("Resource link");
    for key in ["uri", "name", "title", "description", "mimeType"] {
        if let Some(value) = block.text(key) {
            text.extend(["\n", key, ": ", &value]);
            block.remove(key);
        }
    }
    block.set_text("type", "text");
    block.set_text("text", &text);
}
