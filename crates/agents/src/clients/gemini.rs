//! Gemini CLI, which keeps servers among its settings.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Declared, Entry, Evidence, UserPlaces, entries_under, texts_in};
use crate::error::FileError;
use crate::origin::Origin;
use crate::references::{Reference, Scope, shell_variable};
use crate::server::Transport;
use crate::template::Piece;

const FILE: &str = ".gemini/settings.json";
const OWN_FIELDS: [&str; 4] = ["httpUrl", "trust", "includeTools", "excludeTools"];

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
        let mut entries = document["mcpServers"].as_object().into_iter().flatten();
        let has_own_field = entries.any(|(_, entry)| OWN_FIELDS.iter().any(|field| entry.get(field).is_some()));
        (has_own_field || file.ends_with("settings.json") || document["mcp"].is_object()).then_some(Evidence::Typical)
    }

    fn entries(&self, document: &Value, origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        // Gemini CLI ignores case in all these lists.
        let listed = |key: &str, older_key: &str| -> HashSet<String> {
            texts_in(&document["mcp"][key]).chain(texts_in(&document[older_key])).map(str::to_ascii_lowercase).collect()
        };
        let allowed = listed("allowed", "allowMCPServers");
        let mut excluded = listed("excluded", "excludeMCPServers");
        let states = origin.read_json(&origin.home.join(".gemini/mcp-server-enablement.json"));
        let disabled = states.as_object().into_iter().flatten().filter(|(_, state)| state["enabled"] == false);
        excluded.extend(disabled.map(|(name, _)| name.to_ascii_lowercase()));

        let mut entries = entries_under(document, "mcpServers", notes)?;
        for entry in &mut entries {
            let name = entry.name.to_ascii_lowercase();
            let is_allowed = allowed.is_empty() || allowed.contains(&name);
            entry.is_turned_off = !is_allowed || excluded.contains(&name);
        }
        Ok(entries)
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn resolve(&self, reference: Reference, _scope: &Scope, _notes: &mut Vec<String>) -> Option<Piece> {
        let (Reference::Braced(text) | Reference::Bare(text)) = reference;
        shell_variable(text)
    }

    fn remote_transport(&self, declared: Declared, url: &str) -> Transport {
        match declared {
            Declared::Nothing => Transport::for_url(url).unwrap_or(Transport::Sse),
            _ => declared.usual_transport(url),
        }
    }
}
