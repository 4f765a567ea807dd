//! What sockets need beyond the standard library and tokio.

pub use crate::system::ignore_new_handshakes;

/// Whether the user id in a local socket's peer credentials is the one that this process runs as.
pub fn is_own_user(peer_uid: u32) -> bool {
    peer_uid == nix::unistd::geteuid().as_raw()
}
