use std::fmt;
use std::path::Path;

use cordis_secrets::text::{printable, safe_line};

use crate::location::Location;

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
    is_temporary: bool,
}

impl ConfigError {
    /// A fault of the whole config. Known secrets in `message` are masked.
    pub fn new(at: &Location, message: impl fmt::Display) -> Self {
        Self { at: at.clone(), row: None, message: safe_line(&message.to_string()), is_temporary: false }
    }

    /// The fault of a file that held rows at an earlier load, and is now zero bytes long.
    pub fn emptied(file: &Path) -> Self {
        let message = "the file has become empty, as if it were still being written; for no rows, write []";
        Self::new(&Location::of_file(file), message)
    }

    /// The same fault, as one of only this row.
    #[must_use]
    pub fn in_row(self, id: &str) -> Self {
        Self { row: Some(id.to_owned()), ..self }
    }

    /// The same fault, with this answer to [`is_temporary`](Self::is_temporary).
    #[must_use]
    pub fn temporary_if(self, is_temporary: bool) -> Self {
        Self { is_temporary, ..self }
    }

    /// Whether the fault may pass without an edit, as a lack of descriptors does. A host that watches tries again.
    pub fn is_temporary(&self) -> bool {
        self.is_temporary
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: ", printable(&self.at.to_string()))?;
        if let Some(row) = &self.row {
            write!(formatter, "row {}: ", printable(row))?;
        }
        formatter.write_str(&self.message)
    }
}
