//! Servers that do not follow the handshake.

use mcp_wire::{Object, Revision, json};

use crate::failure::Failure;

/// Whether `initialize` was refused for its revision, so that an older one is worth offering. A server should answer
/// with a revision that it does speak instead.
///
/// Needed by cpp-mcp (error -32602) and xiaohongshu-mcp (HTTP 400 with plain text).
pub fn refuses_the_revision(failure: &Failure) -> bool {
    let is_refusal = failure.is_about_the_request() && !matches!(failure, Failure::Invalid(_));
    is_refusal && failure.to_string().to_ascii_lowercase().contains("version")
}

/// The capabilities with an empty `elicitation`, which means forms, if it has members. They are worth offering after
/// `initialize` has been refused.
///
/// Needed by the Java SDK up to 0.17, which refuses any member in it.
pub fn with_plain_elicitation(capabilities: &str) -> Option<String> {
    let has_members = !Object::parse(json::get(capabilities, &["elicitation"])?).is_empty();
    has_members.then(|| json::set(capabilities, &["elicitation"], "{}"))
}

/// The revision that a server has named in its answer to `initialize`.
///
/// The draft of the first revision counts as that revision. The TypeScript SDK still lists and accepts it.
pub fn legacy_revision(name: &str) -> Option<Revision> {
    if name == "2024-10-07" {
        return Some(Revision::V2024_11_05);
    }
    Revision::parse(name).filter(|revision| !revision.is_modern())
}

/// Whether the handshake goes on although `notifications/initialized` has met this failure. If the server does mind,
/// the first request will show it.
///
/// Needed by node-red-contrib-mcp-server and ida-pro-mcp, which answered it with "method not found".
pub fn may_ignore_for_initialized(failure: &Failure) -> bool {
    failure.is_about_the_request()
}
