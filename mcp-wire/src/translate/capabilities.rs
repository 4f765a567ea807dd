//! Capabilities, without those that cannot be used between two revisions.

use std::borrow::Cow;

use crate::json::edit::{changed_or, edit_object};
use crate::protocol::extension;
use crate::{Object, Revision, json};

/// The capabilities of a server of revision `from`, for a client of revision `to`.
pub fn server_capabilities(json: &str, from: Revision, to: Revision) -> Cow<'_, str> {
    changed_or(edit_object(json, |capabilities| remove_tasks(capabilities, from, to)), json)
}

/// The capabilities of a client of revision `from`, for a server of revision `to`.
pub fn client_capabilities(json: &str, from: Revision, to: Revision) -> Cow<'_, str> {
    let edited = edit_object(json, |capabilities| {
        let mut changed = remove_tasks(capabilities, from, to);
        // To a server that knows no modes, any `elicitation` means forms.
        if from != to && to < Revision::V2025_11_25 && capabilities.get("elicitation").is_some_and(lacks_forms) {
            changed |= capabilities.remove("elicitation").is_some();
        }
        changed
    });
    changed_or(edited, json)
}

/// Whether an `elicitation` capability rules out forms. One that names no mode means forms.
pub(super) fn lacks_forms(elicitation: &str) -> bool {
    matches!(json::members(elicitation, ["form", "url"]), [None, Some(_)])
}

/// The tasks of 2025-11-25 and those of the extension are different protocols, and neither is translated.
fn remove_tasks(capabilities: &mut Object<'_>, from: Revision, to: Revision) -> bool {
    let mut changed = from != to && capabilities.remove("tasks").is_some();
    if from.is_modern() != to.is_modern() {
        changed |= remove_within(capabilities, "extensions", extension::TASKS);
    }
    changed
}

/// Removes `key` from the object under `parent`, and that object too if nothing else is in it.
pub(super) fn remove_within(object: &mut Object<'_>, parent: &str, key: &str) -> bool {
    let changed = object.update(parent, |inner| edit_object(inner, |inner| inner.remove(key).is_some()));
    if changed && object.get(parent) == Some("{}") {
        object.remove(parent);
    }
    changed
}
