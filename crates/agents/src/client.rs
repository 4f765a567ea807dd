//! What differs from one client to the next. Each file in `clients/` answers these questions for one client.

use std::path::{Path, PathBuf};

use cordis_os::Environment;
use serde_json::Value;

use crate::error::{FileError, MAX_ENTRIES};
use crate::origin::Origin;
use crate::references::{Reference, Scope};
use crate::server::Transport;
use crate::syntax::{SECTIONS, Syntax};
use crate::template::Piece;

/// A program whose config can be imported. The defaults describe a JSON file with `mcpServers` and no variables.
pub trait Client: Sync {
    /// The name for a command line, such as `claude-code`.
    fn id(&self) -> &'static str;

    /// The name for messages, such as `Claude Code`.
    fn name(&self) -> &'static str;

    /// The language of its files.
    fn syntax(&self) -> Syntax {
        Syntax::Json
    }

    /// Where a project keeps this client's servers, relative to its folder.
    fn project_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// Where the user's own servers may be.
    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf>;

    /// The best sign that a file in this client's syntax is this client's. `file` is in lower case.
    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence>;

    /// The project that a file belongs to; `None` for a user's file.
    fn project_of(&self, origin: &Origin, _document: &Value) -> Option<PathBuf> {
        project_by_path(origin, self.project_files())
    }

    /// Finds the servers of a file. A client whose entries have a shape of their own translates them here into the
    /// fields that `entry.rs` reads.
    fn entries(&self, document: &Value, _origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        entries_under(document, "mcpServers", notes)
    }

    /// If the file has sections for projects beside the user's own servers: the same file without those sections.
    fn without_projects(&self, _document: &Value) -> Option<Value> {
        None
    }

    /// Whether it tells servers its roots.
    fn sends_roots(&self) -> bool {
        false
    }

    /// What a `$` reference in an entry means; `None` if this client leaves it as text.
    fn resolve(&self, _reference: Reference, _scope: &Scope, _notes: &mut Vec<String>) -> Option<Piece> {
        None
    }

    /// Whether a leading `~/` stands for the home folder in any text.
    fn expands_tilde(&self) -> bool {
        false
    }

    /// The transport of a remote entry, given the one that the entry declares.
    fn remote_transport(&self, declared: Declared, url: &str) -> Transport {
        declared.usual_transport(url)
    }
}

/// A sign of whose file this is, from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// None: the client takes the files of its syntax that no other recognizes.
    Fallback,
    /// Fields or a file name that are typical of the client.
    Typical,
    /// References to variables in the client's own notation.
    References,
    /// The name that the client gives its file.
    FileName,
    /// The servers are where only this client looks for them.
    Layout,
}

/// What a remote entry's `type` says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    Nothing,
    Http,
    Sse,
}

impl Declared {
    pub fn usual_transport(self, url: &str) -> Transport {
        match self {
            Self::Nothing => Transport::for_url(url).unwrap_or(Transport::StreamableHttp),
            Self::Http => Transport::StreamableHttp,
            Self::Sse => Transport::Sse,
        }
    }
}

/// One server in a client's file.
pub struct Entry {
    pub name: String,
    pub fields: Value,
    /// Set if the server belongs to another project than its file does.
    pub project: Option<PathBuf>,
    /// Whether the client has turned it off somewhere outside the entry.
    pub is_turned_off: bool,
}

/// The folders in which clients keep a user's files.
pub struct UserPlaces<'a> {
    pub environment: &'a Environment,
    pub home: &'a Path,
}

impl UserPlaces<'_> {
    /// The folder that `variable` names, or else `default` in the home folder.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        match self.environment.var(variable) {
            Some(named) if !named.is_empty() => named.into(),
            _ => self.home.join(default),
        }
    }

    /// Where a desktop application keeps this file, on Linux and on macOS.
    pub fn application_files(&self, relative: &str) -> Vec<PathBuf> {
        let folders = [self.folder("XDG_CONFIG_HOME", ".config"), self.home.join("Library/Application Support")];
        folders.map(|folder| folder.join(relative)).into()
    }
}

/// The project in which the file is one of `project_files`. In the home folder the same paths are the user's files.
pub fn project_by_path(origin: &Origin, project_files: &[&str]) -> Option<PathBuf> {
    origin.folder_above(project_files).filter(|folder| folder != origin.home)
}

/// The servers in `section[key]`. Notes what looks like a server but is beside `key`, where the client ignores it.
pub fn entries_under(section: &Value, key: &'static str, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
    for (name, value) in section.as_object().into_iter().flatten().filter(|(name, _)| *name != key) {
        let is_other_section = SECTIONS.contains(&name.as_str()) && value.as_object().is_some_and(|it| !it.is_empty());
        if is_other_section || looks_like_a_server(value) {
            notes.push(format!("not imported, as it stands outside `{key}`: {name}"));
        }
    }
    match &section[key] {
        Value::Object(servers) if servers.len() > MAX_ENTRIES => Err(FileError::TooManyServers),
        Value::Object(servers) => Ok(servers.iter().map(|(name, fields)| Entry::new(name, fields.clone())).collect()),
        Value::Null if section.is_object() || section.is_null() => Ok(Vec::new()),
        Value::Null => Err(FileError::NotAnObject(key)),
        _ => Err(FileError::InvalidSection(key)),
    }
}

impl Entry {
    pub fn new(name: &str, fields: Value) -> Self {
        Self { name: name.into(), fields, project: None, is_turned_off: false }
    }
}

fn looks_like_a_server(value: &Value) -> bool {
    // Claude Code's `statusLine` has a command too.
    ["command", "url", "httpUrl"].iter().any(|field| value[field].is_string()) && value["type"] != "command"
}

/// The texts in a list; none if `list` is something else.
pub fn texts_in(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
