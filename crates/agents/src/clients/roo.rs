//! Roo Code, and Kilo Code's extension, which is built on it. Both count `timeout` in seconds.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Evidence, Timeouts};
use crate::places::UserPlaces;
use crate::references::Reference;
use crate::scope::Scope;
use crate::sections::{any_entry_has, mentions};
use crate::template::{Piece, Template, is_identifier};

pub const ROO: Roo =
    Roo { id: "roo", name: "Roo Code", extension: "rooveterinaryinc.roo-cline", project_files: &[".roo/mcp.json"] };
pub const KILO: Roo =
    Roo { id: "kilo", name: "Kilo Code", extension: "kilocode.kilo-code", project_files: &[".kilocode/mcp.json"] };
const USER_FILE: &str = "mcp_settings.json";

pub struct Roo {
    id: &'static str,
    name: &'static str,
    /// Its id in the editor, which names the folder of its files.
    extension: &'static str,
    project_files: &'static [&'static str],
}

impl Client for Roo {
    fn id(&self) -> &'static str {
        self.id
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn project_files(&self) -> &'static [&'static str] {
        self.project_files
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        places.extension_files(&format!("{}/settings/{USER_FILE}", self.extension))
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if file.iter().any(|folder| folder == self.extension) {
            return Some(Evidence::Explicit);
        }
        if file.ends_with(USER_FILE) || self.project_files.iter().any(|own| file.ends_with(own)) {
            return Some(Evidence::FileName);
        }
        if !any_entry_has(document, &["alwaysAllow", "watchPaths"]) {
            return None;
        }
        let has_references = mentions(&document["mcpServers"], &["${env:", "${workspaceFolder}"]);
        Some(if has_references { Evidence::References } else { Evidence::Typical })
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::SECONDS
    }

    fn resolve(&self, reference: Reference, scope: &Scope, _notes: &mut Vec<String>) -> Option<Template> {
        let inside = reference.braced()?;
        if inside == "workspaceFolder" {
            return Some(scope.project_folder());
        }
        let name = inside.strip_prefix("env:").filter(|name| is_identifier(name))?;
        Some(Piece::variable(name.into()).into())
    }
}
