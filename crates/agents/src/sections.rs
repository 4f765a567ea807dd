//! Finds the entries in the part of a file that lists servers.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

use crate::error::{FileError, MAX_ENTRIES};
use crate::fields::members_of;
use crate::syntax::SECTIONS;

/// One server in a client's file.
pub struct Entry {
    pub name: String,
    pub fields: Value,
    /// Set if the server belongs to another project than its file does.
    pub project: Option<PathBuf>,
    /// Whether the client has turned it off somewhere outside the entry.
    pub is_turned_off: bool,
    /// The tools that the client withholds by a rule outside the entry.
    pub denied_tools: Vec<String>,
}

impl Entry {
    pub fn new(name: &str, fields: Value) -> Self {
        Self { name: name.into(), fields, project: None, is_turned_off: false, denied_tools: Vec::new() }
    }
}

/// The servers in `section[key]`. Notes what looks like a server but is beside `key`, where the client ignores it.
pub fn entries_under(section: &Value, key: &'static str, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
    for (name, value) in members_of(section).filter(|(name, _)| *name != key) {
        let is_other_section = SECTIONS.contains(&name.as_str()) && members_of(value).next().is_some();
        if is_other_section || looks_like_a_server(value) {
            notes.push(format!("not imported, as it stands outside `{key}`: {name}"));
        }
    }
    if !section.is_object() && !section.is_null() {
        return Err(FileError::NotAnObject(key));
    }
    entries_in(&section[key], key)
}

/// The servers of a map from names to entries, which is called `key` in errors.
pub fn entries_in(servers: &Value, key: &'static str) -> Result<Vec<Entry>, FileError> {
    match servers {
        Value::Object(servers) if servers.len() > MAX_ENTRIES => Err(FileError::TooManyServers),
        Value::Object(servers) => {
            // JSON has no comments, so people write them as members.
            let is_comment = |name: &str, value: &Value| value.is_string() && name.starts_with(['_', '/', '#', '$']);
            let servers = servers.iter().filter(|(name, fields)| !is_comment(name, fields));
            Ok(servers.map(|(name, fields)| Entry::new(name, fields.clone())).collect())
        }
        Value::Null => Ok(Vec::new()),
        _ => Err(FileError::InvalidSection(key)),
    }
}

/// The servers of a list in which each has a `name`. One without a name, or with an earlier one's, gets its number.
pub fn entries_in_list(servers: &[Value]) -> Result<Vec<Entry>, FileError> {
    if servers.len() > MAX_ENTRIES {
        return Err(FileError::TooManyServers);
    }
    let mut taken = HashSet::new();
    let mut entries = Vec::new();
    for (index, fields) in servers.iter().enumerate() {
        let mut name = fields["name"].as_str().or(fields["uses"].as_str()).unwrap_or("server").to_owned();
        while !taken.insert(name.clone()) {
            name = format!("{name}-{}", index + 1);
        }
        entries.push(Entry::new(&name, fields.clone()));
    }
    Ok(entries)
}

pub fn looks_like_a_server(value: &Value) -> bool {
    // Claude Code's `statusLine` has a command too, and a manifest's `author` and `repository` have a URL.
    let is_something_else = value["type"] == "command" || value["type"] == "git" || value["email"].is_string();
    ["command", "url", "httpUrl"].iter().any(|field| value[field].is_string()) && !is_something_else
}

/// Whether any server under `mcpServers` has one of these fields.
pub fn any_entry_has(document: &Value, fields: &[&str]) -> bool {
    members_of(&document["mcpServers"]).any(|(_, entry)| fields.iter().any(|field| entry.get(field).is_some()))
}

/// Whether any of these texts occurs in `value`.
pub fn mentions(value: &Value, texts: &[&str]) -> bool {
    let json = value.to_string();
    texts.iter().any(|text| json.contains(text))
}
