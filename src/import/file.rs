//! Replaces a config file so that it is whole at every instant, and so that no writer undoes another's work.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile};

const MAX_LINKS: usize = 40;

/// A file that no other `cordis-mcp` writes while this lives. It need not exist.
pub struct LockedFile {
    /// Behind all links.
    path: PathBuf,
    /// Holds the lock: one on the file itself would be lost when the file is replaced.
    folder: File,
    before: Option<(Vec<u8>, Metadata)>,
    pub text: String,
}

impl LockedFile {
    pub fn open(named: &Path) -> io::Result<Self> {
        let path = behind_links(std::path::absolute(named)?);
        let folder = File::open(private_folder(folder_of(&path))?)?;
        folder.lock()?;
        let (before, text) = match fs::metadata(&path) {
            Ok(file) if !file.is_file() => return Err(io::Error::other("it is not a regular file")),
            Ok(file) if file.permissions().readonly() => return Err(io::Error::other("it is read-only")),
            Ok(file) => {
                let text = cordis_mcp::config::read_text(&path)?;
                (Some((fs::read(&path)?, file)), text)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => (None, String::new()),
            Err(error) => return Err(error),
        };
        Ok(Self { path, folder, before, text })
    }

    /// Whether only its owner can read it. A new file is made so.
    pub fn is_private(&self) -> bool {
        self.before.as_ref().is_none_or(|(_, file)| file.mode() & 0o077 == 0)
    }

    /// Keeps the file's mode, owner and encoding.
    pub fn replace(self, text: &str) -> io::Result<()> {
        // The lock makes a fixed name safe, so what a killed writer has left does not pile up.
        let name = format!(".{}.new", self.path.file_name().unwrap_or_default().display());
        let _ = fs::remove_file(self.path.with_file_name(&name));
        let mut draft = Builder::new().prefix(&name).rand_bytes(0).tempfile_in(folder_of(&self.path))?;
        let old_bytes = self.before.as_ref().map(|(bytes, _)| bytes);
        draft.as_file_mut().write_all(&encode_like(old_bytes.map_or(&[], |bytes| bytes), text))?;
        if let Some((_, file)) = &self.before {
            // Only root can give a file away, but anyone can keep a group that they are in.
            let _ =
                fchown(&draft, Some(file.uid()), Some(file.gid())).or_else(|_| fchown(&draft, None, Some(file.gid())));
            draft.as_file().set_permissions(file.permissions())?;
        }
        draft.as_file().sync_all()?;
        if fs::read(&self.path).ok().as_ref() != old_bytes {
            return Err(io::Error::other("another program has changed it meanwhile; try again"));
        }
        draft.persist(&self.path)?;
        // The file is in place, so a file system that cannot sync a folder is no reason to report a failure.
        let _ = self.folder.sync_all();
        Ok(())
    }
}

/// A new file that only the user can read. It is removed when dropped, unless it is kept.
pub fn private_file(folder: &Path, stem: &str, text: &str) -> io::Result<NamedTempFile> {
    let mut file = Builder::new().prefix(&format!("{stem}-")).suffix(".yml").tempfile_in(private_folder(folder)?)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn private_folder(folder: &Path) -> io::Result<&Path> {
    cordis_os::folders::create_private(folder).map(|()| folder)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Unlike `canonicalize`, this follows a link to a file that is yet to be made. A loop is left for `open` to report.
fn behind_links(path: PathBuf) -> PathBuf {
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(path), follow).take(MAX_LINKS).last().expect("it starts with the path")
}

fn encode_like(old: &[u8], text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match old {
        [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [0xef, 0xbb, 0xbf, ..] => marked.into(),
        _ => text.into(),
    }
}
