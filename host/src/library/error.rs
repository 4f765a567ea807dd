//! Why a file cannot be used as a plugin.

use std::io;

use cordis_os::{describes_shortage, is_resource_shortage};

/// Each message continues a sentence that starts with the library's name.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("cannot be loaded for now, as the host is short of resources: {0}")]
    Shortage(String),
    #[error("cannot be read: {0}")]
    Read(String),
    #[error("is not a plugin library, or not a whole one: {0}")]
    NotAPlugin(String),
    #[error("cannot be loaded: {0}")]
    Open(String),
    #[error("has an entry point that this host cannot use: {0}")]
    EntryPoint(String),
    #[error("was built for plugin ABI {found}, and this host has {own}; rebuild it against this host's host-abi")]
    Version { found: String, own: &'static str },
    #[error("was built against a different host-abi than this host's {0}: their types do not match; rebuild it")]
    Layout(&'static str),
}

impl LoadError {
    pub(crate) fn of_reading(error: io::Error) -> Self {
        if is_resource_shortage(&error) { Self::Shortage(error.to_string()) } else { Self::Read(error.to_string()) }
    }

    pub(super) fn of_copying(error: io::Error) -> Self {
        if is_resource_shortage(&error) { Self::Shortage(error.to_string()) } else { Self::Open(error.to_string()) }
    }

    /// For a failure that has a message and no `errno`, as those of the system's loader do.
    pub(super) fn of_message(message: String) -> Self {
        if describes_shortage(&message) { Self::Shortage(message) } else { Self::Open(message) }
    }

    /// Whether the host lacked descriptors, memory or disk space, so that the load should be tried again later.
    pub(crate) fn is_shortage(&self) -> bool {
        matches!(self, Self::Shortage(_))
    }

    /// Whether the same bytes would fail in the same way at any time.
    pub(super) fn is_due_to_content(&self) -> bool {
        matches!(self, Self::NotAPlugin(_)) || self.leaves_library_loaded()
    }

    /// Whether the library was opened before the fault was found. It is never unloaded.
    pub(super) fn leaves_library_loaded(&self) -> bool {
        matches!(self, Self::EntryPoint(_) | Self::Version { .. } | Self::Layout(_))
    }
}
