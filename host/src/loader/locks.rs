//! Reads the lock files that pin the rows of one load.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cordis_config::{ConfigError, Location, Sources, read_text};
use cordis_pins::{FILE_NAME, Lock};

use super::row::Row;

/// Gives each row its pins, from the lock file beside `config`. If that file cannot be read, it is not known
/// which of the rows are pinned, so all of them fail.
pub(super) fn apply<'a>(config: &Path, rows: impl Iterator<Item = &'a mut Row>, sources: &mut Sources) {
    let path: Arc<Path> = beside(&sources.absolute(config)).into();
    sources.note(&path);
    let lock = read_lock(&path);
    for row in rows {
        row.lock_file = Some(Arc::clone(&path));
        match &lock {
            Ok(lock) => row.pins = lock.servers.get(row.public_name()).cloned().map(Arc::new),
            Err(fault) if matches!(row.recipe, Some(Ok(_))) => row.recipe = Some(Err(fault.clone().in_row(row.id()))),
            Err(_) => {}
        }
    }
}

/// Links are followed, so that a config has the same pins by whichever path it is named.
fn beside(config: &Path) -> PathBuf {
    config.canonicalize().as_deref().unwrap_or(config).with_file_name(FILE_NAME)
}

/// Reads a `cordis.lock`. One that does not exist has no pins.
pub fn read_lock(path: &Path) -> Result<Lock, ConfigError> {
    let fault = |why: &dyn std::fmt::Display| {
        ConfigError::new(&Location::of_file(path), format!("the pins cannot be read: {why}"))
    };
    // A link to a file that is gone is a fault, and not the absence of pins.
    let text = match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(Lock::default()),
        _ if path.exists() && !path.is_file() => return Err(fault(&"it is not a regular file")),
        _ => read_text(path).map_err(|error| fault(&error).temporary_if(cordis_os::is_resource_shortage(&error)))?,
    };
    Lock::parse(&text).map_err(|error| fault(&error))
}
