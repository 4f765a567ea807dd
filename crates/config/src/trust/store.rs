//! Keeps the approvals in a private folder. Each project has a file of its own, so a host watches only its own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cordis_os::files::{is_absent, replace_private};
use cordis_os::folders::{is_private, lock_private};
use cordis_os::{Environment, is_resource_shortage};
use sha2::{Digest, Sha256};

use super::approval::{Approval, Edit, Standing, VERSION};
use super::snapshot::Snapshot;

/// Why the store could not be changed.
#[derive(Debug, thiserror::Error)]
#[error("cannot update the trusted projects in {}: {cause}", folder.display())]
pub struct TrustError {
    folder: PathBuf,
    cause: io::Error,
}

/// The projects that the user trusts. A project is named by its root, as an absolute path without links.
///
/// Writers take turns by a lock, and replace a file in one step. Readers need no lock.
#[derive(Debug, Clone)]
pub struct TrustStore {
    folder: PathBuf,
}

impl TrustStore {
    /// The store of the user whose environment this is; `None` without a home folder.
    pub fn of(environment: &Environment) -> Option<Self> {
        // A relative `HOME` would put the store inside the very project that is to be judged.
        let state = environment.state_folder().filter(|folder| folder.is_absolute())?;
        Some(Self { folder: state.join("trust") })
    }

    /// Whether the project is trusted as it is now. `note` is given each file that the answer depends on, before that
    /// is read. Fails only if the process is short of descriptors or memory.
    pub fn check(&self, project: &Path, mut note: impl FnMut(&Path)) -> io::Result<Standing> {
        let file = self.file_of(project);
        note(&file);
        match self.read(&file) {
            Ok(approval) if approval.project == project => {
                approval.files().for_each(|file| note(file));
                approval.check()
            }
            Ok(_) => Ok(Standing::Unknown),
            Err(error) if is_absent(&error) => Ok(Standing::Unknown),
            Err(error) if is_resource_shortage(&error) => Err(error),
            Err(error) => Ok(Standing::Unusable(format!("cannot use {}: {error}", file.display()))),
        }
    }

    /// Approves the content that was recorded, in place of all that was approved of its project before.
    pub fn trust(&self, snapshot: &Snapshot) -> Result<(), TrustError> {
        let _lock = self.lock()?;
        self.write(&Approval::of(snapshot))
    }

    /// Takes a project's approval back. Returns whether it had one.
    pub fn revoke(&self, project: &Path) -> Result<bool, TrustError> {
        let file = self.file_of(project);
        if file.symlink_metadata().is_err_and(|error| is_absent(&error)) {
            return Ok(false);
        }
        let folder = self.lock()?;
        match fs::remove_file(file) {
            Ok(()) => {
                // The file is gone, so a file system that cannot sync a folder is no reason to report a failure.
                let _ = folder.sync_all();
                Ok(true)
            }
            Err(error) if is_absent(&error) => Ok(false),
            Err(error) => Err(self.error(error)),
        }
    }

    /// Has `apply` make an edit, such that each project that the file belongs to stays trusted if it is so now.
    ///
    /// Both the old and the new content are approved while the file is replaced. So a running host never sees the
    /// project as untrusted, and a command that is killed halfway loses no trust.
    pub fn keep_across<E: From<TrustError>>(
        &self,
        edit: &Edit,
        apply: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        if !is_private(&self.folder) {
            return apply();
        }
        let _lock = self.lock()?;
        let mut kept = Vec::new();
        for before in self.approvals().map_err(|error| self.error(error))? {
            if let Some((meanwhile, afterwards)) = before.across(edit).map_err(|error| self.error(error))? {
                kept.push((before, meanwhile, afterwards));
            }
        }
        let prepared = kept.iter().try_for_each(|(_, meanwhile, _)| self.write(meanwhile));
        let outcome = prepared.map_err(E::from).and_then(|()| apply());
        for (before, _, afterwards) in &kept {
            if let Err(error) = self.write(if outcome.is_ok() { afterwards } else { before }) {
                tracing::warn!("{error}");
            }
        }
        outcome
    }

    fn file_of(&self, project: &Path) -> PathBuf {
        let digest = Sha256::digest(project.as_os_str().as_encoded_bytes());
        self.folder.join(format!("{}.json", hex::encode(digest)))
    }

    /// Those that can be used.
    fn approvals(&self) -> io::Result<Vec<Approval>> {
        let mut approvals = Vec::new();
        for entry in self.folder.read_dir()? {
            let file = entry?.path();
            match self.read(&file) {
                Ok(approval) if self.file_of(&approval.project) == file => approvals.push(approval),
                Err(error) if is_resource_shortage(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(approvals)
    }

    fn read(&self, file: &Path) -> io::Result<Approval> {
        let bytes = fs::read(file)?;
        if !is_private(&self.folder) {
            return Err(io::Error::other("it is in a folder that others can enter"));
        }
        match serde_json::from_slice::<Approval>(&bytes) {
            Ok(approval) if approval.version == VERSION => Ok(approval),
            _ => Err(io::Error::other("it is damaged, or of another version of cordis-mcp")),
        }
    }

    /// Waits for other writers.
    fn lock(&self) -> Result<File, TrustError> {
        let lock = lock_private(&self.folder).map_err(|error| self.error(error))?;
        lock.ok_or_else(|| self.error(io::Error::other("it is not a folder that only you can enter")))
    }

    /// The caller holds the lock.
    fn write(&self, approval: &Approval) -> Result<(), TrustError> {
        let replace = || replace_private(&self.file_of(&approval.project), &serde_json::to_vec_pretty(approval)?);
        replace().map_err(|error| self.error(error))
    }

    fn error(&self, cause: io::Error) -> TrustError {
        TrustError { folder: self.folder.clone(), cause }
    }
}
