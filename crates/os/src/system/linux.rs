//! Where Linux does better than any Unix.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sched::{CloneFlags, clone};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::resource::Resource;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, Uid};

use super::portable;

/// Whether each write to a pipe wakes its reader anew, even if the last read did not end in `EAGAIN`.
pub const PIPES_ARE_EDGE_TRIGGERED: bool = true;

/// The limit on file locks, which Linux does not enforce. Each sandbox sets it to a number of its own, and keeps its
/// processes from changing that. They can then be found even after they have left their session and their parent.
pub const MARK_LIMIT: Resource = Resource::RLIMIT_LOCKS;

const WIDE_PIPE_BYTES: i32 = 256 << 10;
/// For the few calls that a child makes before `exec`.
const CHILD_STACK_BYTES: usize = 32 << 10;
/// What a main thread usually has.
const MAIN_STACK_BYTES: usize = 8 << 20;
/// How often to look for orphans while there are none, because a wait without children returns at once.
const ORPHAN_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The exit status of a Rust program whose main thread has panicked.
const PANICKED: i32 = 101;

/// Like [`portable::start_child`], but it copies no page tables.
///
/// # Safety
/// As for that function.
pub unsafe fn start_child(child: &mut dyn FnMut()) -> nix::Result<Pid> {
    let mut stack = vec![0; CHILD_STACK_BYTES];
    let run = Box::new(|| {
        child();
        portable::NOT_STARTED as isize
    });
    // SAFETY: this thread sleeps until the child has called `exec` or exited, so the stack and the closure outlive
    // their use; and the caller promises that `child` leaves the shared memory alone.
    let cloned = unsafe { clone(run, &mut stack, CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK, Some(libc::SIGCHLD)) };
    // SAFETY: as the caller promised. Some emulators refuse the flags above.
    cloned.or_else(|_| unsafe { portable::start_child(child) })
}

/// Like [`portable::exit_descriptor`], but it needs no thread where the kernel and the sandbox allow a pidfd.
pub fn exit_descriptor(child: Pid) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointers.
    match unsafe { libc::syscall(libc::SYS_pidfd_open, child.as_raw(), 0) } {
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }),
        _ => portable::exit_descriptor(child),
    }
}

/// The ids of all processes of the machine.
pub fn process_ids() -> io::Result<Vec<Pid>> {
    let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.to_str()?.parse().ok()).map(Pid::from_raw).collect())
}

/// The process's value of [`MARK_LIMIT`].
pub fn mark_of(pid: Pid) -> Option<u64> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: without a new limit, the call only fills in `limit`.
    let outcome = unsafe { libc::prlimit64(pid.as_raw(), MARK_LIMIT as _, std::ptr::null(), &mut limit) };
    (outcome == 0).then_some(limit.rlim_max)
}

/// Whether the process has ended, even if nobody has reaped it yet. An orphan stays a zombie for good under an init
/// that does not reap, as in many containers.
pub fn has_exited(pid: Pid) -> bool {
    const THREADS_FIELD: usize = 17;
    match status_fields(pid) {
        // A process whose first thread has ended looks like a zombie while its other threads run on.
        Ok(fields) => fields.starts_with(" Z") && fields.split_ascii_whitespace().nth(THREADS_FIELD) == Some("1"),
        Err(_) => portable::has_exited(pid),
    }
}

/// An empty file in memory for a library, and a path that leads to it while it is open.
pub fn memory_file() -> io::Result<(File, PathBuf)> {
    let file = File::from(memfd_create(c"cordis-plugin", MFdFlags::MFD_CLOEXEC)?);
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, path.into()))
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    Some(Pid::from_raw(status_fields(pid).ok()?.split_ascii_whitespace().nth(1)?.parse().ok()?))
}

/// The state, the parent and so on. They follow the program's name, which is in parentheses and may hold any character.
fn status_fields(pid: Pid) -> io::Result<String> {
    let stat = fs::read(format!("/proc/{pid}/stat"))?;
    Ok(String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next().unwrap_or_default()).into_owned())
}

/// The bytes that the process holds, with each shared page divided between those that share it. A process that hides
/// its memory, as parts of a browser do, shows only how much of it is resident.
pub fn memory_of(pid: Pid) -> Option<u64> {
    let kibibytes = |file: &str, label: &str| {
        let text = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned();
        text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse::<u64>().ok())
    };
    Some(kibibytes("smaps_rollup", "Pss:").or_else(|| kibibytes("status", "VmRSS:"))? * 1024)
}

