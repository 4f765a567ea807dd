//! Decides which files and folders a sandbox gets.
//!
//! Landlock can only allow a folder with all that is in it. So where an allowed folder holds a protected path, a mount
//! covers that path. Without mounts, a readable folder is replaced by its other entries, and a writable one is refused:
//! nothing new could be made in it.

use std::io;
use std::path::{Path, PathBuf};

use super::installation;
use crate::environment::Environment;
use crate::folders;
use crate::sandbox::policy::{Policy, SandboxError};
use crate::shortage::is_resource_shortage;

/// What every program may read, where it exists.
const SYSTEM_PATHS: [&str; 18] = [
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/sbin",
    "/sys",
    "/usr",
    // Where package managers install for the whole system.
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/nix/store",
    "/snap",
    // The file that names the DNS servers is often a link into one of the folders after it, where it gets replaced.
    "/etc/resolv.conf",
    "/run/NetworkManager",
    "/run/resolvconf",
    "/run/systemd/resolve",
    "/var/cache/fontconfig",
];

/// Paths without symbolic links.
#[derive(Default)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Folders in which only the names can be read.
    pub list: Vec<PathBuf>,
    /// The protected paths inside `read` and `write`: folders to hide, and files to make read-only.
    pub to_cover: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
}

impl Grants {
    /// What the policy names. `can_mount` is only asked if that matters.
    pub fn of(policy: &Policy, can_mount: fn() -> bool) -> Result<Self, SandboxError> {
        let mut grants = Self::default();
        grants.hidden.extend(policy.protected.hidden.iter().map(|folder| real_path(folder)));
        grants.write = policy.write.iter().map(|path| grants.resolve(path)).collect::<Result<_, _>>()?;
        let read: Vec<_> = policy.read.iter().map(|path| grants.resolve(path)).collect::<Result<_, _>>()?;
        for (given, real) in policy.read.iter().zip(&read).chain(policy.write.iter().zip(&grants.write)) {
            if leaves_by_writable_link(given, real, &grants.write) {
                return Err(SandboxError::WritableLink(given.clone()));
            }
        }

        let mut exposed = Vec::new();
        for folder in &grants.hidden {
            let is_exposed = is_in_any(folder, &read) || is_in_any(folder, &grants.write);
            let is_in_another = grants.hidden.iter().any(|outer| folder != outer && folder.starts_with(outer));
            if is_exposed && !is_in_another && !exposed.contains(folder) && ensure_folder(folder)? {
                exposed.push(folder.clone());
            }
        }
        for file in policy.protected.read_only.iter().map(|file| real_path(file)) {
            if file.is_file() && is_in_any(&file, &grants.write) && !is_in_any(&file, &exposed) {
                exposed.push(file);
            }
        }

        if exposed.is_empty() || can_mount() {
            grants.read = read;
            grants.to_cover = exposed;
        } else if let Some(path) = exposed.iter().find(|path| is_in_any(path, &grants.write)) {
            return Err(SandboxError::NoNamespace(path.clone()));
        } else {
            grants.list.clone_from(&read);
            for path in read {
                add_all_but(path, &exposed, &mut grants.read)?;
            }
        }
        Ok(grants)
    }

    /// Adds the system's folders and the program's installation. Neither ever includes the home folder as a whole.
    pub fn add_implied(&mut self, executable: &Path, child: &Environment, host: &Environment) -> io::Result<()> {
        let home = host.home().map(|home| real_path(&home));
        let system = SYSTEM_PATHS.iter().filter_map(|path| Path::new(path).canonicalize().ok());
        let installed = installation::paths_of(executable, child, home.as_deref());
        let excluded: Vec<_> = self.hidden.iter().cloned().chain(home).collect();
        for path in system.chain(installed).filter(|path| !is_in_any(path, &self.hidden)) {
            add_all_but(path, &excluded, &mut self.read)?;
        }
        Ok(())
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, SandboxError> {
        let real = path.canonicalize().map_err(|source| SandboxError::Path { path: path.into(), source })?;
        if is_in_any(&real, &self.hidden) { Err(SandboxError::Hidden(path.into())) } else { Ok(real) }
    }
}

fn is_in_any(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Resolves the links in as much of the path as exists.
fn real_path(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (Err(_), Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    }
}

/// Whether `given` leads out of a writable folder by a link in that folder. The program could point such a link at
/// anything, and would get that at its next start.
fn leaves_by_writable_link(given: &Path, real: &Path, writable: &[PathBuf]) -> bool {
    // A final slash would make the system follow the last link before we have seen it.
    let given: PathBuf = given.components().collect();
    let mut places_of_links =
        given.ancestors().filter(|step| step.is_symlink()).filter_map(Path::parent).map(real_path);
    places_of_links.any(|place| writable.iter().any(|folder| place.starts_with(folder) && !real.starts_with(folder)))
}

/// Makes a hidden folder now, as one that is made later could not be covered. Returns whether it exists.
fn ensure_folder(folder: &Path) -> io::Result<bool> {
    match folders::create_private(folder) {
        Err(error) if is_resource_shortage(&error) => Err(error),
        outcome => Ok(outcome.is_ok()),
    }
}

/// Adds `path` to `allowed`. If it holds an excluded path, its other entries are added in its place.
fn add_all_but(path: PathBuf, excluded: &[PathBuf], allowed: &mut Vec<PathBuf>) -> io::Result<()> {
    if !excluded.iter().any(|inner| inner.starts_with(&path)) {
        allowed.push(path);
    } else if !excluded.contains(&path) {
        let entries = match path.read_dir() {
            Err(error) if is_resource_shortage(&error) => return Err(error),
            listing => listing.into_iter().flatten().flatten(),
        };
        // A link gives access to nothing: what it points at has to be allowed itself.
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            add_all_but(entry.path(), excluded, allowed)?;
        }
    }
    Ok(())
}
