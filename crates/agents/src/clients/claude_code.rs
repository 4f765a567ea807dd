//! Claude Code. Besides the user's servers, `~/.claude.json` has a section for each project.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Entry, Evidence, UserPlaces, entries_under, texts_in};
use crate::error::FileError;
use crate::origin::Origin;
use crate::references::{Reference, Scope, shell_variable};
use crate::template::Piece;

const PROJECT_FILE: &str = ".mcp.json";
const USER_FILE: &str = ".claude.json";

pub struct ClaudeCode;

impl Client for ClaudeCode {
    fn id(&self) -> &'static str {
        "claude-code"
    }

    fn name(&self) -> &'static str {
        "Claude Code"
    }

    fn project_files(&self) -> &'static [&'static str] {
        &[PROJECT_FILE]
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        vec![places.folder("CLAUDE_CONFIG_DIR", "").join(USER_FILE)]
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if project_sections(document).any(|(_, section)| section["mcpServers"].is_object()) {
            Some(Evidence::Layout)
        } else if file.ends_with(PROJECT_FILE) || file.ends_with(USER_FILE) {
            Some(Evidence::FileName)
        } else {
            Some(Evidence::Fallback)
        }
    }

    fn entries(&self, document: &Value, origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        let mut entries = entries_under(document, "mcpServers", notes)?;
        let local = local_section(document, origin, notes);
        if let Some((folder, section)) = local {
            for mut entry in entries_under(section, "mcpServers", &mut Vec::new())? {
                entry.project = Some(folder.into());
                // A project's server takes the place of the user's server of the same name.
                match entries.iter_mut().find(|known| known.name == entry.name) {
                    Some(known) => *known = entry,
                    None => entries.push(entry),
                }
            }
        }
        let turned_off = turned_off(local.map_or(document, |(_, section)| section), origin);
        for entry in &mut entries {
            entry.is_turned_off = turned_off.contains(&entry.name);
            // It is off in this project only, so the disabled row is the project's.
            if entry.is_turned_off
                && let Some((folder, _)) = local
            {
                entry.project = Some(folder.into());
            }
        }
        Ok(entries)
    }

    fn without_projects(&self, document: &Value) -> Option<Value> {
        let mut rest = document.as_object()?.clone();
        rest.shift_remove("projects")?;
        Some(rest.into())
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn resolve(&self, reference: Reference, scope: &Scope, _notes: &mut Vec<String>) -> Option<Piece> {
        let inside = reference.braced()?;
        if inside.split(":-").next() == Some("CLAUDE_PROJECT_DIR") {
            return Some(scope.project_folder());
        }
        shell_variable(inside)
    }
}

fn project_sections(document: &Value) -> impl Iterator<Item = (&Path, &Value)> {
    document["projects"].as_object().into_iter().flatten().map(|(folder, section)| (Path::new(folder), section))
}

/// The section of the innermost project that the import is for. Notes the servers of all other projects.
fn local_section<'a>(document: &'a Value, origin: &Origin, notes: &mut Vec<String>) -> Option<(&'a Path, &'a Value)> {
    let here = origin.project.unwrap_or(origin.current_folder);
    let enclosing = project_sections(document).filter(|(folder, _)| here.starts_with(folder));
    let local = enclosing.max_by_key(|(folder, _)| *folder);
    for (folder, section) in project_sections(document) {
        let names: Vec<_> = section["mcpServers"].as_object().into_iter().flatten().map(|(name, _)| &**name).collect();
        if !names.is_empty() && local.is_none_or(|(local_folder, _)| local_folder != folder) {
            let names = names.join(", ");
            let folder = folder.display();
            notes.push(format!("left out, as they belong to another project: {names}; use --project {folder}"));
        }
    }
    local
}

/// The servers that `section` turns off, and for a project's file those that the user's files turn off there.
fn turned_off(section: &Value, origin: &Origin) -> HashSet<String> {
    let mut names: HashSet<_> = texts_in(&section["disabledMcpServers"]).map(String::from).collect();
    if let Some(project) = origin.folder_above(&[PROJECT_FILE]) {
        let user_file = origin.read_json(&origin.home.join(USER_FILE));
        let in_user_file = &user_file["projects"][&*project.to_string_lossy()];
        let shared = origin.read_json(&project.join(".claude/settings.json"));
        let local = origin.read_json(&project.join(".claude/settings.local.json"));
        names.extend(texts_in(&in_user_file["disabledMcpServers"]).map(String::from));
        for settings in [in_user_file, &shared, &local] {
            names.extend(texts_in(&settings["disabledMcpjsonServers"]).map(String::from));
        }
    }
    names
}
