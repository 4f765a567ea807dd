//! The socket on which clients arrive.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cordis_os::claim::Claim;
use cordis_os::folders::{create_private, is_private};
use cordis_os::sockets::is_peer_own_user;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{Instant, sleep, timeout_at};

/// How often the socket is made again if it is missing, as after a clean-up of its folder.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Accepting fails for a lack of descriptors, which waiting may mend.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Entrance {
    socket: PathBuf,
    claim: Claim,
    listener: UnixListener,
    next_check: Instant,
}

impl Entrance {
    /// `None` if another host has this socket.
    pub fn open(socket: &Path) -> io::Result<Option<Self>> {
        let folder = socket.parent().ok_or(io::ErrorKind::InvalidInput)?;
        create_private(folder)?;
        if !folder.ancestors().take(2).all(is_private) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let Some(claim) = Claim::try_take(socket)? else { return Ok(None) };
        let listener = UnixListener::from_std(claim.listen()?)?;
        Ok(Some(Self { socket: socket.into(), claim, listener, next_check: Instant::now() + CHECK_INTERVAL }))
    }

    /// The next connection of a process of this user.
    pub async fn accept(&mut self) -> UnixStream {
        loop {
            match timeout_at(self.next_check, self.listener.accept()).await {
                Ok(Ok((stream, _))) if is_peer_own_user(&stream) => return stream,
                Ok(Ok(_)) => {}
                Ok(Err(_)) => sleep(PAUSE_AFTER_FAILURE).await,
                Err(_) => self.restore(),
            }
        }
    }

    /// Takes no more connections, and returns what keeps other hosts from taking any.
    pub fn close(self) -> Claim {
        self.claim.remove_socket();
        self.claim
    }

    fn restore(&mut self) {
        self.next_check = Instant::now() + CHECK_INTERVAL;
        if self.claim.is_in_place() {
            return;
        }
        if let Ok(Some(reopened)) = Self::open(&self.socket) {
            *self = reopened;
        } else if let Ok(listener) = self.claim.listen().and_then(UnixListener::from_std) {
            // Only the socket was missing.
            self.listener = listener;
        }
    }
}
