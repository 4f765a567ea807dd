//! Codex, whose config is TOML. It names variables in fields of their own instead of expanding them in texts.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Declared, Evidence, Timeouts};
use crate::error::{FileError, ServerError};
use crate::fields::Fields;
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::scope::Scope;
use crate::sections::{Entry, entries_under};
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

    fn translate(&self, fields: &mut Fields, scope: &Scope) -> Result<(), ServerError> {
        fields.rename(&["oauth.callback_url"], "oauth.redirect_uri");
        if fields.has("url") {
            fields.set_default("oauth.callback_port", scope.document["mcp_oauth_callback_port"].clone());
            fields.set_default("oauth.redirect_uri", scope.document["mcp_oauth_callback_url"].clone());
        }
        Ok(())
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.with_default(300_000)
    }

    fn remote_transport(&self, _declared: Declared) -> Transport {
        Transport::StreamableHttp
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        port.map(|port| format!("http://127.0.0.1:{port}/callback"))
    }
}
