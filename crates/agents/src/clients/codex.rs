//! Codex, whose config is TOML. It names variables in fields of their own instead of expanding them in texts.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Declared, Entry, Evidence, UserPlaces, entries_under};
use crate::error::FileError;
use crate::origin::Origin;
use crate::server::Transport;
use crate::syntax::Syntax;

pub struct Codex;

impl Client for Codex {
    fn id(&self) -> &'static str {
        "codex"
    }

    fn name(&self) -> &'static str {
        "Codex"
    }

    fn syntax(&self) -> Syntax {
        Syntax::Toml
    }

    fn project_files(&self) -> &'static [&'static str] {
        &[".codex/config.toml"]
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        vec![places.folder("CODEX_HOME", ".codex").join("config.toml")]
    }

    fn recognize(&self, _file: &Path, _document: &Value) -> Option<Evidence> {
        Some(Evidence::Fallback)
    }

    fn entries(&self, document: &Value, _origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        entries_under(document, "mcp_servers", notes)
    }

    fn remote_transport(&self, _declared: Declared, _url: &str) -> Transport {
        Transport::StreamableHttp
    }
}
