//! Where background hosts listen.

use std::io;
use std::path::{Path, PathBuf};

use cordis_os::Environment;
use cordis_os::claim::{Claim, LOCK_EXTENSION};
use cordis_os::folders::{create_private, in_tmp, is_private};
use sha2::{Digest, Sha256};

const SOCKET_EXTENSION: &str = "sock";
/// With these, and a server's name of 32 characters, a path in `/tmp` still fits into the 104 bytes that macOS allows.
const HOME_DIGEST_BYTES: usize = 5;
const IDENTITY_DIGEST_BYTES: usize = 9;

/// A private folder with the sockets of background hosts. Each is called `HOME.SERVER.IDENTITY.sock`, where the first
/// and the last are digests. Every build keeps to that, so that `stop` finds the hosts of all.
pub struct SocketFolder {
    path: PathBuf,
    /// Sets apart the hosts of one home folder, as their configs and logins are.
    home_digest: String,
}

/// A background host that has been found.
pub struct ListedHost {
    /// The `serverName` of its row.
    pub server_name: String,
    /// Where it listens.
    pub socket: PathBuf,
}

impl SocketFolder {
    /// The one in `/tmp` comes first, because agents start us with different parts of the environment left out.
    fn candidates(environment: &Environment) -> impl Iterator<Item = Self> {
        let home = environment.home().unwrap_or_default();
        let home = home.canonicalize().unwrap_or(home);
        let home_digest = hex::encode(&Sha256::digest(home.as_os_str().as_encoded_bytes())[..HOME_DIGEST_BYTES]);
        let parents = [Some(in_tmp()), environment.runtime_folder()].into_iter().flatten();
        parents.map(move |parent| Self { path: parent.join("shared"), home_digest: home_digest.clone() })
    }

    /// The first folder that can be used. It is made if it is missing.
    pub fn open(environment: &Environment) -> io::Result<Self> {
        let mut first_error = None;
        for folder in Self::candidates(environment) {
            match folder.prepare() {
                Ok(()) => return Ok(folder),
                // Going on would make this client miss the hosts that the others use.
                Err(error) if cordis_os::is_resource_shortage(&error) => return Err(error),
                Err(error) => _ = first_error.get_or_insert(format!("{}: {error}", folder.path.display())),
            }
        }
        let cause = first_error.unwrap_or_default();
        Err(io::Error::other(format!("no private folder takes its socket ({cause}); set XDG_RUNTIME_DIR")))
    }

    /// The background hosts of this home folder, whatever their build. Removes the files of those that were killed.
    pub fn list(environment: &Environment) -> Vec<ListedHost> {
        Self::candidates(environment).filter(Self::is_private).flat_map(|folder| folder.hosts()).collect()
    }

    /// The socket of the server with this name, for all clients that give the same `identity`.
    pub fn socket(&self, server_name: &str, identity: &[&[u8]]) -> PathBuf {
        let mut digest = Sha256::new();
        for part in identity {
            digest.update(part.len().to_le_bytes());
            digest.update(part);
        }
        let identity = hex::encode(&digest.finalize()[..IDENTITY_DIGEST_BYTES]);
        self.path.join(format!("{}.{server_name}.{identity}.{SOCKET_EXTENSION}", self.home_digest))
    }

    fn prepare(&self) -> io::Result<()> {
        let parent = self.path.parent().unwrap_or(&self.path);
        create_private(parent)?;
        if is_private(parent) {
            create_private(&self.path)?;
        }
        if self.is_private() { Ok(()) } else { Err(io::Error::other("it is not a folder of this user alone")) }
    }

    /// Whoever owns the folder above could replace this one.
    fn is_private(&self) -> bool {
        self.path.parent().is_some_and(is_private) && is_private(&self.path)
    }

    fn hosts(&self) -> Vec<ListedHost> {
        let mut hosts = Vec::new();
        for entry in self.path.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            let Some(server_name) = self.server_of_lock_file(&path) else { continue };
            let socket = path.with_extension(SOCKET_EXTENSION);
            // A claim that can be taken has no host, and dropping it removes its files.
            if !matches!(Claim::try_take(&socket), Ok(Some(_))) {
                hosts.push(ListedHost { server_name: server_name.into(), socket });
            }
        }
        hosts
    }

    fn server_of_lock_file<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let parts: Vec<_> = path.file_name()?.to_str()?.split('.').collect();
        match parts[..] {
            [home, server_name, _, LOCK_EXTENSION] if home == self.home_digest => Some(server_name),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_socket_path_fits_on_macos() {
        let mut folder = SocketFolder::candidates(&Environment::new("/", [("HOME", "/")])).next().unwrap();
        folder.path =
            in_tmp().with_file_name(format!("cordis-mcp-{}", u32::MAX)).join(folder.path.file_name().unwrap());
        assert!(folder.socket(&"s".repeat(32), &[]).as_os_str().len() < 104);
    }
}
