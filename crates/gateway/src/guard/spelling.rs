//! Servers in Go read keys in any letter case, and some servers read methods that way. So a second spelling could carry
//! past a check what the usual spelling could not.

use mcp_wire::Object;
use mcp_wire::protocol::{folded, method};

/// The requests whose params or results the gateway checks. The plugin itself refuses those about tools.
const CHECKED_METHODS: [&str; 13] = [
    method::LIST_PROMPTS,
    method::GET_PROMPT,
    method::COMPLETE,
    method::LIST_RESOURCES,
    method::LIST_TEMPLATES,
    method::SUBSCRIBE,
    method::UNSUBSCRIBE,
    method::SET_LOG_LEVEL,
    method::LIST_TASKS,
    method::GET_TASK,
    method::TASK_RESULT,
    method::UPDATE_TASK,
    method::CANCEL_TASK,
];

/// Whether a message that has reached no handler is one of the checked requests after all: in another spelling, or sent
/// as a notification.
pub fn is_respelled_method(method: &str) -> bool {
    let method = folded(method);
    CHECKED_METHODS.iter().any(|checked| checked.eq_ignore_ascii_case(&method))
}

/// Removes the members whose keys differ from `key` only in letter case.
pub fn remove_other_spellings(object: &mut Object<'_>, key: &str) {
    object.retain(|other, _| other == key || !folded(other).eq_ignore_ascii_case(key));
}
