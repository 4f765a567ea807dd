//! A plugin of Claude Code. Its servers are in `.mcp.json`, often without the `mcpServers` around them, or in its
//! manifest. They run in whichever project the user is in, and find their own files through variables.

use std::path::{Path, PathBuf};

use cordis_config::read_text;
use serde_json::Value;

use super::claude_code::ClaudeCode;
use crate::client::{Client, Evidence, Timeouts};
use crate::error::{FileError, MAX_ENTRIES, ServerError};
use crate::fields::{as_text, members_of};
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::references::Reference;
use crate::scope::Scope;
use crate::sections::{Entry, entries_in, entries_under, looks_like_a_server, mentions};
use crate::server::Server;
use crate::syntax::Syntax;
use crate::template::{Piece, Template};

const MANIFEST: &str = ".claude-plugin/plugin.json";
const SERVERS_FILE: &str = ".mcp.json";
const ROOT: &str = "CLAUDE_PLUGIN_ROOT";
const DATA: &str = "CLAUDE_PLUGIN_DATA";

pub struct ClaudePlugin;

impl Client for ClaudePlugin {
    fn id(&self) -> &'static str {
        "claude-plugin"
    }

    fn name(&self) -> &'static str {
        "a Claude Code plugin"
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        let list = places.folder("CLAUDE_CONFIG_DIR", ".claude").join("plugins/installed_plugins.json");
        let list = read_text(&list).ok().and_then(|text| Syntax::Json.parse(&text).ok()).unwrap_or_default();
        let installations = members_of(&list["plugins"]).flat_map(|(_, plugin)| match plugin {
            Value::Array(installations) => &installations[..],
            only => std::slice::from_ref(only),
        });
        let roots = installations.filter_map(|installation| installation["installPath"].as_str().map(Path::new));
        // The manifest stands for the other file too, but a plugin need not have one.
        roots.map(|root| root.join(if root.join(MANIFEST).exists() { MANIFEST } else { SERVERS_FILE })).collect()
    }

    fn is_plugin(&self) -> bool {
        true
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        let has_references =
            mentions(&document["mcpServers"], &["${CLAUDE_PLUGIN_ROOT}", "${CLAUDE_PLUGIN_DATA}", "${user_config."]);
        let is_installed = file.ancestors().any(|folder| folder.ends_with(".claude/plugins"));
        if file.ends_with(".claude.json") {
            None
        } else if file.ends_with(MANIFEST) || is_installed || (file.ends_with(SERVERS_FILE) && is_unwrapped(document)) {
            Some(Evidence::Explicit)
        } else if has_references {
            Some(Evidence::Layout)
        } else {
            is_unwrapped(document).then_some(Evidence::Readable)
        }
    }

    fn recognize_by_neighbours(&self, origin: &Origin) -> Option<Evidence> {
        let folder = origin.folder_above(&[SERVERS_FILE])?;
        let has = |path: &str| (origin.is_file)(&folder.join(path));
        // At the root of a repository, the same file also gives that project its servers.
        let is_repository = has(".git") || has(".git/HEAD");
        (has(MANIFEST) && !is_repository).then_some(Evidence::Layout)
    }

    fn entries(&self, document: &Value, origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        let root = root(origin);
        let mut entries = if origin.file.ends_with(MANIFEST) {
            of_manifest(document, origin, notes)?
        } else {
            of_file(document, notes)?
        };
        let settings = origin.read_json(&origin.home.join(".claude/settings.json"));
        let id = plugin_id(origin);
        for entry in &mut entries {
            entry.is_turned_off = settings["enabledPlugins"][&id] == false;
        }
        if !entries.is_empty() && installed_as(&root).is_some() {
            notes.push("the rows name this version's folder, so remove and import them again after an update".into());
        }
        Ok(entries)
    }

    fn complete(&self, server: &mut Server, scope: &Scope) -> Result<(), ServerError> {
        // An excerpt that was merely read as a plugin's file has no plugin's folder.
        if scope.origin.folder_above(&[MANIFEST, SERVERS_FILE]).is_some() {
            server.supply_variable(ROOT, Template::of_path(&root(scope.origin)))?;
            server.supply_variable(DATA, data_folder(scope.origin))?;
        }
        Ok(())
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn timeouts(&self) -> Timeouts {
        ClaudeCode.timeouts()
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
        let inside = reference.braced()?;
        match inside.split(":-").next()? {
            ROOT => Some(Template::of_path(&root(scope.origin))),
            DATA => Some(data_folder(scope.origin)),
            _ => match inside.strip_prefix("user_config.") {
                Some(key) => Some(option(key, scope, notes)),
                None => ClaudeCode.resolve(reference, scope, notes),
            },
        }
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        ClaudeCode.redirect_uri(port)
    }
}

