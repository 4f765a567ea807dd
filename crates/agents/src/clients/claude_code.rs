//! Claude Code. Besides the user's servers, `~/.claude.json` has a section for each project.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::{Client, Evidence, NO_CALL_LIMIT_MS, Timeouts};
use crate::error::{FileError, ServerError};
use crate::fields::{Fields, members_of, texts_in};
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::references::{Reference, shell_variable};
use crate::scope::Scope;
use crate::sections::{Entry, entries_under};
use crate::server::Server;
use crate::template::Template;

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
        let denied = deny_rules(origin);
        for entry in &mut entries {
            let prefix = format!("mcp__{}__", entry.name);
            let tools = denied.iter().filter_map(|rule| rule.strip_prefix(&prefix));
            entry.denied_tools = tools.filter(|tool| !tool.contains(['*', '('])).map(String::from).collect();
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

    fn servers_by_project<'a>(&self, document: &'a Value) -> Vec<(&'a Path, &'a Value)> {
        project_sections(document).map(|(folder, section)| (folder, &section["mcpServers"])).collect()
    }

    fn translate(&self, fields: &mut Fields, scope: &Scope) -> Result<(), ServerError> {
        // People copy these from other clients, but Claude Code ignores them. With them, a server would work on other
        // files than it has so far. Only this file is surely Claude Code's alone.
        if scope.origin.file.ends_with(USER_FILE) {
            for key in ["cwd", "envFile"] {
                fields.rename(&[key], &format!("{key} (Claude Code ignores it)"));
            }
        }
        Ok(())
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn complete(&self, server: &mut Server, scope: &Scope) -> Result<(), ServerError> {
        match scope.project {
            Some(project) => server.supply_variable("CLAUDE_PROJECT_DIR", Template::of_path(project)),
            None => Ok(()),
        }
    }

    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS.with_default(NO_CALL_LIMIT_MS)
    }

    fn resolve(&self, reference: Reference, scope: &Scope, _notes: &mut Vec<String>) -> Option<Template> {
        let inside = reference.braced()?;
        if inside.split(":-").next() == Some("CLAUDE_PROJECT_DIR") {
            return Some(scope.project_folder());
        }
        shell_variable(inside).map(Into::into)
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        port.is_none().then(|| "http://localhost/callback".into())
    }
}

fn project_sections(document: &Value) -> impl Iterator<Item = (&Path, &Value)> {
    members_of(&document["projects"]).map(|(folder, section)| (Path::new(folder), section))
}

/// The section of the innermost project that the import is for. Notes the servers of all other projects.
fn local_section<'a>(document: &'a Value, origin: &Origin, notes: &mut Vec<String>) -> Option<(&'a Path, &'a Value)> {
    let here = origin.project.unwrap_or(origin.current_folder);
    let enclosing = project_sections(document).filter(|(folder, _)| here.starts_with(folder));
    let local = enclosing.max_by_key(|(folder, _)| *folder);
    for (folder, section) in project_sections(document) {
        let names: Vec<_> = members_of(&section["mcpServers"]).map(|(name, _)| &**name).collect();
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

/// The permission rules that deny something wherever the file's servers run.
fn deny_rules(origin: &Origin) -> BTreeSet<String> {
    let mut files = Vec::new();
    if let Some(project) = origin.folder_above(&[PROJECT_FILE]) {
        files.extend([".claude/settings.json", ".claude/settings.local.json"].map(|file| project.join(file)));
    }
    if origin.folder_above(&[PROJECT_FILE, USER_FILE]).is_some() {
        files.push(origin.home.join(".claude/settings.json"));
    }
    let settings: Vec<_> = files.iter().map(|file| origin.read_json(file)).collect();
    settings.iter().flat_map(|settings| texts_in(&settings["permissions"]["deny"])).map(String::from).collect()
}