/// The user at the other end of a local socket.
pub fn peer_user(socket: BorrowedFd<'_>) -> io::Result<Uid> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let socket = socket.as_raw_fd();
    // SAFETY: `peer` is the structure for this option, and has the size given.
    Errno::result(unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    })?;
    Ok(peer.uid.into())
}

/// Copies `bytes` to a file in memory, and calls `open` with its path. That needs no folder that is writable or allows
/// execution. If `open` succeeds, the file stays for good, so that no later one gets the same path.
pub fn open_from_memory<T, E>(bytes: &[u8], open: impl FnOnce(PathBuf) -> Result<T, E>) -> io::Result<Result<T, E>> {
    let (mut file, path) = memory_file()?;
    file.write_all(bytes)?;
    let opened = open(path);
    if opened.is_ok() {
        std::mem::forget(file);
    }
    Ok(opened)
}

/// Has a listening TCP socket drop each SYN. The peer sends it again, and is refused if the port has closed by then.
pub fn ignore_new_handshakes(listener: &impl AsFd) -> io::Result<()> {
    use libc::{BPF_ABS, BPF_B, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};
    const TCP_FLAGS_OFFSET: u32 = 13;
    const SYN: u32 = 0x02;

    let instruction =
        |code: u32, skip_if_false, k| libc::sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    // Loads the packet's flags, and keeps none of its bytes if SYN is set, or else all of them.
    let mut filter = [
        instruction(BPF_LD | BPF_B | BPF_ABS, 0, TCP_FLAGS_OFFSET),
        instruction(BPF_JMP | BPF_JSET, 1, SYN),
        instruction(BPF_RET, 0, 0),
        instruction(BPF_RET, 0, u32::MAX),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let size = size_of_val(&program) as libc::socklen_t;
    let socket = listener.as_fd().as_raw_fd();
    // SAFETY: `program` and `filter` have the sizes given and outlive the call, which copies them.
    let outcome = unsafe {
        libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, (&raw const program).cast(), size)
    };
    Errno::result(outcome)?;
    Ok(())
}

/// Lets a pipe hold 256 KiB, which makes large messages cheaper. Does nothing where that cannot be done.
pub fn widen_pipe(pipe: BorrowedFd<'_>) {
    let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(WIDE_PIPE_BYTES));
}

/// Sets the name under which `ps` and `top` list this process. To be called on the main thread.
pub fn set_name(name: &CStr) {
    let _ = prctl::set_name(name);
}

/// Once it has seen large blocks freed, glibc keeps up to twice their size for good, unless it is asked to return them.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointers, and touches only memory that is free.
    let _ = unsafe { libc::malloc_trim(0) };
}

/// Has all threads allocate from one heap. glibc otherwise gives each thread its own, and [`return_free_memory`] cannot
/// shrink those. To be called before a thread is started, and only where threads rarely allocate at the same time.
pub fn use_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointers, and only sets a limit for heaps that are made later.
    let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

/// Keeps children, which run as the same user, from reading this process's variables and memory through `/proc`.
///
/// # Safety
/// No other thread exists, and nothing holds a pointer into the variables.
pub unsafe fn hide_environment() {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    let _ = prctl::set_dumpable(false);
    // Root can still read the block that the process was started with, so the variables move out of it.
    // SAFETY: as the caller promised; and this is the process's list of variables.
    unsafe { portable::move_variables(environ) }
}

/// Runs `program`. If this process inherits orphans, as a container's first process or a subreaper does, it reaps them
/// meanwhile. To be called on the main thread.
///
/// Linux hands orphans to the main thread, and a thread can wait for its own children alone. So `program` moves to
/// another thread, and the exit status of each child that it starts is left for it.
pub fn run_and_reap_orphans(program: fn() -> !) -> ! {
    let inherits_orphans = std::process::id() == 1 || prctl::get_child_subreaper().unwrap_or(false);
    if !inherits_orphans {
        program();
    }
    let thread = std::thread::Builder::new().name("main".into()).stack_size(MAIN_STACK_BYTES);
    let started = thread.spawn(move || {
        let _panic = std::panic::catch_unwind(program);
        std::process::exit(PANICKED);
    });
    if started.is_err() {
        program();
    }
    loop {
        if waitpid(None, Some(WaitPidFlag::__WNOTHREAD)) == Err(Errno::ECHILD) {
            std::thread::sleep(ORPHAN_CHECK_INTERVAL);
        }
    }
}
