//! The clients, one to a file.

mod claude_code;
mod claude_desktop;
mod codex;
mod cursor;
mod gemini;
mod vscode;

use crate::client::Client;

/// All clients whose configs can be imported.
pub const CLIENTS: &[&dyn Client] = &[
    &claude_desktop::ClaudeDesktop,
    &claude_code::ClaudeCode,
    &cursor::Cursor,
    &vscode::VsCode,
    &gemini::Gemini,
    &codex::Codex,
];
