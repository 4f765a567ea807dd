//! Keeps a slot taken when its file is deleted.
//!
//! A lock on a deleted file excludes nobody who creates the file anew. So a holder also locks one byte of the parent
//! folder, which cleaning does not remove. A folder takes only shared locks, so each holder sets its own and then looks
//! for another's. This needs the open file description locks of Linux; on other systems a marker does nothing.

pub(super) use self::system::{Marker, try_set};

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc::{self, c_int, c_short, off_t};

    pub struct Marker {
        folder: File,
        offset: off_t,
    }

    /// Returns `None` if somebody else has set the marker of this slot.
    pub fn try_set(folder: &Path, digest: &[u8; 32], index: usize) -> io::Result<Option<Marker>> {
        // All users can read the offset in `/proc/locks`, so it has too few bits of the digest to identify its input.
        let resource = u64::from(u32::from_be_bytes([0, digest[29], digest[30], digest[31]]));
        let user = u64::from(nix::unistd::geteuid().as_raw());
        let offset = ((user << 30) + (resource << 6) + index as u64) as off_t;
        let marker = Marker { folder: File::open(folder)?, offset };
        let mut conflict = marker.byte(libc::F_WRLCK);
        let checked = fcntl(&marker.folder, FcntlArg::F_OFD_SETLK(&marker.byte(libc::F_RDLCK)))
            .and_then(|_| fcntl(&marker.folder, FcntlArg::F_OFD_GETLK(&mut conflict)));
        // On a file system without such locks, the lock on the slot's file is all there is.
        let is_taken = checked.is_ok() && c_int::from(conflict.l_type) != libc::F_UNLCK;
        Ok((!is_taken).then_some(marker))
    }

    impl Marker {
        fn byte(&self, kind: c_int) -> libc::flock {
            let (l_type, l_whence) = (kind as c_short, libc::SEEK_SET as c_short);
            libc::flock { l_type, l_whence, l_start: self.offset, l_len: 1, l_pid: 0 }
        }
    }

    impl Drop for Marker {
        /// Closing the folder is not enough, because a child that is between `fork` and `exec` has a copy of it.
        fn drop(&mut self) {
            let _ = fcntl(&self.folder, FcntlArg::F_OFD_SETLK(&self.byte(libc::F_UNLCK)));
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub struct Marker;

    pub fn try_set(_: &std::path::Path, _: &[u8; 32], _: usize) -> std::io::Result<Option<Marker>> {
        Ok(Some(Marker))
    }
}
