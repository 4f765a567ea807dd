//! Settings of the whole process. Changing them is for a program's `main`, never for a library.
#![allow(unsafe_code)]

use std::os::fd::BorrowedFd;
use std::path::Path;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub use crate::system::{hide_environment, return_free_memory, run_and_reap_orphans};

/// The signal that ends a process which writes past its limit on file size, unless it is handled.
pub const FILE_TOO_LARGE_SIGNAL: i32 = libc::SIGXFSZ;

/// Raises the soft limit on open descriptors to `wanted`, or as near as the hard limit allows.
pub fn raise_descriptor_limit(wanted: u64) {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(wanted)), hard);
    }
}

/// Keeps children from inheriting what our parent left open, such as a lock or a pipe with a password in it.
///
/// # Safety
/// No other thread exists.
pub unsafe fn hide_inherited_descriptors() {
    let Ok(listing) = std::fs::read_dir("/dev/fd") else { return };
    let numbers = listing.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for number in numbers.filter(|number| *number > libc::STDERR_FILENO) {
        // SAFETY: it is listed as open, the listing's own is open until the loop ends, and no other thread exists.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        let _ = fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
    }
}

/// Whether `folder` is this process's working folder, or that one has been deleted and so has no path to compare.
pub fn could_be_in(folder: &Path) -> bool {
    match std::env::current_dir() {
        Ok(own) => own == folder,
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    }
}

/// Whether SIGHUP is ignored, as it is under `nohup`.
pub fn is_hangup_ignored() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and without a new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
