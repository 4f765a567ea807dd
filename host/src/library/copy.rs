//! Opens a private copy of a library, under a path that has never been loaded. A loaded file that is overwritten crashes
//! the process, and a path that is used again yields the old code.

use std::io::Write;
use std::path::Path;

use super::error::LoadError;

/// Tries a copy in memory, and then one in the temporary folder.
pub(super) fn open<T>(bytes: &[u8], open: impl Fn(&Path) -> Result<T, LoadError>) -> Result<T, LoadError> {
    let first_error = match cordis_os::open_from_memory(bytes, |path| open(&path)) {
        Ok(Ok(library)) => return Ok(library),
        Ok(Err(error)) => error,
        Err(error) if cordis_os::is_resource_shortage(&error) => LoadError::of_copying(error),
        Err(_) => return open_from_temporary_file(bytes, &open),
    };
    open_from_temporary_file(bytes, &open).map_err(|error| if error.is_shortage() { error } else { first_error })
}

fn open_from_temporary_file<T>(bytes: &[u8], open: impl Fn(&Path) -> Result<T, LoadError>) -> Result<T, LoadError> {
    let file = tempfile::Builder::new().prefix("cordis-plugin-").rand_bytes(16).tempfile();
    // Tempfile adds the path to an error and hides its `errno`, but keeps its text.
    let mut file = file.map_err(|error| LoadError::of_message(error.to_string()))?;
    file.as_file_mut().write_all(bytes).map_err(LoadError::of_copying)?;
    // Closing it leaves the descriptor to the system's loader.
    open(&file.into_temp_path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_temporary_copy_is_private_fresh_and_removed() {
        let check = |path: &Path| {
            assert_eq!(std::fs::read(path).unwrap(), b"code");
            assert!(cordis_os::files::is_private(&path.metadata().unwrap()));
            Ok(path.to_owned())
        };
        let first = open_from_temporary_file(b"code", check).unwrap();
        assert!(!first.exists());
        assert_ne!(open_from_temporary_file(b"code", check).unwrap(), first);
    }
}
