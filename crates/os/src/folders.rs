//! Folders that only the user can enter, and the folder of a project.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use crate::environment::Environment;
use crate::files;

/// Makes a folder, and those above it that are missing, for the user alone. One that exists stays as it is.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Whether this is a folder, and no link to one, that the user owns and nobody else can enter. In a shared place such
/// as `/tmp`, somebody else could have made it first.
pub fn is_private(folder: &Path) -> bool {
    let Ok(found) = folder.symlink_metadata() else { return false };
    found.is_dir() && found.uid() == geteuid().as_raw() && files::is_private(&found)
}

/// Makes a private folder if it is missing, and waits for other writers of its files. The lock is on the folder, because
/// the files are replaced. `None` if the folder is not [private](is_private).
pub fn lock_private(folder: &Path) -> io::Result<Option<File>> {
    create_private(folder)?;
    if !is_private(folder) {
        return Ok(None);
    }
    let lock = File::open(folder)?;
    lock.lock()?;
    Ok(Some(lock))
}

/// The user's folder in `/tmp`. It depends on no variable, so all of the user's processes agree on it. Check it with
/// [`is_private`] before use.
pub fn in_tmp() -> PathBuf {
    format!("/tmp/cordis-mcp-{}", geteuid()).into()
}

/// Where the user's sockets may lie, in order of preference. Agents often start a command without `XDG_RUNTIME_DIR`.
pub fn for_sockets(environment: &Environment) -> Vec<PathBuf> {
    environment.runtime_folder().into_iter().chain([in_tmp()]).collect()
}

/// The root of the Git work tree that holds `folder`, or else `folder` itself.
pub fn project_of(folder: &Path) -> &Path {
    folder.ancestors().find(|candidate| is_git_root(candidate)).unwrap_or(folder)
}

/// Whether this folder is the root of a Git work tree.
pub fn is_git_root(folder: &Path) -> bool {
    // In a linked work tree and in a submodule, `.git` is a file.
    folder.join(".git").is_file() || folder.join(".git/HEAD").exists()
}
