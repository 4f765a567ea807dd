//! Pins for the requests that list and get prompts, which pass to the server without the host's catalogue.

pub use mcp_wire::protocol::method::LIST_PROMPTS as LIST;
use mcp_wire::protocol::{self, method};
use mcp_wire::{Object, json};

use crate::definition::{Definitions, Verdict};

/// Whether pins have a say in requests of this method.
pub fn covers(method: &str) -> bool {
    method == LIST || method == method::GET_PROMPT
}

/// Whether the fields of a row's `server` entry say that the server has prompts.
pub fn are_declared(entry: &str) -> bool {
    protocol::declares(entry, &["handshake", "capabilities", "prompts"])
}

/// The name in a definition, or in the params of a request for a prompt.
pub fn name_in(json: &str) -> Option<String> {
    json::get(json, &["name"]).and_then(json::unquote).map(Into::into)
}

/// The params that ask for the first page of the list.
pub const FIRST_PAGE: &str = "{}";

/// The definitions on a page of the list, and the params that ask for the next page if there is one.
pub fn read_page(page: &str) -> (Vec<&str>, Option<String>) {
    let [prompts, cursor] = json::members(page, ["prompts", "nextCursor"]);
    let next = cursor.filter(|cursor| !["null", "\"\""].contains(cursor));
    (json::items(prompts.unwrap_or("[]")), next.map(|cursor| Object::new().with("cursor", cursor).to_json()))
}

/// Whether a server's error for the list means that it has no prompts.
pub fn means_none(code: i64) -> bool {
    code == mcp_wire::RpcError::METHOD_NOT_FOUND
}

/// A page of the list with only the pinned prompts, as they were pinned.
pub fn show_page(pinned: &Definitions, page: &str) -> String {
    let shown = read_page(page).0.into_iter().filter_map(|definition| show(pinned, definition));
    Object::parse(page).with("prompts", json::list(shown)).to_json()
}

/// Whether the definition is that of a pinned prompt, and has not changed.
pub fn is_as_pinned(pinned: &Definitions, definition: &str) -> bool {
    let pin = name_in(definition).and_then(|name| pinned.get(&name));
    pin.is_some_and(|pin| pin.judge(&without_name(definition)) != Verdict::Changed)
}

/// `None` for a prompt that is not pinned.
pub(crate) fn show(pinned: &Definitions, definition: &str) -> Option<String> {
    let name = name_in(definition)?;
    let (pin, present) = (pinned.get(&name)?, without_name(definition));
    let fields = if pin.judge(&present) == Verdict::Same { present } else { pin.to_json() };
    Some(Object::parse(&fields).with_text("name", &name).to_json())
}

fn without_name(definition: &str) -> String {
    let mut fields = Object::parse(definition);
    fields.remove("name");
    fields.to_json()
}
