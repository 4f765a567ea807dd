//! An agent's file, as it was read.

use std::io;
use std::path::{Path, PathBuf};

use cordis_config::read_text;
use serde_json::{Map, Value};

use super::agent::Agent;
use crate::error::{FileError, MAX_ENTRIES};
use crate::fields::members_of;

/// One of the user's files of an agent.
#[derive(Clone)]
pub struct AgentFile {
    /// Whose it is.
    pub agent: &'static Agent,
    /// An absolute path, with links unresolved.
    pub path: PathBuf,
    pub(super) text: String,
    pub(super) document: Value,
}

impl AgentFile {
    /// A file that does not exist has no entries.
    pub fn read(agent: &'static Agent, path: &Path) -> Result<Self, FileError> {
        let text = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            // Reading a pipe might never end.
            Ok(metadata) if !metadata.is_file() => return Err(io::Error::other("it is not a regular file").into()),
            _ => read_text(path)?,
        };
        Self::parse(agent, path, text)
    }

    pub(super) fn parse(agent: &'static Agent, path: &Path, text: String) -> Result<Self, FileError> {
        let document = agent.client().syntax().parse(&text)?;
        let mut value = &document;
        for key in agent.section_of(path) {
            if !(value.is_object() || value.is_null()) {
                return Err(FileError::NotAnObject(key));
            }
            value = &value[key];
            if !(value.is_object() || value.is_null()) {
                return Err(FileError::InvalidSection(key));
            }
        }
        if value.as_object().is_some_and(|entries| entries.len() > MAX_ENTRIES) {
            return Err(FileError::TooManyServers);
        }
        Ok(Self { agent, path: path.into(), text, document })
    }

    /// The same file with another text.
    pub(super) fn with_text(&self, text: String) -> Result<Self, FileError> {
        Self::parse(self.agent, &self.path, text)
    }

    /// Whether its mode forbids writing, as when another program generates it.
    pub fn is_read_only(&self) -> bool {
        self.path.metadata().is_ok_and(|metadata| metadata.permissions().readonly())
    }

    pub(super) fn section(&self) -> Vec<&'static str> {
        self.agent.section_of(&self.path)
    }

    fn entry_map(&self) -> Option<&Map<String, Value>> {
        self.section().into_iter().fold(&self.document, |value, key| &value[key]).as_object()
    }

    /// The entries, in the file's order.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.entry_map().into_iter().flatten()
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Value> {
        self.entry_map()?.get(name)
    }

    /// The document with other entries. It has the section even if the file does not.
    pub(super) fn document_with(&self, entries: Map<String, Value>) -> Value {
        let mut document = self.document.clone();
        *self.section().into_iter().fold(&mut document, |value, key| &mut value[key]) = entries.into();
        document
    }

    /// Whether this file says what `earlier` says, except that it has `entry` under this name. An empty section is as good
    /// as none.
    pub(super) fn is_edit_of(&self, earlier: &Self, name: &str, entry: Option<&Value>) -> bool {
        let path = [&self.section()[..], &[name]].concat();
        self.entry(name) == entry && are_equal_apart_from(&path, &self.document, &earlier.document)
    }
}

fn are_equal_apart_from(path: &[&str], one: &Value, other: &Value) -> bool {
    let [key, rest @ ..] = path else { return true };
    let members_beside = |value| members_of(value).filter(|(name, _)| name != key);
    members_beside(one).count() == members_beside(other).count()
        && members_beside(one).all(|(name, value)| other.get(name) == Some(value))
        && are_equal_apart_from(rest, &one[key], &other[key])
}
