//! A sandbox's private temporary folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use crate::environment::Environment;

/// Where the folders lie unless `TMPDIR` names another place.
const DEFAULT_PARENT: &str = "/tmp";
/// The same as in `watchdog.sh`. A program may have left folders that it is not allowed to enter or to empty.
const REMOVE_TREE: &str = r#"chmod -R u+rwx "$1"; rm -rf "$1""#;

/// A new folder for the user alone. Dropping it removes it with all that it holds.
pub struct TemporaryFolder {
    path: PathBuf,
    /// Where the tools that remove it are found.
    search_path: OsString,
}

impl TemporaryFolder {
    pub fn create(host: &Environment) -> io::Result<Self> {
        // The watchdog is told the path as a line of text.
        let named = host.text("TMPDIR").filter(|path| path.starts_with('/') && !path.contains('\n'));
        let parent = named.map(Path::new).filter(|path| path.is_dir()).unwrap_or(DEFAULT_PARENT.as_ref());
        let path = nix::unistd::mkdtemp(&parent.join("cordis-mcp-tmp-XXXXXX"))?;
        Ok(Self { path, search_path: host.path_for_scripts() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        if fs::remove_dir(&self.path).is_ok() {
            return;
        }
        // `fs::remove_dir_all` is recursive, so a program could overflow our stack with deeply nested folders.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", REMOVE_TREE, "sh"]).arg(&self.path).env_clear().env("PATH", &self.search_path);
        let _ = shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }
}
