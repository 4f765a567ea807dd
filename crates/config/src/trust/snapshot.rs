//! The files of a project, held in memory so that what runs is what was checked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The file at a project's root that has its rows.
pub const PROJECT_FILE: &str = "cordis.yml";

/// As large as a plugin library may be.
const MAX_BYTES: u64 = 1 << 30;

/// What a file holds; `None` if it is missing.
pub(super) type Content = Option<Arc<[u8]>>;

/// A project's config, its includes and the plugin libraries that they name, each as it was when it was read.
#[derive(Debug)]
pub struct Snapshot {
    pub(super) project: PathBuf,
    /// By the absolute path that names them. Links are not resolved, because relative paths count from that name.
    pub(super) files: BTreeMap<PathBuf, Content>,
    is_recording: bool,
    unapproved: Option<PathBuf>,
}

impl Snapshot {
    /// An empty snapshot that takes in each file that the project's rows name, in order to have them trusted.
    pub fn recording(project: &Path) -> Self {
        Self { project: project.into(), files: BTreeMap::new(), is_recording: true, unapproved: None }
    }

    pub(super) fn approved(project: &Path, files: BTreeMap<PathBuf, Content>) -> Self {
        Self { project: project.into(), files, is_recording: false, unapproved: None }
    }

    /// The files that exist.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter(|(_, content)| content.is_some()).map(|(path, _)| path.as_path())
    }

    /// A file that the rows have asked for although it was never approved, as an expression can make them do. The
    /// project then counts as untrusted.
    pub fn unapproved(&self) -> Option<&Path> {
        self.unapproved.as_deref()
    }

    pub(crate) fn config(&self) -> PathBuf {
        self.project.join(PROJECT_FILE)
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.is_recording
    }

    pub(crate) fn has(&self, file: &Path) -> bool {
        self.files.contains_key(file)
    }

    /// The bytes of a file. Unless this is recording, the file itself is never read.
    pub(crate) fn get(&mut self, file: &Path) -> io::Result<Arc<[u8]>> {
        if self.is_recording && !self.has(file) {
            self.files.insert(file.into(), read_content(file, MAX_BYTES)?);
        }
        let missing = || io::Error::new(io::ErrorKind::NotFound, "there is no such file");
        match self.files.get(file) {
            Some(content) => content.clone().ok_or_else(missing),
            None if !file.try_exists()? => Err(missing()),
            None => {
                self.unapproved.get_or_insert_with(|| file.into());
                Err(io::Error::other("it was not among the project's files when they were trusted"))
            }
        }
    }
}

/// Reads a regular file of at most `limit` bytes. A pipe or a device is not opened, as that could block for good.
pub(super) fn read_content(file: &Path, limit: u64) -> io::Result<Content> {
    match file.metadata() {
        Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
        Ok(found) if found.len() > limit => return Err(io::ErrorKind::FileTooLarge.into()),
        Ok(_) => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error),
    }
    let mut bytes = Vec::new();
    File::open(file)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok(Some(bytes.into()))
}
