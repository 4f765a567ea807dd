//! The watchdog for macOS, where no shell command tells which session a process is in.
//!
//! It is a fork of the host that does what `watchdog.sh` does. Other threads may have held any lock at the fork, so it
//! makes only system calls, and uses only memory that was allocated before.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, killpg};
use nix::unistd::{Pid, chdir, getpgid, getsid, setsid};

use crate::system::portable;

/// The schedule of `stop` for the default timeout of 5 s.
const WAIT_BEFORE_SIGTERM: Duration = Duration::from_millis(1500);
const WAIT_BEFORE_SIGKILL: Duration = Duration::from_secs(2);

/// Starts a process that reads lines of `+ ID` and `- ID` from `input`. When that ends, it ends the sessions that are
/// left. `descriptor_bound` gives a number above all open descriptors.
pub fn start(input: PipeReader, highest_pid: usize, descriptor_bound: fn() -> c_int) -> io::Result<Pid> {
    let mut is_guarded = vec![false; highest_pid + 1];
    let mut guard = || {
        let _ = setsid();
        let _ = chdir(c"/");
        // It must not keep the host's end of the pipe open, nor any of the host's streams and locks.
        for number in (0..descriptor_bound()).filter(|number| *number != input.as_raw_fd()) {
            // SAFETY: this process never returns to the code that owns these descriptors.
            unsafe { libc::close(number) };
        }
        read_changes(&input, &mut is_guarded);
        if is_guarded.contains(&true) {
            std::thread::sleep(WAIT_BEFORE_SIGTERM);
            if signal_all(&is_guarded, Signal::SIGTERM) {
                std::thread::sleep(WAIT_BEFORE_SIGKILL);
                signal_all(&is_guarded, Signal::SIGKILL);
            }
        }
    };
    // The child keeps all signals blocked, so it runs none of the host's handlers and only SIGKILL ends it.
    let old_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: the child has its own memory, and makes only async-signal-safe calls.
    let started = unsafe { portable::start_child(&mut guard) };
    let _ = old_mask.thread_set_mask();
    Ok(started?)
}

fn read_changes(mut input: &PipeReader, is_guarded: &mut [bool]) {
    let mut buffer = [0; 512];
    let mut has_started = false;
    let mut id = 0_usize;
    while let Ok(length @ 1..) = input.read(&mut buffer) {
        for &byte in &buffer[..length] {
            match byte {
                b'+' | b'-' => {
                    has_started = byte == b'+';
                    id = 0;
                }
                b'0'..=b'9' => id = id.saturating_mul(10).saturating_add((byte - b'0').into()),
                b'\n' if (1..is_guarded.len()).contains(&id) => is_guarded[id] = has_started,
                _ => {}
            }
        }
    }
}

/// Signals each process of the guarded sessions once. Returns whether there was any.
fn signal_all(is_guarded: &[bool], signal: Signal) -> bool {
    let is_ours = |session: &Pid| is_guarded.get(session.as_raw() as usize) == Some(&true);
    let mut has_found = false;
    // Listing the processes would need memory, and there are few enough ids to ask about each.
    for pid in (1..is_guarded.len()).map(|id| Pid::from_raw(id as i32)) {
        if is_ours(&pid) {
            has_found |= killpg(pid, signal).is_ok();
        } else if let Some(session) = getsid(Some(pid)).ok().filter(is_ours)
            && getpgid(Some(pid)) != Ok(session)
        {
            has_found |= kill(pid, signal).is_ok();
        }
    }
    has_found
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::os::fd::AsFd;

    use nix::sys::resource::{Resource, getrlimit};
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

    use super::*;
    use crate::process::launch::{Command, Launch};
    use crate::system;

    /// Job control puts the child, which ignores SIGTERM and prints its id, into a process group of its own.
    const SERVER: &str = r#"set -m; sh -c 'trap "" TERM; echo $$; exec sleep 60' & exec sleep 60"#;

    #[test]
    fn it_ends_all_groups_of_the_sessions_that_are_left() {
        let highest_pid = std::fs::read_to_string("/proc/sys/kernel/pid_max").unwrap().trim().parse().unwrap();
        let (changes, mut to_watchdog) = io::pipe().unwrap();
        let watchdog = start(changes, highest_pid, || getrlimit(Resource::RLIMIT_NOFILE).unwrap().0 as c_int).unwrap();
        let spawn = |script: &str| {
            let arguments = ["bash", "-c", script].map(Into::into).into();
            let command = Command { executable: "/bin/bash".into(), arguments, variables: [].into(), folder: None };
            let (output, end) = io::pipe().unwrap();
            let pid = Launch::new(&command, None).unwrap().spawn([end.as_fd(); 3], Some(to_watchdog.as_fd())).unwrap();
            (pid, BufReader::new(output).lines().next().unwrap().unwrap())
        };
        let (server, descendant) = spawn(SERVER);
        let descendant = Pid::from_raw(descendant.parse().unwrap());
        assert_eq!(getpgid(Some(descendant)), Ok(descendant));
        let (released, _) = spawn("echo; exec sleep 60");
        io::Write::write_all(&mut to_watchdog, format!("- {released}\n").as_bytes()).unwrap();

        drop(to_watchdog);
        waitpid(watchdog, None).unwrap();
        assert_eq!(waitpid(server, None), Ok(WaitStatus::Signaled(server, Signal::SIGTERM, false)));
        let has_ended = (0..1000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            system::has_exited(descendant)
        });
        assert!(has_ended);
        assert_eq!(waitpid(released, Some(WaitPidFlag::WNOHANG)), Ok(WaitStatus::StillAlive));
        kill(released, Signal::SIGKILL).unwrap();
        waitpid(released, None).unwrap();
    }
}
