//! Continue. Its own files are YAML with a list of servers. It also takes other clients' JSON files in a folder, and
//! its older `config.json` has servers among the experimental settings.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Evidence, Timeouts};
use crate::error::{FileError, ServerError};
use crate::fields::Fields;
use crate::origin::Origin;
use crate::places::{UserPlaces, configs_in};
use crate::references::Reference;
use crate::scope::{Place, Scope};
use crate::sections::{Entry, entries_in_list, entries_under, looks_like_a_server};
use crate::syntax::Syntax;
use crate::template::{Piece, Template, is_identifier};

const FOLDER: &str = ".continue/mcpServers/";

pub struct Continue;

impl Client for Continue {
    fn id(&self) -> &'static str {
        "continue"
    }

    fn name(&self) -> &'static str {
        "Continue"
    }

    fn syntax(&self) -> Syntax {
        Syntax::Yaml
    }

    fn reads(&self, syntax: Syntax) -> bool {
        syntax != Syntax::Toml
    }

    fn project_files(&self) -> &'static [&'static str] {
        &[FOLDER, ".continue/agents/", ".continue/assistants/", ".continue/config.yaml", ".continue/config.json"]
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        let folder = places.folder("CONTINUE_GLOBAL_DIR", ".continue");
        let mut files = vec![folder.join("config.yaml"), folder.join("config.json")];
        files.extend(configs_in(&folder.join("mcpServers")));
        files
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if file.ancestors().any(|folder| folder.ends_with(".continue/mcpservers")) && document["servers"].is_null() {
            return Some(Evidence::Explicit);
        }
        let is_named_list =
            document["mcpServers"][0]["name"].is_string() || document["mcpServers"][0]["uses"].is_string();
        Some(if is_named_list || older_list(document).is_some() { Evidence::Layout } else { Evidence::Fallback })
    }

    fn entries(&self, document: &Value, origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        if let Some(list) = document["mcpServers"].as_array().or(older_list(document)) {
            return entries_in_list(list);
        }
        if looks_like_a_server(document) {
            let name = origin.file.file_stem().unwrap_or_default().to_string_lossy();
            return Ok(vec![Entry::new(&name, document.clone())]);
        }
        entries_under(document, "mcpServers", notes)
    }

    fn translate(&self, fields: &mut Fields, _scope: &Scope) -> Result<(), ServerError> {
        if fields.has("uses") {
            return Err(ServerError::DefinedElsewhere(
                "it `uses` a block that is not in this file; import that block's file",
            ));
        }
        fields.ignore(&["faviconUrl", "serverName"]);
        fields.rename(&["connectionTimeout"], "timeout");
        fields.rename(&["apiKey"], "bearer_token");
        fields.flatten("requestOptions", "requestOptions.");
        fields.rename(&["requestOptions.headers"], "headers");
        Ok(())
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.covering_start()
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
        let name = match reference {
            Reference::DoubleBraced(inside) => inside.strip_prefix("secrets.").or(inside.strip_prefix("inputs."))?,
            // In a JSON file, this is another way to write the same.
            Reference::Braced(name) if scope.place == Place::Variable && !scope.document["mcpServers"].is_array() => {
                name
            }
            _ => return None,
        };
        // A secret of the hub has its owner and its block before its name.
        let name = name.rsplit('/').next().filter(|name| is_identifier(name))?;
        let of_project =
            scope.project.into_iter().flat_map(|project| [project.join(".env"), project.join(".continue/.env")]);
        let files: Vec<_> = of_project.chain([scope.origin.home.join(".continue/.env")]).collect();
        Some(scope.variable_from_files(name, &files, notes).unwrap_or_else(|| Piece::variable(name.into()).into()))
    }
}

fn older_list(document: &Value) -> Option<&Vec<Value>> {
    document["experimental"]["modelContextProtocolServers"].as_array()
}
