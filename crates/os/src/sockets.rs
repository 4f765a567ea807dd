//! What sockets need beyond the standard library and tokio.

use std::os::fd::AsFd;

use crate::system;
pub use crate::system::ignore_new_handshakes;

/// Whether the other end of a local socket belongs to the user that this process runs as.
pub fn is_peer_own_user(socket: &impl AsFd) -> bool {
    system::peer_user(socket.as_fd()).is_ok_and(|user| user == nix::unistd::geteuid())
}
