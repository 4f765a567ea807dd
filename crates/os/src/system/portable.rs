//! What any Unix can do.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::kill;
use nix::unistd::{ForkResult, Pid, fork};

/// The exit status of a child that could not run its program.
pub const NOT_STARTED: i32 = 127;

/// Whether each write to a pipe wakes its reader anew, even if the last read did not end in `EAGAIN`.
pub const PIPES_ARE_EDGE_TRIGGERED: bool = false;

/// How often to look whether a child that is suspended has exited.
const SUSPENDED_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `child` in a new process, which exits if `child` returns.
///
/// # Safety
/// `child` makes only async-signal-safe calls, and writes to no memory that the parent relies on.
pub unsafe fn start_child(child: &mut dyn FnMut()) -> nix::Result<Pid> {
    // SAFETY: the caller promises that `child` is fit to run after a fork, and `_exit` is.
    unsafe {
        match fork()? {
            ForkResult::Parent { child } => Ok(child),
            ForkResult::Child => {
                child();
                libc::_exit(NOT_STARTED)
            }
        }
    }
}

/// A descriptor that turns readable when the child has exited. The child is left to be reaped.
pub fn exit_descriptor(child: Pid) -> io::Result<OwnedFd> {
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().name("mcp-wait".into()).spawn(move || {
        wait_without_reaping(child);
        drop(writer);
    })?;
    Ok(reader.into())
}

fn wait_without_reaping(child: Pid) {
    // SAFETY: all zeroes is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    loop {
        // SAFETY: `info` is writable.
        let outcome =
            unsafe { libc::waitid(libc::P_PID, child.as_raw() as _, &mut info, libc::WEXITED | libc::WNOWAIT) };
        match Errno::result(outcome) {
            Err(Errno::EINTR) => {}
            // macOS also reports a child that is only suspended, although it was not asked to.
            Ok(_) if !matches!(info.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED) => {
                std::thread::sleep(SUSPENDED_CHECK_INTERVAL);
            }
            _ => return,
        }
    }
}

/// Not supported on this system.
pub fn process_ids() -> io::Result<Vec<Pid>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Whether the process is gone. One that nobody has reaped yet still counts as running.
pub fn has_exited(pid: Pid) -> bool {
    kill(pid, None) == Err(Errno::ESRCH)
}

/// Not known on this system.
pub fn parent_of(_: Pid) -> Option<Pid> {
    None
}

/// Not known on this system.
pub fn memory_of(_: Pid) -> Option<u64> {
    None
}

/// Only the processes of a sandbox have a mark, and this system has no sandbox.
pub fn mark_of(_: Pid) -> Option<u64> {
    None
}

/// The user at the other end of a local socket. Unlike the process there, it is still known after that has hung up.
#[cfg(not(target_os = "linux"))]
pub fn peer_user(socket: BorrowedFd<'_>) -> io::Result<nix::unistd::Uid> {
    let (mut user, mut group) = (0, 0);
    // SAFETY: both pointers are to numbers that outlive the call.
    Errno::result(unsafe { libc::getpeereid(std::os::fd::AsRawFd::as_raw_fd(&socket), &mut user, &mut group) })?;
    Ok(user.into())
}

/// Not supported on this system.
pub fn open_from_memory<T, E>(_: &[u8], _: impl FnOnce(PathBuf) -> Result<T, E>) -> io::Result<Result<T, E>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Not supported on this system.
pub fn ignore_new_handshakes(_: &impl AsFd) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Does nothing on this system.
pub fn widen_pipe(_: BorrowedFd<'_>) {}

/// Does nothing on this system.
pub fn set_name(_: &CStr) {}

/// Does nothing on this system.
pub fn return_free_memory() {}

/// Does nothing on this system.
pub fn use_one_heap() {}

/// Does nothing on this system.
///
/// # Safety
/// No other thread exists.
pub unsafe fn hide_environment() {}

/// Moves the variables out of the block that the process was started with, which the system shows to others.
///
/// # Safety
/// `list` is the process's null-ended list of variables. No other thread exists, and nothing holds a pointer into them.
pub unsafe fn move_variables(list: *mut *mut c_char) {
    // SAFETY: as the caller promised. Each entry is a writable C string, and is replaced by a copy that is never freed.
    unsafe {
        let mut entry = list;
        while !entry.is_null() && !(*entry).is_null() {
            let copy = CStr::from_ptr(*entry).to_owned();
            (*entry).write_bytes(0, copy.count_bytes());
            *entry = copy.into_raw();
            entry = entry.add(1);
        }
    }
}

/// Only runs `program`, as orphans go to the system's own init.
pub fn run_and_reap_orphans(program: fn() -> !) -> ! {
    program()
}
