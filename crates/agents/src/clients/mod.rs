//! The clients. Those that share a format share a file.

mod claude_code;
mod claude_desktop;
mod claude_plugin;
mod cline;
mod codex;
mod continue_dev;
mod cursor;
mod gemini;
mod gemini_extension;
mod goose;
mod mcporter;
pub(crate) mod opencode;
mod roo;
mod vscode;
mod windsurf;
mod zed;

use crate::client::Client;

/// All clients whose configs can be imported. If two have equal evidence that a file is theirs, the first gets it.
pub const CLIENTS: &[&dyn Client] = &[
    &claude_desktop::ClaudeDesktop,
    &claude_code::ClaudeCode,
    &claude_plugin::ClaudePlugin,
    &roo::ROO,
    &roo::KILO,
    &cline::Cline,
    &cursor::Cursor,
    &opencode::OPENCODE,
    &opencode::KILO_CLI,
    &vscode::VsCode,
    &gemini::Gemini,
    &gemini_extension::GeminiExtension,
    &codex::Codex,
    &zed::Zed,
    &windsurf::Windsurf,
    &continue_dev::Continue,
    &goose::Goose,
    &mcporter::Mcporter,
];
