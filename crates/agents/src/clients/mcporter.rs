//! mcporter, which takes most fields under several names, and starts a program in the folder of its config.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Evidence};
use crate::error::{FileError, ServerError};
use crate::fields::{Fields, texts_in};
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::references::{Reference, empty_if_unset, shell_variable};
use crate::scope::{Place, Scope};
use crate::sections::{Entry, any_entry_has, entries_under};
use crate::template::Template;

/// The names that `entry/` reads, and mcporter's names for the same.
const FIELDS: [(&str, &[&str]); 11] = [
    ("url", &["baseUrl", "base_url", "serverUrl", "server_url"]),
    ("command", &["executable"]),
    ("bearer_token", &["bearerToken"]),
    ("bearer_token_env_var", &["bearerTokenEnv", "bearer_token_env"]),
    ("includeTools", &["allowedTools", "allowed_tools"]),
    ("excludeTools", &["blockedTools", "blocked_tools"]),
    ("oauth.clientId", &["oauthClientId", "oauth_client_id"]),
    ("oauth.clientSecret", &["oauthClientSecret", "oauth_client_secret"]),
    ("oauth.clientAuthMethod", &["oauthTokenEndpointAuthMethod", "oauth_token_endpoint_auth_method"]),
    ("oauth.redirectUri", &["oauthRedirectUrl", "oauth_redirect_url"]),
    ("oauth.scope", &["oauthScope", "oauth_scope"]),
];

pub struct Mcporter;

impl Client for Mcporter {
    fn id(&self) -> &'static str {
        "mcporter"
    }

    fn name(&self) -> &'static str {
        "mcporter"
    }

    fn project_files(&self) -> &'static [&'static str] {
        &["config/mcporter.json"]
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        let folders = [places.config_file("mcporter"), places.home.join(".mcporter")];
        folders.iter().flat_map(|folder| [folder.join("mcporter.json"), folder.join("mcporter.jsonc")]).collect()
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if file.file_stem().is_some_and(|stem| stem == "mcporter") {
            return Some(Evidence::FileName);
        }
        any_entry_has(document, &["baseUrl", "base_url", "executable", "bearerTokenEnv"]).then_some(Evidence::Typical)
    }

    fn entries(&self, document: &Value, _origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        if texts_in(&document["imports"]).next().is_some() {
            notes.push("not imported: the other clients' files under `imports`; `cordis-mcp import` lists them".into());
        }
        entries_under(document, "mcpServers", notes)
    }

    fn translate(&self, fields: &mut Fields, scope: &Scope) -> Result<(), ServerError> {
        for (common, own) in FIELDS {
            fields.rename(own, common);
        }
        if let Some(name) = fields.first_text(&["oauthClientSecretEnv", "oauth_client_secret_env"])? {
            fields.set("oauth.clientSecret", format!("$env:{name}"));
        }
        if fields.get("oauth.clientAuthMethod") == "none" {
            fields.take("oauth.clientAuthMethod");
        }
        if fields.get("auth") == "oauth" {
            fields.take("auth");
        }
        // It has no `type`, and an address wins over a command.
        fields.ignore(&["transport", "clientName", "client_name", "tokenCacheDir", "token_cache_dir"]);
        fields.set("type", if fields.has("url") || !fields.has("command") { "remote" } else { "stdio" });
        if fields.get("type") == "stdio" {
            let cwd = fields.text("cwd")?.unwrap_or_else(|| ".".into());
            let is_relative = !cwd.starts_with(['/', '~', '$']);
            let in_folder: PathBuf = scope.origin.folder().join(&cwd).components().collect();
            fields.set("cwd", if is_relative { in_folder.to_string_lossy().into() } else { cwd });
        }
        Ok(())
    }

    fn resolve(&self, reference: Reference, scope: &Scope, _notes: &mut Vec<String>) -> Option<Template> {
        let variable = match reference {
            Reference::Braced(inside) if scope.place == Place::Variable => empty_if_unset(shell_variable(inside)?),
            Reference::Braced(text) | Reference::PowerShell(text) => shell_variable(text)?,
            _ => return None,
        };
        Some(variable.into())
    }
}
