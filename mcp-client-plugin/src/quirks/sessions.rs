//! HTTP servers that report a forgotten session in other ways than with the specification's 404.
//!
//! Older versions of the Python SDK and of mcp-go, and servers that copy the TypeScript SDK's examples, answer 400.
//! Zilla answers 200 with a JSON-RPC error. gitlab-mcp lets the request fall through to its login check.

use crate::failure::Failure;
use crate::negotiated::NegotiatedSession;

/// Whether a failure is a reason to check, with a probe, that the server still knows the session. A server without
/// sessions may instead have been replaced by one of the other era.
pub fn may_be_forgotten(session: &NegotiatedSession, failure: &Failure) -> bool {
    let has_id = session.id.get().is_some();
    match (failure, failure.status()) {
        (Failure::SessionRefused(_), _) | (_, Some(400)) => true,
        (_, Some(408 | 413 | 429)) => false,
        (_, Some(401..=500)) => has_id,
        _ => has_id && mentions_the_session(failure.detail()),
    }
}

/// Whether a request was turned away before it ran, given that the server has refused a harmless probe too.
///
/// Both must have met the very same refusal. A server error (5xx) is no refusal: it can come after the request has run.
pub fn was_turned_away(request: &Failure, probe: &Failure) -> bool {
    let is_refusal = match request {
        Failure::Status(refusal) if refusal.status >= 500 => false,
        Failure::Status(refusal) if refusal.status == 404 || !refusal.is_answer => true,
        // The server has read the request, so this may be the error of a tool that has broken its session.
        _ => says_session_is_unknown(request.detail()),
    };
    let code = |failure: &Failure| failure.rpc().map(|error| error.code);
    is_refusal
        && request.status() == probe.status()
        && code(request) == code(probe)
        && words_without_ids(request.detail()).eq(words_without_ids(probe.detail()))
}

/// Whether a server's text says that it does not know a session, or that none has been opened.
pub fn says_session_is_unknown(detail: &str) -> bool {
    const UNKNOWN: [&str; 9] =
        ["not found", "not find", "unknown", "invalid", "no valid", "no active", "missing", "expired", "terminated"];
    const UNOPENED: [&str; 2] = ["not initialized", "before initialization"];
    let detail = detail.to_ascii_lowercase();
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
    (detail.contains("session") && has_any(&UNKNOWN)) || has_any(&UNOPENED)
}

pub fn mentions_the_session(detail: &str) -> bool {
    let detail = detail.to_ascii_lowercase();
    detail.contains("session") || detail.contains("initializ")
}

/// Trace ids and times differ between two refusals that are otherwise the same.
fn words_without_ids(detail: &str) -> impl Iterator<Item = &str> {
    let words = detail.split(|character: char| !character.is_alphanumeric() && character != '-');
    words.filter(|word| !word.contains(|character: char| character.is_ascii_digit()))
}
