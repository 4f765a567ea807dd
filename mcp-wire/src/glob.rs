//! Patterns for the names of tools and prompts, with `*`, `?`, `[ab]` and `{a,b}`.

use std::borrow::Cow;

pub use fast_glob::Error;

/// Fails for a pattern with, say, a bracket that is not closed.
pub fn validate(pattern: &str) -> Result<(), Error> {
    fast_glob::validate(&*without_slashes(pattern))
}

/// Whether the whole name fits the pattern.
///
/// ```
/// assert!(mcp_wire::glob::matches("*delete", "repo/delete"));
/// assert!(!mcp_wire::glob::matches("**/delete", "delete"));
/// ```
pub fn matches(pattern: &str, name: &str) -> bool {
    fast_glob::glob_match(&*without_slashes(pattern), &*without_slashes(name))
}

/// Names are not paths, so `*` must match a slash like any other character.
fn without_slashes(text: &str) -> Cow<'_, str> {
    if text.contains('/') { text.replace('/', "\x1f").into() } else { text.into() }
}
