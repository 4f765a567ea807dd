//! How commands find running hosts. Beside its socket each host keeps a card that says what it serves, locked for as
//! long as it lives. So a command connects only to the hosts that it is meant for.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::net::UnixListener;

use crate::paths;

const CARD: &str = "json";
const SOCKET: &str = "sock";

/// What a card says.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    pub config: Option<PathBuf>,
    pub patches: Vec<PathBuf>,
}

/// Removes the card and the socket when dropped.
pub struct Entry {
    socket: PathBuf,
    locked_card: Option<File>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        clear(&self.socket);
    }
}

fn clear(socket: &Path) {
    let _ = (fs::remove_file(socket), fs::remove_file(socket.with_extension(CARD)));
}

/// In a shared place such as `/tmp`, somebody else could have made the folder first.
fn is_private(folder: &Path) -> bool {
    folder
        .symlink_metadata()
        .is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0)
}

/// Opens a socket in `folder`, and then shows the card.
pub fn enter(folder: &Path, identity: &Identity) -> io::Result<(Entry, UnixListener)> {
    cordis_os::folders::create_private(folder)?;
    if !is_private(folder) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // Hosts that agents kill would otherwise pile up.
    hosts_in(folder).for_each(drop);
    let socket = folder.join(format!("{:016x}.{SOCKET}", getrandom::u64().map_err(io::Error::other)?));
    let listener = UnixListener::bind(&socket)?;
    let mut entry = Entry { socket, locked_card: None };
    fs::set_permissions(&entry.socket, Permissions::from_mode(0o600))?;
    let mut card = NamedTempFile::new_in(folder)?;
    card.as_file().lock()?;
    serde_json::to_writer(&mut card, identity)?;
    entry.locked_card = Some(card.persist(entry.socket.with_extension(CARD))?);
    Ok((entry, listener))
}

/// The user's running hosts, each with its socket.
pub fn hosts() -> Vec<(Identity, PathBuf)> {
    paths::socket_folders().filter(|folder| is_private(folder)).flat_map(|folder| hosts_in(&folder)).collect()
}

/// Clears away what killed hosts have left.
fn hosts_in(folder: &Path) -> impl Iterator<Item = (Identity, PathBuf)> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| path.extension().is_some_and(|extension| extension == CARD)).filter_map(|path| {
        let (card, socket) = (File::open(&path).ok()?, path.with_extension(SOCKET));
        if card.try_lock_shared().is_ok() {
            clear(&socket);
            return None;
        }
        Some((serde_json::from_reader(BufReader::new(card)).ok()?, socket))
    })
}
