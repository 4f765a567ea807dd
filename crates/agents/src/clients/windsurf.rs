//! Windsurf, which has one file for the user.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Evidence, NO_CALL_LIMIT_MS, Timeouts};
use crate::places::UserPlaces;
use crate::references::{Reference, empty_if_unset};
use crate::scope::Scope;
use crate::sections::{any_entry_has, mentions};
use crate::template::{Piece, Template, is_identifier};

const FILE: &str = "mcp_config.json";

pub struct Windsurf;

impl Client for Windsurf {
    fn id(&self) -> &'static str {
        "windsurf"
    }

    fn name(&self) -> &'static str {
        "Windsurf"
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        let folders =
            [".codeium/windsurf", ".codeium/windsurf-next", ".codeium"].map(|folder| places.home.join(folder));
        folders.iter().chain([&places.config_file("devin")]).map(|folder| folder.join(FILE)).collect()
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if file.ends_with(FILE)
            && file.iter().any(|folder| [".codeium", ".windsurf", "devin"].iter().any(|own| folder == *own))
        {
            return Some(Evidence::FileName);
        }
        if mentions(&document["mcpServers"], &["${file:"]) {
            return Some(Evidence::References);
        }
        any_entry_has(document, &["serverUrl"]).then_some(Evidence::Typical)
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.with_default(NO_CALL_LIMIT_MS)
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
        match reference.braced()?.split_once(':')? {
            ("env", name) if is_identifier(name) => Some(empty_if_unset(Piece::variable(name.into())).into()),
            ("file", path) => Some(scope.file_text(path, notes)),
            _ => None,
        }
    }
}
