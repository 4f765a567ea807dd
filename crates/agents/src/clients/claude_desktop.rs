//! Claude Desktop, which has one file for the user and expands no variables.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Evidence, Timeouts};
use crate::places::UserPlaces;

pub struct ClaudeDesktop;

impl Client for ClaudeDesktop {
    fn id(&self) -> &'static str {
        "claude-desktop"
    }

    fn name(&self) -> &'static str {
        "Claude Desktop"
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        places.application_files("Claude/claude_desktop_config.json")
    }

    fn recognize(&self, file: &Path, _document: &Value) -> Option<Evidence> {
        file.ends_with("claude_desktop_config.json").then_some(Evidence::FileName)
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.with_default(240_000)
    }
}
