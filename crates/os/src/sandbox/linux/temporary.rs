//! A sandbox's private temporary folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use crate::environment::Environment;

/// Where the folders lie unless `TMPDIR` names another place.
const DEFAULT_PARENT: &str = "/tmp";
/// The same as in `watchdog.sh`. A program may have left folders that it is not allowed to enter or to empty.
const REMOVE_TREE: &str = r#"chmod -R u+rwx "$1"; rm -rf "$1""#;

/// A new folder for the user alone. Dropping it removes it with all that it holds.
pub struct TemporaryFolder(PathBuf);

impl TemporaryFolder {
    pub fn create(host: &Environment) -> io::Result<Self> {
        // The watchdog is told the path as a line of text.
        let named = host.text("TMPDIR").filter(|path| path.starts_with('/') && !path.contains('\n'));
        let parent = named.map(Path::new).filter(|path| path.is_dir()).unwrap_or(DEFAULT_PARENT.as_ref());
        Ok(Self(nix::unistd::mkdtemp(&parent.join("cordis-mcp-tmp-XXXXXX"))?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        if fs::remove_dir(&self.0).is_ok() {
            return;
        }
        // `fs::remove_dir_all` is recursive, so a program could overflow our stack with deeply nested folders.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", REMOVE_TREE, "sh"]).arg(&self.0).env_clear();
        let _ = shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }
}
