//! Gemini CLI, which keeps servers among its settings.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Evidence, Timeouts};
use crate::error::{FileError, ServerError};
use crate::fields::{Fields, members_of, texts_in};
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::references::{Reference, empty_if_unset, shell_variable};
use crate::scope::{Place, Scope};
use crate::sections::{Entry, any_entry_has, entries_under};
use crate::template::Template;

const FILE: &str = ".gemini/settings.json";

pub struct Gemini;

impl Client for Gemini {
    fn id(&self) -> &'static str {
        "gemini"
    }

    fn name(&self) -> &'static str {
        "Gemini CLI"
    }

    fn project_files(&self) -> &'static [&'static str] {
        &[FILE]
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        vec![places.folder("GEMINI_CLI_HOME", "").join(FILE)]
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if file.ends_with(FILE) {
            return Some(Evidence::FileName);
        }
        let has_own_field = any_entry_has(document, &["httpUrl", "trust", "includeTools", "excludeTools"]);
        (has_own_field || file.ends_with("settings.json") || document["mcp"].is_object()).then_some(Evidence::Typical)
    }

    fn entries(&self, document: &Value, origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        // Gemini CLI ignores case in all these lists.
        let listed = |key: &str, older_key: &str| -> HashSet<String> {
            texts_in(&document["mcp"][key]).chain(texts_in(&document[older_key])).map(str::to_ascii_lowercase).collect()
        };
        let allowed = listed("allowed", "allowMCPServers");
        let excluded = listed("excluded", "excludeMCPServers");
        let states = origin.read_json(&origin.home.join(".gemini/mcp-server-enablement.json"));
        let disabled: HashSet<_> = members_of(&states)
            .filter(|(_, state)| state["enabled"] == false)
            .map(|(name, _)| name.to_ascii_lowercase())
            .collect();

        let mut entries = entries_under(document, "mcpServers", notes)?;
        for entry in &mut entries {
            let name = entry.name.to_ascii_lowercase();
            let is_allowed = allowed.is_empty() || allowed.contains(&name);
            entry.is_turned_off = !is_allowed || excluded.contains(&name) || disabled.contains(&name);
            entry.denied_tools = excluded_tools(document, &entry.name);
        }
        Ok(entries)
    }

    fn translate(&self, fields: &mut Fields, _scope: &Scope) -> Result<(), ServerError> {
        // An address wins over a command.
        if fields.has("httpUrl") {
            fields.set("type", "http");
        } else if fields.has("url") && fields.get("type") != "http" && fields.get("type") != "sse" {
            fields.set("type", "remote");
        }
        // `name(arguments)` lets the whole tool in.
        if let Some(included) = fields.list("includeTools")? {
            let names: Vec<_> = included.iter().filter_map(|tool| tool.split('(').next()).collect();
            fields.set("includeTools", names);
        }
        if fields.get("authProviderType") == "dynamic_discovery" {
            fields.take("authProviderType");
        }
        if fields.has("oauth.clientId") && fields.has("oauth.clientSecret") {
            fields.set("oauth.clientAuthMethod", "client_secret_post");
        }
        Ok(())
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.with_default(600_000).covering_start()
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
        let (Reference::Braced(text) | Reference::Bare(text)) = reference else { return None };
        let variable = shell_variable(text)?;
        let name = text.split(":-").next()?;
        let from_file = scope.variable_from_files(name, env_file(scope).as_slice(), notes);
        // In other fields the reference to an unset variable stays text, which no server can use.
        let variable = if scope.place == Place::Other { variable } else { empty_if_unset(variable) };
        Some(from_file.unwrap_or(variable.into()))
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        port.is_none().then(|| "http://localhost/oauth/callback".into())
    }
}

/// The one `.env` file that Gemini CLI loads: the nearest at or above the project, or else the user's.
fn env_file(scope: &Scope) -> Option<PathBuf> {
    let folders = scope.project.into_iter().flat_map(Path::ancestors).chain([scope.origin.home]);
    folders
        .flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")])
        .find(|file| (scope.origin.is_file)(file))
}

/// The server's tools in the file's own list of excluded tools, where they may stand with or without the server's name.
fn excluded_tools(document: &Value, server: &str) -> Vec<String> {
    let prefixes = [format!("mcp_{server}_"), format!("{server}__")];
    let listed = texts_in(&document["tools"]["exclude"]).chain(texts_in(&document["excludeTools"]));
    let own_names = listed.map(|tool| prefixes.iter().find_map(|prefix| tool.strip_prefix(prefix)).unwrap_or(tool));
    own_names.filter(|tool| !tool.contains(['(', '*'])).map(String::from).collect()
}
