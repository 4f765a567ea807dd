//! What any Unix can do.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::killpg;
use nix::unistd::{ForkResult, Pid, fork};

/// The exit status of a child that could not run its program.
pub const NOT_STARTED: i32 = 127;

/// Whether each write to a pipe wakes its reader anew, even if the last read did not end in `EAGAIN`.
pub const PIPES_ARE_EDGE_TRIGGERED: bool = false;

/// A child and its descendants.
#[derive(Clone, Copy)]
pub struct Session {
    pub leader: Pid,
    /// In a sandbox, the mark by which the descendants that have left the session are found too.
    pub mark: Option<u64>,
}

/// A running process of a session.
pub struct Member {
    pub pid: Pid,
    pub session: Pid,
}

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
        let id = child.as_raw() as libc::id_t;
        let mut info = std::mem::MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: `info` is writable, and is never read.
        let mut wait = || unsafe { libc::waitid(libc::P_PID, id, info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) };
        while Errno::result(wait()) == Err(Errno::EINTR) {}
        drop(writer);
    })?;
    Ok(reader.into())
}

/// Processes cannot be listed, so each session's first process group stands for all of it, under the leader's id.
pub fn members_of(sessions: &[Session]) -> io::Result<Vec<Member>> {
    let occupied = sessions.iter().map(|session| session.leader).filter(|leader| killpg(*leader, None).is_ok());
    Ok(occupied.map(|leader| Member { pid: leader, session: leader }).collect())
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
pub fn set_name(_: &std::ffi::CStr) {}

/// Does nothing on this system.
pub fn return_free_memory() {}

/// Does nothing on this system.
///
/// # Safety
/// No other thread exists.
pub unsafe fn hide_environment() {}

/// Only runs `program`, as orphans go to the system's own init.
pub fn run_and_reap_orphans(program: fn() -> !) -> ! {
    program()
}
