//! Settings of the whole process. Changing them is for a program's `main`, never for a library.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

pub use crate::system::{hide_environment, return_free_memory, run_and_reap_orphans, set_name, use_one_heap};

/// The signal that ends a process which writes past its limit on file size, unless it is handled.
pub const FILE_TOO_LARGE_SIGNAL: i32 = libc::SIGXFSZ;

/// Raises the soft limit on open descriptors to `wanted`, or as near as the hard limit allows.
pub fn raise_descriptor_limit(wanted: u64) {
    /// macOS may refuse more than this, although it reports no hard limit.
    const ALWAYS_ALLOWED: u64 = 10_240;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let raise_to = |limit: u64| setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(limit)), hard);
        let _ = raise_to(wanted).or_else(|_| raise_to(wanted.min(ALWAYS_ALLOWED)));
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

/// Closes all that our parent left open but the standard streams, so that nobody waits for a long-lived process to
/// let go of a pipe or a lock.
///
/// # Safety
/// Nothing in this process owns a descriptor yet.
pub unsafe fn close_inherited_descriptors() {
    let Ok(listing) = std::fs::read_dir("/dev/fd") else { return };
    let numbers: Vec<i32> = listing.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|number| *number > libc::STDERR_FILENO) {
        // SAFETY: nothing owns it, as the caller promised. For the listing's own, which is closed, the call only fails.
        unsafe { libc::close(number) };
    }
}

/// Points the standard streams at `/dev/null`.
pub fn discard_standard_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    Ok(dup2_stderr(&null)?)
}

/// A path that runs this program. On Linux it leads to this very build even after an upgrade has replaced the file.
pub fn executable() -> io::Result<PathBuf> {
    let own_image = Path::new("/proc/self/exe");
    if own_image.exists() { Ok(own_image.into()) } else { std::env::current_exe() }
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
