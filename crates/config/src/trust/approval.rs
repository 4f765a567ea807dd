//! What the user has approved of one project, and whether its files still match that.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use cordis_os::is_resource_shortage;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::snapshot::{Snapshot, read_content};

pub(super) const VERSION: u32 = 1;

/// Whether a project is trusted.
#[derive(Debug)]
pub enum Standing {
    /// It is, with exactly these bytes.
    Trusted(Snapshot),
    /// It never was, or the trust has been revoked.
    Unknown,
    /// This file is not as it was approved.
    Changed(PathBuf),
    /// This file has become zero bytes long, as it does while it is being written. All others are as approved.
    Emptied(PathBuf),
    /// The approval cannot be used, for this reason.
    Unusable(String),
}

/// A change that one of our own commands is about to make to a config.
pub struct Edit<'a> {
    /// The config, as an absolute path.
    pub file: &'a Path,
    /// The bytes that the change was derived from; `None` if the file is new.
    pub before: Option<&'a [u8]>,
    /// The bytes that will be written.
    pub after: &'a [u8],
    /// The files that the command has made for the config to include, with their bytes.
    pub new_files: Vec<(&'a Path, &'a [u8])>,
}

/// The stored form.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Approval {
    pub(super) version: u32,
    pub(super) project: PathBuf,
    /// What each file may hold, with `None` for being missing. A file has two entries only during an [`Edit`].
    files: BTreeMap<PathBuf, Vec<Option<Fingerprint>>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Fingerprint {
    size: u64,
    sha256: String,
}

impl Fingerprint {
    fn of(bytes: &[u8]) -> Self {
        Self { size: bytes.len() as u64, sha256: hex::encode(Sha256::digest(bytes)) }
    }
}

impl Approval {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let files = snapshot.files.iter();
        let files = files.map(|(file, content)| (file.clone(), vec![content.as_deref().map(Fingerprint::of)]));
        Self { version: VERSION, project: snapshot.project.clone(), files: files.collect() }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    /// Reads each file once and compares it. Fails only if the host is short of resources, which says nothing of them.
    pub(super) fn check(&self) -> io::Result<Standing> {
        let mut contents = BTreeMap::new();
        let mut emptied = None;
        for (file, approved) in &self.files {
            let largest = approved.iter().flatten().map(|fingerprint| fingerprint.size).max();
            match read_content(file, largest.unwrap_or(0)) {
                Ok(content) if approved.contains(&content.as_deref().map(Fingerprint::of)) => {
                    contents.insert(file.clone(), content);
                }
                Ok(Some(bytes)) if bytes.is_empty() && largest.is_some() => emptied = Some(file.clone()),
                Err(error) if is_resource_shortage(&error) => return Err(error),
                _ => return Ok(Standing::Changed(file.clone())),
            }
        }
        Ok(match emptied {
            Some(file) => Standing::Emptied(file),
            None => Standing::Trusted(Snapshot::approved(&self.project, contents)),
        })
    }

    /// The names under which this approval lists `file`.
    fn names_of(&self, file: &Path) -> Vec<PathBuf> {
        let file = resolve_links(file);
        self.files().filter(|listed| resolve_links(listed) == file).cloned().collect()
    }

    /// The approvals for the time of an edit and for afterwards. `None` unless the edit starts from trusted content.
    pub(super) fn across(&self, edit: &Edit) -> io::Result<Option<(Self, Self)>> {
        let names = self.names_of(edit.file);
        let before = edit.before.map(Fingerprint::of);
        let starts_from_approved = !names.is_empty() && names.iter().all(|name| self.files[name].contains(&before));
        if !starts_from_approved || !matches!(self.check()?, Standing::Trusted(_)) {
            return Ok(None);
        }
        let mut afterwards = self.clone();
        for (file, bytes) in &edit.new_files {
            afterwards.files.insert(file.components().collect(), vec![Some(Fingerprint::of(bytes))]);
        }
        let mut meanwhile = afterwards.clone();
        let after = Some(Fingerprint::of(edit.after));
        for name in names {
            meanwhile.files.insert(name.clone(), vec![before.clone(), after.clone()]);
            afterwards.files.insert(name, vec![after.clone()]);
        }
        Ok(Some((meanwhile, afterwards)))
    }
}

/// For a file that is yet to be made, only the links on the way to its folder.
fn resolve_links(file: &Path) -> PathBuf {
    let by_folder = || Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
    file.canonicalize().ok().or_else(by_folder).unwrap_or_else(|| file.into())
}
