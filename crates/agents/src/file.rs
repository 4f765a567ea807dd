//! Replaces a config file so that it is whole at every instant, and so that no writer undoes another's work.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cordis_config::{decode_text, read_bytes};
use cordis_os::files::copy_access;
use cordis_os::folders::create_private;
use tempfile::{Builder, NamedTempFile};

use crate::error::WriteError;

const MAX_LINKS: usize = 40;

/// A file that no other `cordis-mcp` writes while this lives. It need not exist.
pub struct LockedFile {
    /// With all links followed.
    path: PathBuf,
    /// Holds the lock, because a lock on the file itself would be lost when the file is replaced.
    folder: File,
    /// `None` if the file does not exist.
    original: Option<Original>,
    /// Empty if the file does not exist.
    pub text: String,
}

struct Original {
    bytes: Vec<u8>,
    metadata: Metadata,
}

impl LockedFile {
    /// Waits for the lock. `path` must be absolute.
    pub fn open(path: &Path) -> Result<Self, WriteError> {
        let path = follow_links(path.into());
        create_private(folder_of(&path))?;
        let folder = File::open(folder_of(&path))?;
        folder.lock()?;
        match fs::metadata(&path) {
            Ok(metadata) if !metadata.is_file() => Err(WriteError::NotAFile),
            Ok(metadata) if metadata.permissions().readonly() => Err(WriteError::ReadOnly),
            Ok(metadata) => {
                let bytes = read_bytes(&path)?;
                let text = decode_text(&bytes)?;
                let original = Some(Original { bytes, metadata });
                Ok(Self { path, folder, original, text })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self { path, folder, original: None, text: String::new() })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The bytes that `text` was decoded from; `None` if the file does not exist.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.original.as_ref().map(|original| &original.bytes[..])
    }

    /// A new text in the file's encoding.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        encode_like(self.bytes().unwrap_or_default(), text)
    }

    /// Keeps the file's mode and owner.
    pub fn replace(&self, bytes: &[u8]) -> Result<(), WriteError> {
        // The lock makes a fixed name safe, so the drafts of killed writers do not pile up.
        let name = format!(".{}.new", self.path.file_name().unwrap_or_default().display());
        let _ = fs::remove_file(self.path.with_file_name(&name));
        let mut draft = Builder::new().prefix(&name).rand_bytes(0).tempfile_in(folder_of(&self.path))?;
        draft.as_file_mut().write_all(bytes)?;
        if let Some(original) = &self.original {
            copy_access(&original.metadata, draft.as_file())?;
        }
        draft.as_file().sync_all()?;
        if fs::read(&self.path).ok().as_deref() != self.bytes() {
            return Err(WriteError::ChangedMeanwhile);
        }
        draft.persist(&self.path).map_err(io::Error::from)?;
        // The file is in place, so a file system that cannot sync a folder is no reason to report a failure.
        let _ = self.folder.sync_all();
        Ok(())
    }
}

/// A new file that only the user can read. It is removed when dropped, unless it is kept.
pub fn private_file(folder: &Path, stem: &str, text: &str) -> io::Result<NamedTempFile> {
    create_private(folder)?;
    let mut file = Builder::new().prefix(&format!("{stem}-")).suffix(".yml").tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Unlike `canonicalize`, this follows a link to a file that is yet to be made. A loop is left for `open` to report.
fn follow_links(mut path: PathBuf) -> PathBuf {
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = folder_of(&path).join(target);
    }
    path
}

/// Encodes `text` with the byte order mark that `old` has, if it has one.
fn encode_like(old: &[u8], text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match old {
        [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [0xef, 0xbb, 0xbf, ..] => marked.into(),
        _ => text.into(),
    }
}
