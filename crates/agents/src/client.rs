//! What differs from one client to the next. Each file in `clients/` answers these questions for one client.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{FileError, ServerError};
use crate::fields::Fields;
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::references::Reference;
use crate::scope::Scope;
use crate::sections::{Entry, entries_under};
use crate::server::{Server, Transport};
use crate::syntax::Syntax;
use crate::template::Template;

/// About 28 hours. This is Claude Code's default, and stands in where a client has no limit, or publishes none.
pub const NO_CALL_LIMIT_MS: u64 = 100_000_000;

/// A program whose config can be imported. The defaults describe a JSON file with `mcpServers` and no variables.
pub trait Client: Sync {
    /// The name for a command line, such as `claude-code`.
    fn id(&self) -> &'static str;

    /// The name for messages, such as `Claude Code`.
    fn name(&self) -> &'static str;

    /// The usual language of its files.
    fn syntax(&self) -> Syntax {
        Syntax::Json
    }

    /// Whether some of its files are in this language.
    fn reads(&self, syntax: Syntax) -> bool {
        syntax == self.syntax()
    }

    /// Where a project keeps this client's servers, relative to its folder. A path that ends in `/` is a folder of
    /// such files.
    fn project_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// Where the user's own servers may be.
    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf>;

    /// Whether its files are those of plugins, whose servers belong to no project.
    fn is_plugin(&self) -> bool {
        false
    }

    /// The best sign that a file in this client's syntax is this client's. `file` is in lower case.
    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence>;

    /// The best sign among the files around it.
    fn recognize_by_neighbours(&self, _origin: &Origin) -> Option<Evidence> {
        None
    }

    /// The project of a file that is not among any client's [`project_files`](Self::project_files).
    fn project_of(&self, _origin: &Origin, _document: &Value) -> Option<PathBuf> {
        None
    }

    /// Finds the servers of a file.
    fn entries(&self, document: &Value, _origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        entries_under(document, "mcpServers", notes)
    }

    /// If the file has sections for projects beside the user's own servers: the same file without those sections.
    fn without_projects(&self, _document: &Value) -> Option<Value> {
        None
    }

    /// If the file has sections for projects: each project's folder, and the object that has its servers.
    fn servers_by_project<'a>(&self, _document: &'a Value) -> Vec<(&'a Path, &'a Value)> {
        Vec::new()
    }

    /// Turns the fields that only this client has into those that `entry/` reads. The members of `oauth` are fields
    /// such as `oauth.clientId` by then.
    fn translate(&self, _fields: &mut Fields, _scope: &Scope) -> Result<(), ServerError> {
        Ok(())
    }

    /// Adds what the client gives a server beyond its entry.
    fn complete(&self, _server: &mut Server, _scope: &Scope) -> Result<(), ServerError> {
        Ok(())
    }

    /// Whether it tells servers its roots.
    fn sends_roots(&self) -> bool {
        false
    }

    /// How long it waits for a server.
    fn timeouts(&self) -> Timeouts {
        Timeouts::MILLISECONDS
    }

    /// What a reference in an entry means; `None` if this client leaves it as text.
    fn resolve(&self, _reference: Reference, _scope: &Scope, _notes: &mut Vec<String>) -> Option<Template> {
        None
    }

    /// Whether a leading `~/` stands for the home folder in any text.
    fn expands_tilde(&self) -> bool {
        false
    }

    /// The transport of a remote entry, given the one that the entry declares.
    fn remote_transport(&self, declared: Declared) -> Transport {
        match declared {
            Declared::Nothing => Transport::HttpOrSse,
            Declared::Http => Transport::StreamableHttp,
            Declared::Sse => Transport::Sse,
        }
    }

    /// Where it has a login redirected to, given the entry's port. `None` if `callbackPort` says the same in a row.
    fn redirect_uri(&self, _port: Option<u16>) -> Option<String> {
        None
    }
}

/// A sign of whose file this is, from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// None: the client takes the files of its syntax that no other recognizes.
    Fallback,
    /// Only this client could read the file, but it may as well be an excerpt of another's.
    Readable,
    /// Fields or a file name that are typical of the client.
    Typical,
    /// References to variables in the client's own notation.
    References,
    /// The name that the client gives its file.
    FileName,
    /// The servers are where only this client looks for them.
    Layout,
    /// The file's path or text names the client itself.
    Explicit,
}

/// What a remote entry's `type` says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    Nothing,
    Http,
    Sse,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Milliseconds,
    Seconds,
}

/// How a client limits its wait for a server.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// The unit of an entry's `timeout`.
    pub unit: Unit,
    /// The limit on a call of an entry that names none; `None` if that is our own default.
    pub default_call_ms: Option<u64>,
    /// Whether the server's start has the same limit.
    pub covers_start: bool,
}

impl Timeouts {
    pub const MILLISECONDS: Self = Self { unit: Unit::Milliseconds, default_call_ms: None, covers_start: false };
    pub const SECONDS: Self = Self { unit: Unit::Seconds, ..Self::MILLISECONDS };

    pub const fn with_default(self, millis: u64) -> Self {
        Self { default_call_ms: Some(millis), ..self }
    }

    pub const fn covering_start(self) -> Self {
        Self { covers_start: true, ..self }
    }
}
