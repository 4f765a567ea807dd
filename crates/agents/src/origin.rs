//! Where a client's file comes from.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::syntax::Syntax;

/// The places that a file's contents are relative to. All paths are absolute.
pub struct Origin<'a> {
    /// The file itself. Links are not resolved, because a link's own name and place say whose config it is.
    pub file: &'a Path,
    /// Overrides the project that the file is in.
    pub project: Option<&'a Path>,
    /// The folder that the import runs in.
    pub current_folder: &'a Path,
    /// The user's home folder.
    pub home: &'a Path,
    /// Reads a file that the config depends on. A conversion touches the file system only through this.
    pub read: fn(&Path) -> io::Result<String>,
}

impl Origin<'_> {
    /// The folder in which the file has one of these relative paths.
    pub(crate) fn folder_above(&self, relative_paths: &[&str]) -> Option<PathBuf> {
        let relative = relative_paths.iter().find(|relative| self.file.ends_with(relative))?;
        self.file.ancestors().nth(Path::new(relative).components().count()).map(Into::into)
    }

    /// A further JSON file of the client; null if it is missing or invalid.
    pub(crate) fn read_json(&self, path: &Path) -> Value {
        (self.read)(path).ok().and_then(|text| Syntax::Json.parse(&text).ok()).unwrap_or_default()
    }
}
