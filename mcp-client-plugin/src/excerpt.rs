//! Shortens a server's text for logs and errors.

const SHORT: usize = 300;
const LONG: usize = 4000;

/// The start of a server's text.
pub fn excerpt(text: &str) -> String {
    start_of(text, SHORT)
}

/// For the error of a call, from which a model may have to correct its arguments.
pub fn long_excerpt(text: &str) -> String {
    start_of(text, LONG)
}

/// Secrets are masked first, as half of one would not be recognised later.
fn start_of(text: &str, characters: usize) -> String {
    let text = host_abi::redact(text.trim());
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
