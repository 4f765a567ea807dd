//! VS Code, which keeps servers in `mcp.json`, among its settings, in a workspace file or in that of a dev container.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Declared, Evidence, NO_CALL_LIMIT_MS, Timeouts};
use crate::error::{FileError, ServerError};
use crate::fields::{Fields, SHARED_SANDBOX};
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::references::{Reference, empty_if_unset, shell_variable};
use crate::scope::Scope;
use crate::sections::{Entry, entries_under};
use crate::server::Transport;
use crate::template::{Piece, Template};

pub struct VsCode;

impl Client for VsCode {
    fn id(&self) -> &'static str {
        "vscode"
    }

    fn name(&self) -> &'static str {
        "VS Code"
    }

    fn project_files(&self) -> &'static [&'static str] {
        &[".vscode/mcp.json", ".vscode/settings.json", ".devcontainer/devcontainer.json"]
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for edition in ["Code", "Code - Insiders"] {
            files.extend(places.application_files(&format!("{edition}/User/mcp.json")));
            files.extend(places.application_files(&format!("{edition}/User/settings.json")));
        }
        files.push(places.home.join(".vscode-server/data/User/mcp.json"));
        files
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        let has_servers = !section(document)["servers"].is_null();
        let is_unambiguous = document["mcpServers"].is_null() || file.ends_with(".vscode/mcp.json");
        (has_servers && is_unambiguous).then_some(Evidence::Layout)
    }

    fn project_of(&self, origin: &Origin, document: &Value) -> Option<PathBuf> {
        let first_of_workspace = document["folders"][0]["path"].as_str()?;
        Some(origin.folder().join(first_of_workspace).components().collect())
    }

    fn entries(&self, document: &Value, _origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        entries_under(section(document), "servers", notes)
    }

    fn translate(&self, fields: &mut Fields, scope: &Scope) -> Result<(), ServerError> {
        if fields.has("sandboxEnabled") && fields.get("sandboxEnabled") != false {
            fields.set(SHARED_SANDBOX, section(scope.document)["sandbox"].clone());
        }
        Ok(())
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.with_default(NO_CALL_LIMIT_MS)
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
        let inside = reference.braced()?;
        match inside.strip_prefix("env:") {
            Some(name) => env_variable(name).map(|variable| empty_if_unset(variable).into()),
            None => editor_variable(inside, &section(scope.document)["inputs"], scope, notes),
        }
    }

    fn expands_tilde(&self) -> bool {
        true
    }

    fn remote_transport(&self, _declared: Declared) -> Transport {
        Transport::HttpOrSse
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        port.is_none().then(|| "http://127.0.0.1:33418/".into())
    }
}

/// The object with `servers` and `inputs`. Settings have it under `mcp`, and other files wrap that.
fn section(document: &Value) -> &Value {
    let of_container = &document["customizations"]["vscode"]["mcp"];
    let candidates = [document, &document["mcp"], &document["settings"]["mcp"], of_container];
    candidates.into_iter().find(|candidate| !candidate["servers"].is_null()).unwrap_or(document)
}

fn env_variable(name: &str) -> Option<Piece> {
    shell_variable(name).or_else(|| (!name.is_empty()).then(|| Piece::variable(name.into())))
}

/// Resolves what is inside `${...}`. `inputs` lists the values that the editor prompts for.
pub fn editor_variable(inside: &str, inputs: &Value, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
    let project_name = scope.project.and_then(Path::file_name);
    let piece = match inside.split_once(':').unwrap_or((inside, "")) {
        ("env", name) => env_variable(name)?,
        ("userHome", "") => Piece::Home,
        ("workspaceFolder" | "workspaceRoot" | "cwd", "") => return Some(scope.project_folder()),
        ("workspaceFolder", name) if project_name.is_some_and(|own| own == name) => {
            return Some(scope.project_folder());
        }
        ("workspaceFolderBasename", "") => match project_name {
            Some(name) => Piece::Text(name.to_string_lossy().into()),
            None => Piece::CurrentFolderName,
        },
        ("pathSeparator" | "/", "") => Piece::Text("/".into()),
        ("input" | "config" | "command" | "workspaceFolder", id) if !id.is_empty() => {
            let input = inputs.as_array().into_iter().flatten().find(|input| input["id"] == id);
            let input = input.unwrap_or(&Value::Null);
            let name = scope.prompted(&format!("${{{inside}}}"), id, input["password"] == true, notes);
            Piece::Variable { name, default: input["default"].as_str().map(Into::into) }
        }
        _ => return None,
    };
    Some(piece.into())
}
