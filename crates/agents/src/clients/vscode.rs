//! VS Code, which keeps servers in `mcp.json`, among its settings, or in a workspace file.

use std::path::{Path, PathBuf};

use cordis_secrets::credentials::is_credential_name;
use serde_json::Value;

use crate::client::{Client, Declared, Entry, Evidence, UserPlaces, entries_under, project_by_path};
use crate::error::FileError;
use crate::names::variable_name;
use crate::origin::Origin;
use crate::references::{Reference, Scope, shell_variable};
use crate::server::Transport;
use crate::template::Piece;

pub struct VsCode;

impl Client for VsCode {
    fn id(&self) -> &'static str {
        "vscode"
    }

    fn name(&self) -> &'static str {
        "VS Code"
    }

    fn project_files(&self) -> &'static [&'static str] {
        &[".vscode/mcp.json", ".vscode/settings.json"]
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

    fn recognize(&self, _file: &Path, document: &Value) -> Option<Evidence> {
        let has_servers = !section(document)["servers"].is_null();
        (has_servers && document["mcpServers"].is_null()).then_some(Evidence::Layout)
    }

    fn project_of(&self, origin: &Origin, document: &Value) -> Option<PathBuf> {
        project_by_path(origin, self.project_files()).or_else(|| {
            let first_of_workspace = document["folders"][0]["path"].as_str()?;
            Some(origin.file.parent()?.join(first_of_workspace).components().collect())
        })
    }

    fn entries(&self, document: &Value, _origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        entries_under(section(document), "servers", notes)
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Piece> {
        let inside = reference.braced()?;
        let piece = editor_variable(inside, &section(scope.document)["inputs"], scope, notes)?;
        Some(match piece {
            // VS Code reads an unset variable as empty. A credential must be set, as a server would fail obscurely.
            Piece::Variable { name, default: None } if inside.starts_with("env:") && !is_credential_name(&name) => {
                Piece::Variable { name, default: Some(String::new()) }
            }
            other => other,
        })
    }

    fn expands_tilde(&self) -> bool {
        true
    }

    fn remote_transport(&self, declared: Declared, url: &str) -> Transport {
        match declared {
            // VS Code tries Streamable HTTP and then SSE, so only the address tells which one works.
            Declared::Http => Declared::Nothing.usual_transport(url),
            _ => declared.usual_transport(url),
        }
    }
}

/// The object with `servers` and `inputs`. Settings have it under `mcp`, and a workspace file wraps the settings.
fn section(document: &Value) -> &Value {
    let candidates = [document, &document["mcp"], &document["settings"]["mcp"]];
    candidates.into_iter().find(|candidate| !candidate["servers"].is_null()).unwrap_or(document)
}

/// Resolves what is inside `${...}`. `inputs` lists the values that the editor prompts for.
pub fn editor_variable(inside: &str, inputs: &Value, scope: &Scope, notes: &mut Vec<String>) -> Option<Piece> {
    Some(match inside.split_once(':').unwrap_or((inside, "")) {
        ("env", name) if !name.is_empty() => shell_variable(name).unwrap_or_else(|| Piece::variable(name.into())),
        ("userHome", "") => Piece::Home,
        ("workspaceFolder" | "workspaceRoot" | "cwd", "") => scope.project_folder(),
        ("workspaceFolderBasename", "") => match scope.project.and_then(Path::file_name) {
            Some(name) => Piece::Text(name.to_string_lossy().into()),
            None => Piece::CurrentFolderName,
        },
        ("pathSeparator" | "/", "") => Piece::Text("/".into()),
        ("input" | "config" | "command" | "workspaceFolder", id) if !id.is_empty() => {
            let input = inputs.as_array().into_iter().flatten().find(|input| input["id"] == id);
            let input = input.unwrap_or(&Value::Null);
            // The server's name is included, because an input called `token` in another file is another secret.
            let name = variable_name(&format!("MCP {} {id}", scope.server_name), input["password"] == true);
            notes.push(format!("${{{inside}}} is now read from the environment variable {name}"));
            Piece::Variable { name, default: input["default"].as_str().map(Into::into) }
        }
        _ => return None,
    })
}
