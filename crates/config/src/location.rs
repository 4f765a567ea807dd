use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A place in a config file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// The file, as it was named.
    pub file: Arc<Path>,
    /// Counted from 1; 0 stands for the file as a whole.
    pub line: usize,
    /// Counted from 1.
    pub column: usize,
}

impl Location {
    /// A file as a whole.
    pub fn of_file(file: &Path) -> Self {
        Self { file: file.into(), line: 0, column: 0 }
    }

    /// A path that was written here, which counts from the file's folder.
    pub(crate) fn resolve(&self, path: &str) -> PathBuf {
        let joined = self.file.parent().unwrap_or(Path::new("")).join(path);
        joined.components().collect()
    }
}

impl Default for Location {
    fn default() -> Self {
        Self::of_file(Path::new(""))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(formatter, "{}", self.file.display()),
            line => write!(formatter, "{}:{line}:{}", self.file.display(), self.column),
        }
    }
}
