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
    /// Reads a file that the config depends on. A conversion touches files only through this and `is_file`.
    pub read: fn(&Path) -> io::Result<String>,
    /// Whether a path names a file.
    pub is_file: fn(&Path) -> bool,
}

impl Origin<'_> {
    /// The folder that holds the file. For a pipe, that is the project or the current folder.
    pub(crate) fn folder(&self) -> &Path {
        let holder = self.file.parent().filter(|folder| *folder != Path::new("/dev") && !folder.ends_with("fd"));
        holder.or(self.project).unwrap_or(self.current_folder)
    }

    /// The folder in which the file has one of these relative paths, or is in one that ends in `/`.
    pub(crate) fn folder_above(&self, relative_paths: &[&str]) -> Option<PathBuf> {
        relative_paths.iter().find_map(|relative| {
            let path = if relative.ends_with('/') { self.file.parent()? } else { self.file };
            let above = path.ancestors().nth(Path::new(relative).components().count())?;
            path.ends_with(relative).then(|| above.into())
        })
    }

    /// A file that the config names. Reading a pipe or a device in its place might never end.
    pub(crate) fn read_regular(&self, path: &Path) -> io::Result<String> {
        if (self.is_file)(path) { (self.read)(path) } else { Err(io::Error::other("there is no such file")) }
    }

    /// A further JSON file of the client; null if it is missing or invalid.
    pub(crate) fn read_json(&self, path: &Path) -> Value {
        self.read_regular(path).ok().and_then(|text| Syntax::Json.parse(&text).ok()).unwrap_or_default()
    }
}
