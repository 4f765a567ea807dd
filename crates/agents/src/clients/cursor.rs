//! Cursor, which has the variables of VS Code.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::vscode::editor_variable;
use crate::client::{Client, Evidence, UserPlaces};
use crate::references::{Reference, Scope};
use crate::template::Piece;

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
        let servers = document["mcpServers"].to_string();
        let has_reference = ["${env:", "${workspaceFolder", "${userHome}"].iter().any(|start| servers.contains(start));
        has_reference.then_some(Evidence::References)
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Piece> {
        editor_variable(reference.braced()?, &scope.document["inputs"], scope, notes)
    }
}
