//! Shortens what a model, an endpoint or a tool has written.

use cordis_secrets::text::safe_line;

/// The first `limit` bytes of `text`, as one line without secrets or control characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let line = safe_line(text);
    let kept = &line[..line.floor_char_boundary(limit)];
    if kept.len() < line.len() { format!("{kept}... ({} more bytes)", line.len() - kept.len()) } else { line }
}
