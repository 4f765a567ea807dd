//! Starts a program that outlives this process.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;

use nix::libc;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{ForkResult, Pid, fork, getsid, setsid};

use super::launch::Command;

/// Starts a program in a session of its own, and as no descendant of this process, so that nothing which ends this
/// process's group or tree reaches it. Returns its standard input, and one pipe for its standard output and error.
pub fn spawn_detached(command: &Command) -> io::Result<(PipeWriter, PipeReader)> {
    let (child_input, input) = io::pipe()?;
    let (output, child_output) = io::pipe()?;
    let mut launch = std::process::Command::new(&command.executable);
    if let Some((name, arguments)) = command.arguments.split_first() {
        launch.arg0(name).args(arguments);
    }
    if let Some(folder) = &command.folder {
        launch.current_dir(folder);
    }
    launch.env_clear().envs(&command.variables);
    launch.stdin(child_input).stdout(child_output.try_clone()?).stderr(child_output);
    // SAFETY: the child has one thread, and makes only async-signal-safe calls.
    unsafe {
        launch.pre_exec(|| {
            if let ForkResult::Parent { .. } = fork()? {
                libc::_exit(0);
            }
            setsid()?;
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
    // This waits only for the process in between, which has exited already.
    let _ = launch.spawn()?.wait();
    Ok((input, output))
}

/// Kills a process that is no child of ours.
pub fn kill_detached(pid: u32) -> io::Result<()> {
    // Zero would mean our own process group.
    let pid = i32::try_from(pid).ok().filter(|pid| *pid > 0).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(kill(Pid::from_raw(pid), Signal::SIGKILL)?)
}

/// Whether `pid` is the child `leader` or was started by it, and has not left its session.
pub fn is_in_session_of(pid: u32, leader: u32) -> bool {
    getsid(Some(Pid::from_raw(pid.cast_signed()))) == Ok(Pid::from_raw(leader.cast_signed()))
}
