//! opencode, and Kilo's command line, which is built on it. An entry has its whole command in one list.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Declared, Evidence, Timeouts};
use crate::error::{FileError, MAX_ENTRIES, ServerError};
use crate::fields::{Fields, members_of};
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::references::{Reference, empty_if_unset};
use crate::scope::Scope;
use crate::sections::{Entry, entries_under};
use crate::server::Transport;
use crate::template::{Piece, Template};

pub const OPENCODE: OpenCode = OpenCode {
    id: "opencode",
    name: "opencode",
    stem: "opencode",
    schema_host: "opencode.ai/",
    project_files: &[".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"],
};
pub const KILO_CLI: OpenCode = OpenCode {
    id: "kilo-cli",
    name: "Kilo CLI",
    stem: "kilo",
    schema_host: "kilo.ai/",
    project_files: &[".kilo/kilo.json", ".kilo/kilo.jsonc", "kilo.json", "kilo.jsonc"],
};
const CALLBACK_PORT: u16 = 19876;

pub struct OpenCode {
    id: &'static str,
    name: &'static str,
    /// The name of its folder, and of its files without their extension.
    stem: &'static str,
    /// A part of the `$schema` of its files.
    schema_host: &'static str,
    project_files: &'static [&'static str],
}

impl Client for OpenCode {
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
        let stem = self.stem;
        let names = ["config.json".into(), format!("{stem}.json"), format!("{stem}.jsonc")];
        names.iter().map(|name| places.config_file(stem).join(name)).collect()
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        let has_own_name = file.file_stem().is_some_and(|stem| stem == self.stem);
        let has_own_schema = document["$schema"].as_str().is_some_and(|schema| schema.contains(self.schema_host));
        let has_own_entry = servers(document).any(|(_, entry)| entry["type"] == "local" || entry["type"] == "remote");
        let is_in_own_form = document["mcpServers"].is_null();
        // The name counts for more than the schema, as Kilo's files often still name opencode's.
        if has_own_name && is_in_own_form {
            return Some(Evidence::Explicit);
        }
        (has_own_entry || (has_own_schema && is_in_own_form)).then_some(Evidence::Layout)
    }

    fn entries(&self, document: &Value, _origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        // This checks the section, and notes the servers that stand outside it.
        entries_under(document, "mcp", notes)?;
        let mut entries: Vec<_> =
            servers(document).take(MAX_ENTRIES + 1).map(|(name, fields)| Entry::new(name, fields.clone())).collect();
        for entry in &mut entries {
            entry.denied_tools = denied_tools(document, &entry.name, notes);
        }
        Ok(entries)
    }

    fn translate(&self, fields: &mut Fields, scope: &Scope) -> Result<(), ServerError> {
        if fields.unread() == ["enabled"] {
            return Err(ServerError::NotAServer("it only turns a server of another file on or off"));
        }
        fields.rename(&["environment"], "env");
        fields.flatten("timeout", "timeout.");
        fields.rename(&["timeout.execution"], "timeout");
        fields.rename(&["timeout.startup"], "startup_timeout_ms");
        fields.set_default("timeout", scope.document["experimental"]["mcp_timeout"].clone());
        fields.set_default("timeout", scope.document["mcp"]["timeout"]["execution"].clone());
        Ok(())
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.covering_start()
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
        match reference {
            Reference::Tagged("env", name) => Some(empty_if_unset(Piece::variable(name.into())).into()),
            Reference::Tagged("file", path) => Some(scope.file_text(path, notes)),
            _ => None,
        }
    }

    fn remote_transport(&self, _declared: Declared) -> Transport {
        Transport::HttpOrSse
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        Some(format!("http://127.0.0.1:{}/mcp/oauth/callback", port.unwrap_or(CALLBACK_PORT)))
    }
}

/// The entries under `mcp`, and those under `mcp.servers`, where newer versions also look.
pub fn servers(document: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let section = &document["mcp"];
    let is_entry = |value: &Value| value["type"].is_string() || value["enabled"].is_boolean();
    let direct = members_of(section)
        .filter(move |(name, value)| !matches!(name.as_str(), "servers" | "timeout") || is_entry(value));
    let nested = members_of(&section["servers"])
        .filter(move |(name, _)| !is_entry(&section["servers"]) && section[name].is_null());
    direct.chain(nested)
}

/// The tools that `tools` or `permission` denies by their full name, `SERVER_TOOL`. A pattern is only reported, as it
/// usually hides a server from all agents but those that allow it again.
fn denied_tools(document: &Value, server: &str, notes: &mut Vec<String>) -> Vec<String> {
    let prefix = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_") + "_";
    let turned_off = members_of(&document["tools"]).filter(|(_, rule)| **rule == false);
    let denied = members_of(&document["permission"]).filter(|(_, rule)| *rule == "deny");
    let mut tools = Vec::new();
    for (rule, _) in turned_off.chain(denied) {
        match rule.split_once(['*', '?']) {
            None => tools.extend(rule.strip_prefix(&prefix).map(String::from)),
            Some((start, _)) if start.starts_with(&prefix) || prefix.starts_with(start) => {
                notes.push(format!("{server}: not carried over: the rule that denies {rule}; see `excludeTools`"));
            }
            Some(_) => {}
        }
    }
    tools
}