fn is_unwrapped(document: &Value) -> bool {
    let mut members = members_of(document).filter(|(_, value)| !value.is_string()).peekable();
    members.peek().is_some() && members.all(|(_, value)| looks_like_a_server(value))
}

fn of_file(document: &Value, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
    if document.is_object() && document["mcpServers"].is_null() {
        entries_in(document, "mcpServers")
    } else {
        entries_under(document, "mcpServers", notes)
    }
}

/// The servers of `.mcp.json`, and then those that the manifest holds or names. A later one replaces an earlier one.
fn of_manifest(manifest: &Value, origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
    let root = root(origin);
    let mut sources = match &manifest["mcpServers"] {
        Value::Array(sources) => sources.clone(),
        only => vec![only.clone()],
    };
    if (origin.is_file)(&root.join(SERVERS_FILE)) {
        sources.insert(0, SERVERS_FILE.into());
    }
    let mut entries: Vec<Entry> = Vec::new();
    for source in &sources {
        let found = match source.as_str() {
            Some(bundle) if bundle.ends_with(".mcpb") || bundle.ends_with(".dxt") => {
                notes.push("not imported: a server in a bundle, which only Claude Code can unpack".into());
                continue;
            }
            Some(path) => {
                let file = root.join(path);
                let document =
                    origin.read_regular(&file).map_err(FileError::from).and_then(|text| Syntax::Json.parse(&text));
                let found = document.and_then(|document| of_file(&document, notes));
                found.map_err(|cause| FileError::Referenced { file, cause: cause.into() })?
            }
            None => entries_in(source, "mcpServers")?,
        };
        entries.retain(|known| found.iter().all(|entry| entry.name != known.name));
        entries.extend(found);
        if entries.len() > MAX_ENTRIES || sources.len() > MAX_ENTRIES {
            return Err(FileError::TooManyServers);
        }
    }
    Ok(entries)
}

/// The nearest folder with a manifest, or else the file's own.
fn root(origin: &Origin) -> PathBuf {
    if let Some(root) = origin.folder_above(&[MANIFEST, SERVERS_FILE]) {
        return root;
    }
    let with_manifest = origin.folder().ancestors().find(|folder| (origin.is_file)(&folder.join(MANIFEST)));
    with_manifest.unwrap_or(origin.folder()).into()
}

/// The plugin and its marketplace, if `root` is `plugins/cache/MARKETPLACE/PLUGIN/VERSION`.
fn installed_as(root: &Path) -> Option<(&str, &str)> {
    let plugin = root.parent()?;
    let marketplace =
        plugin.parent().filter(|folder| folder.parent().is_some_and(|it| it.ends_with("plugins/cache")))?;
    Some((plugin.file_name()?.to_str()?, marketplace.file_name()?.to_str()?))
}

/// `PLUGIN@MARKETPLACE`, under which Claude Code keeps what it knows of the plugin.
fn plugin_id(origin: &Origin) -> String {
    let root = root(origin);
    if let Some((plugin, marketplace)) = installed_as(&root) {
        return format!("{plugin}@{marketplace}");
    }
    let manifest = origin.read_json(&root.join(MANIFEST));
    let name = manifest["name"].as_str().or(root.file_name().and_then(|name| name.to_str()));
    format!("{}@inline", name.unwrap_or_default())
}

fn data_folder(origin: &Origin) -> Template {
    let name = plugin_id(origin).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let root = root(origin);
    let of_installation = installed_as(&root).and_then(|_| root.ancestors().nth(4));
    let plugins = of_installation.map_or_else(|| origin.home.join(".claude/plugins"), PathBuf::from);
    Template::of_path(&plugins.join("data").join(name))
}

/// A value that Claude Code asks for when the plugin is enabled. It keeps the sensitive ones in the system's keychain.
fn option(key: &str, scope: &Scope, notes: &mut Vec<String>) -> Template {
    let origin = scope.origin;
    let settings = origin.read_json(&origin.home.join(".claude/settings.json"));
    if let Ok(chosen) = as_text(&settings["pluginConfigs"][plugin_id(origin)]["options"][key], key) {
        return Template::literal(&chosen);
    }
    let manifest = origin.read_json(&root(origin).join(MANIFEST));
    let declared = &manifest["userConfig"][key];
    let name = scope.prompted(&format!("${{user_config.{key}}}"), key, declared["sensitive"] == true, notes);
    let is_optional = declared.is_object() && declared["required"] != true;
    let default = as_text(&declared["default"], key).ok().or(is_optional.then(String::new));
    Piece::Variable { name, default }.into()
}
