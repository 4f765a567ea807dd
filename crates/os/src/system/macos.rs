//! Where macOS differs from any Unix.
//!
//! A library is loaded from a temporary file here. Its code signature lies inside it and covers only its content, so a
//! copy is as valid as the original, provided that it is a new file and is closed before it is loaded.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

use super::portable;
pub use super::portable::{
    PIPES_ARE_EDGE_TRIGGERED, exit_descriptor, ignore_new_handshakes, mark_of, open_from_memory, peer_user,
    run_and_reap_orphans, set_name, use_one_heap, widen_pipe,
};

/// The highest id that the system gives a process.
pub const HIGHEST_PID: usize = 99_999;
/// Room for the processes that start between counting and listing them.
const SPARE_PIDS: usize = 64;

/// Like [`portable::start_child`], but a program that the child runs inherits only its standard streams. macOS marks a
/// new pipe as close-on-exec in a second step, so a child could get one that another thread is just making.
///
/// # Safety
/// As for that function.
pub unsafe fn start_child(child: &mut dyn FnMut()) -> nix::Result<Pid> {
    let mut mark_and_run = || {
        for number in libc::STDERR_FILENO + 1..descriptor_bound() {
            // SAFETY: the call takes no pointers, and only fails for a number that is not open.
            unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        child();
    };
    // SAFETY: as the caller promised; and the steps added here are system calls.
    unsafe { portable::start_child(&mut mark_and_run) }
}

/// A number above all of this process's open descriptors. It makes only system calls.
pub fn descriptor_bound() -> c_int {
    // SAFETY: this is the structure for this kind of information.
    let info = unsafe { info_of::<libc::proc_bsdinfo>(Pid::this(), libc::PROC_PIDTBSDINFO) };
    // SAFETY: the call takes no pointers.
    info.map_or_else(|_| unsafe { libc::getdtablesize() }, |info| info.pbi_nfiles.cast_signed())
}

/// The ids of all processes of the machine.
pub fn process_ids() -> io::Result<Vec<Pid>> {
    // Each call returns a number of processes. On failure that is zero.
    let count =
        |answer: c_int| usize::try_from(answer).ok().filter(|count| *count > 0).ok_or_else(io::Error::last_os_error);
    // SAFETY: without a buffer, the call only counts.
    let expected = count(unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) })?;
    let mut ids: Vec<libc::pid_t> = vec![0; expected + SPARE_PIDS];
    // SAFETY: the buffer has the size given.
    let listed = count(unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as c_int) })?;
    // The kernel is listed as process 0, which other calls take to mean this process.
    Ok(ids.into_iter().take(listed).filter(|id| *id > 0).map(Pid::from_raw).collect())
}

/// Whether the process has ended, even if nobody has reaped it yet.
pub fn has_exited(pid: Pid) -> bool {
    short_info_of(pid).map_or_else(|errno| errno == Errno::ESRCH, |info| info.pbsi_status == libc::SZOMB)
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    Some(Pid::from_raw(short_info_of(pid).ok()?.pbsi_ppid.cast_signed()))
}

/// The bytes that the process holds, as Activity Monitor counts them. Shared libraries are left out.
pub fn memory_of(pid: Pid) -> Option<u64> {
    let mut usage = MaybeUninit::<libc::rusage_info_v0>::zeroed();
    // SAFETY: the structure is the one for this version, and consists of numbers, so all zeroes are valid too.
    unsafe {
        let outcome = libc::proc_pid_rusage(pid.as_raw(), libc::RUSAGE_INFO_V0, usage.as_mut_ptr().cast());
        (outcome == 0).then(|| usage.assume_init().ri_phys_footprint)
    }
}

fn short_info_of(pid: Pid) -> nix::Result<libc::proc_bsdshortinfo> {
    // SAFETY: this is the structure for this kind of information.
    unsafe { info_of(pid, libc::PROC_PIDT_SHORTBSDINFO) }
}

/// # Safety
/// `T` is the structure that the system fills in for `kind`.
unsafe fn info_of<T>(pid: Pid, kind: c_int) -> nix::Result<T> {
    let mut info = MaybeUninit::<T>::zeroed();
    let size = size_of::<T>() as c_int;
    // SAFETY: the buffer has the size given, and is only read if the call has filled all of it.
    unsafe {
        let filled = libc::proc_pidinfo(pid.as_raw(), kind, 0, info.as_mut_ptr().cast(), size);
        if filled == size { Ok(info.assume_init()) } else { Err(Errno::last()) }
    }
}

/// Asks the allocator to give its free pages back to the system.
pub fn return_free_memory() {
    unsafe extern "C" {
        fn malloc_zone_pressure_relief(zone: *mut c_void, goal: usize) -> usize;
    }
    // SAFETY: no zone means all zones, and a goal of zero as much as possible. It touches only memory that is free.
    unsafe { malloc_zone_pressure_relief(std::ptr::null_mut(), 0) };
}

/// Keeps children from reading this process's variables, as `ps -E` does. Its memory is closed to them already.
///
/// # Safety
/// No other thread exists, and nothing holds a pointer into the variables.
pub unsafe fn hide_environment() {
    // SAFETY: as the caller promised; and this is the process's list of variables.
    unsafe { portable::move_variables(*libc::_NSGetEnviron()) }
}
