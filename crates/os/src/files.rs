//! Who may read a file, and whether it has changed.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{AccessFlags, access};

const OWNER_READS_AND_WRITES: u32 = 0o600;
const GROUP_AND_OTHERS: u32 = 0o077;

/// Options that open for writing, and with which a new file is for the user alone.
pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(OWNER_READS_AND_WRITES);
    options
}

/// Makes this thread's writes past the limit on file size (`ulimit -f`) fail, where they would end the process.
pub fn survive_file_size_limit() {
    let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
}

/// Gives a file new content in one step, for the user alone. After a kill or a power cut it has the old or the new.
///
/// Writers of the same file must take turns. That makes a fixed name for the draft safe, so the drafts of killed writers
/// do not pile up.
pub fn replace_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let replace = || {
        let mut file = private_options().create(true).truncate(true).open(&draft)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    replace().inspect_err(|_| _ = fs::remove_file(&draft))?;
    // The file is in place, so a file system that cannot sync a folder is no reason to report a failure.
    let _ = File::open(path.parent().unwrap_or(path)).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Whether this error says that there is no file at the path.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Closes an existing file or socket to all but its owner.
pub fn make_private(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(OWNER_READS_AND_WRITES))
}

/// Whether only the owner has access.
pub fn is_private(metadata: &Metadata) -> bool {
    metadata.mode() & GROUP_AND_OTHERS == 0
}

/// Gives `file` the mode of `original`, and as much of its ownership as this user may give.
pub fn copy_access(original: &Metadata, file: &File) -> io::Result<()> {
    // Only root can give a file away, but anyone can keep a group that they are in.
    if fchown(file, Some(original.uid()), Some(original.gid())).is_err() {
        let _ = fchown(file, None, Some(original.gid()));
    }
    file.set_permissions(original.permissions())
}

/// The first file called `name` in the folders of `search_path` that the user may run. A relative folder counts from
/// `base`, and gives a path that is relative to it.
pub fn find_executable(name: &str, search_path: &OsStr, base: &Path) -> Option<PathBuf> {
    std::env::split_paths(search_path).map(|folder| folder.join(name)).find(|file| is_executable(&base.join(file)))
}

/// Whether this is a file, or a link to one, that the user may run.
pub fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, AccessFlags::X_OK).is_ok()
}

/// Whether this is a folder that the user may make the working folder.
pub fn can_enter(folder: &Path) -> bool {
    folder.is_dir() && access(folder, AccessFlags::X_OK).is_ok()
}

/// Whether both describe the same file, whatever it holds by now.
pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    one.dev() == other.dev() && one.ino() == other.ino()
}

/// Whether both exist, and are the same path once their links are resolved.
pub fn is_same_path(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// A value that changes whenever a file is written or replaced, even if its modification time is set back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    length: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl Stamp {
    /// The stamp of the file that `metadata` describes.
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            length: metadata.len(),
            changed_seconds: metadata.ctime(),
            changed_nanoseconds: metadata.ctime_nsec(),
        }
    }
}
