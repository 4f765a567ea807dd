//! How commands find running hosts. Beside its socket each host keeps a card that says what it serves, locked for as
//! long as it lives. So a command connects only to the hosts that it is meant for.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use cordis_os::files::make_private;
use cordis_os::folders::{create_private, is_private};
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
    /// The one row that it runs, if it does not run all.
    #[serde(default)]
    pub row: Option<String>,
    /// The project that it runs in. It is text, because JSON cannot hold every path.
    #[serde(default)]
    pub project: Option<String>,
    /// Whether it was started without `--config`, and so runs its project's rows while those are trusted.
    #[serde(default)]
    pub follows_trust: bool,
}

/// Removes the card and the socket when dropped.
pub struct Entry {
    pub listener: UnixListener,
    socket: PathBuf,
    locked_card: Option<File>,
}

impl Entry {
    /// Whether commands can still find it.
    pub fn is_in_place(&self) -> bool {
        self.socket.exists() && self.socket.with_extension(CARD).exists()
    }

    pub fn remove(&self) {
        clear(&self.socket);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.remove();
    }
}

fn clear(socket: &Path) {
    let _ = (fs::remove_file(socket), fs::remove_file(socket.with_extension(CARD)));
}

/// Opens a socket in `folder`, and then shows the card.
pub fn enter(folder: &Path, identity: &Identity) -> io::Result<Entry> {
    create_private(folder)?;
    if !is_private(folder) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // Listing the hosts clears away the files of those that were killed, which would otherwise pile up.
    hosts_in(folder).for_each(drop);
    let socket = folder.join(format!("{:016x}.{SOCKET}", getrandom::u64().map_err(io::Error::other)?));
    let listener = UnixListener::bind(&socket)?;
    let mut entry = Entry { listener, socket, locked_card: None };
    make_private(&entry.socket)?;
    let mut card = NamedTempFile::new_in(folder)?;
    card.as_file().lock()?;
    serde_json::to_writer(&mut card, identity)?;
    entry.locked_card = Some(card.persist(entry.socket.with_extension(CARD))?);
    Ok(entry)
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
