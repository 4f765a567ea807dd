use std::fmt;
use std::path::Path;
use std::sync::Arc;

use cordis_secrets::text::safe_line;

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
    pub fn resolve(&self, path: &str) -> std::path::PathBuf {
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

/// What is wrong with a config, and where. It never quotes the line, which may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ConfigError {
    /// Where the fault lies.
    pub at: Location,
    /// The row that fails by it. Without one, the whole config does.
    pub row: Option<String>,
    /// The field and the cause.
    pub message: String,
}

impl ConfigError {
    pub fn new(at: &Location, message: impl fmt::Display) -> Self {
        Self { at: at.clone(), row: None, message: safe_line(&message.to_string()) }
    }

    pub fn in_row(self, id: &str) -> Self {
        Self { row: Some(id.to_owned()), ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = self.row.as_ref().map(|row| format!("row {row}: ")).unwrap_or_default();
        write!(formatter, "{}{}", cordis_secrets::text::printable(&format!("{}: {row}", self.at)), self.message)
    }
}
