//! Cursor, which has the variables of VS Code.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::vscode::editor_variable;
use crate::client::{Client, Declared, Evidence, NO_CALL_LIMIT_MS, Timeouts};
use crate::places::UserPlaces;
use crate::references::Reference;
use crate::scope::Scope;
use crate::sections::mentions;
use crate::server::Transport;
use crate::template::Template;

const FILE: &str = ".cursor/mcp.json";

pub struct Cursor;

impl Client for Cursor {
    fn id(&self) -> &'static str {
        "cursor"
    }

    fn name(&self) -> &'static str {
        "Cursor"
    }

    fn project_files(&self) -> &'static [&'static str] {
        &[FILE]
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        vec![places.home.join(FILE)]
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if file.ends_with(FILE) {
            return Some(Evidence::FileName);
        }
        mentions(&document["mcpServers"], &["${env:", "${workspaceFolder", "${userHome}"])
            .then_some(Evidence::References)
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.with_default(NO_CALL_LIMIT_MS)
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
        editor_variable(reference.braced()?, &scope.document["inputs"], scope, notes)
    }

    fn remote_transport(&self, _declared: Declared) -> Transport {
        Transport::HttpOrSse
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        port.is_none().then(|| "http://localhost:8787/callback".into())
    }
}
