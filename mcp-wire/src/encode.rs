//! Writes messages from pieces that are JSON already.
//!
//! ```
//! let mut out = Vec::new();
//! mcp_wire::encode::request(&mut out, 1, "tools/call", &[r#"{"name":"#, r#""echo""#, "}"]);
//! assert_eq!(out, br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}"#);
//! ```

use crate::{RpcError, json};

fn write(out: &mut Vec<u8>, head: &[&str], body: &[&str]) {
    let pieces = || [r#"{"jsonrpc":"2.0","#].iter().chain(head).chain(body).chain(&["}"]);
    // With room for the framing that follows, so that it does not move a large buffer.
    out.reserve(pieces().map(|piece| piece.len()).sum::<usize>() + 2);
    pieces().for_each(|piece| out.extend_from_slice(piece.as_bytes()));
}

/// Closes the method's string, and opens `params` if there are any.
fn after_method(params: &[&str]) -> &'static str {
    if params.is_empty() { "\"" } else { r#"","params":"# }
}

/// Appends a request whose `params` is the concatenation of the pieces. Without pieces it has no `params`.
pub fn request(out: &mut Vec<u8>, id: u64, method: &str, params: &[&str]) {
    let mut digits = itoa::Buffer::new();
    write(out, &[r#""id":"#, digits.format(id), r#","method":""#, &json::escape(method), after_method(params)], params);
}

/// Appends a notification whose `params` is the concatenation of the pieces.
pub fn notification(out: &mut Vec<u8>, method: &str, params: &[&str]) {
    write(out, &[r#""method":""#, &json::escape(method), after_method(params)], params);
}

/// Appends a successful response. `id` is JSON, and `result` the concatenation of the pieces.
pub fn result(out: &mut Vec<u8>, id: &str, result: &[&str]) {
    write(out, &[r#""id":"#, id, r#","result":"#], result);
}

/// Appends an error response. `id` is JSON.
pub fn error(out: &mut Vec<u8>, id: &str, error: &RpcError) {
    let error = serde_json::to_string(error).expect("a number, a string and raw JSON always serialise");
    write(out, &[r#""id":"#, id, r#","error":"#], &[&error]);
}
