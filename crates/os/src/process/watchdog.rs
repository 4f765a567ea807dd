//! One small process for all children, which ends them if this process is killed and cannot. It is a shell that runs
//! `watchdog.sh`, except on macOS.
//!
//! `PR_SET_PDEATHSIG` would not do: it misses grandchildren, and fires when the spawning thread ends.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::launch::{Command, Launch};
use crate::environment::Environment;
use crate::sandbox::{Confinement, SandboxError};
use crate::shortage::is_resource_shortage;

static GUARD: Mutex<Guard> = Mutex::new(Guard { watchdog: None, sessions: BTreeMap::new() });

struct Guard {
    /// Runs while there are sessions.
    watchdog: Option<Watchdog>,
    sessions: BTreeMap<Pid, Option<Sandbox>>,
}

/// What the watchdog needs to clean up after a sandbox.
struct Sandbox {
    mark: u64,
    temporary_folder: String,
}

struct Watchdog {
    pid: Pid,
    input: PipeWriter,
}

/// Starts a program whose session will not outlive this process. Also returns why that does not hold, if this machine
/// cannot run the watchdog at all. With a sandbox, that is a failure.
pub fn spawn_guarded(
    command: &Command,
    confinement: Option<&Confinement>,
    streams: [OwnedFd; 3],
    host: &Environment,
) -> io::Result<(Pid, Option<io::Error>)> {
    let launch = Launch::new(command, confinement)?;
    let mut guard = GUARD.lock();
    let watchdog_error = match guard.ensure_watchdog(host) {
        // A shortage passes, so the caller tries again later instead of running the program unguarded for good.
        Err(error) if is_resource_shortage(&error) => return Err(error),
        Err(error) if confinement.is_some() => return Err(io::Error::other(SandboxError::NoWatchdog(error))),
        outcome => outcome.err(),
    };
    let sandbox = confinement.map(|confinement| Sandbox {
        mark: confinement.mark(),
        temporary_folder: confinement.temporary_folder().to_string_lossy().into_owned(),
    });
    guard.announce_sandbox(sandbox.as_ref());
    let watchdog_input = guard.watchdog.as_ref().map(|watchdog| watchdog.input.as_fd());
    match launch.spawn(streams.each_ref().map(AsFd::as_fd), watchdog_input) {
        Ok(pid) => {
            guard.sessions.insert(pid, sandbox);
            Ok((pid, watchdog_error))
        }
        Err(failure) => {
            guard.forget(failure.pid, sandbox);
            Err(failure.error)
        }
    }
}

/// To be called once the session has no processes left.
pub fn release(session: Pid) {
    let mut guard = GUARD.lock();
    let sandbox = guard.sessions.remove(&session).flatten();
    guard.forget(Some(session), sandbox);
}

impl Guard {
    fn ensure_watchdog(&mut self, host: &Environment) -> io::Result<()> {
        if self.watchdog.as_ref().is_some_and(Watchdog::is_running) {
            return Ok(());
        }
        self.watchdog = None;
        self.watchdog = Some(Watchdog::start(host)?);
        for (session, sandbox) in &self.sessions {
            self.tell(format!("+ {session}\n"));
            self.announce_sandbox(sandbox.as_ref());
        }
        Ok(())
    }

    fn announce_sandbox(&self, sandbox: Option<&Sandbox>) {
        if let Some(Sandbox { mark, temporary_folder }) = sandbox {
            self.tell(format!("+sandbox {mark} {temporary_folder}\n"));
        }
    }

    fn forget(&mut self, session: Option<Pid>, sandbox: Option<Sandbox>) {
        if let Some(session) = session {
            self.tell(format!("- {session}\n"));
        }
        if let Some(Sandbox { mark, .. }) = sandbox {
            self.tell(format!("-sandbox {mark}\n"));
        }
        self.end_watchdog_if_idle();
    }

    /// This fails only if the watchdog has been killed, and then the next spawn replaces it.
    fn tell(&self, line: String) {
        if let Some(watchdog) = &self.watchdog {
            let _ = (&watchdog.input).write_all(line.as_bytes());
        }
    }

    fn end_watchdog_if_idle(&mut self) {
        if self.sessions.is_empty()
            && let Some(watchdog) = self.watchdog.take()
            && watchdog.is_running()
        {
            let _ = kill(watchdog.pid, Signal::SIGKILL);
            let _ = waitpid(watchdog.pid, None);
        }
    }
}

impl Watchdog {
    #[cfg(target_os = "macos")]
    fn start(_: &Environment) -> io::Result<Self> {
        use crate::system::{HIGHEST_PID, descriptor_bound};
        let (changes, input) = io::pipe()?;
        Ok(Self { pid: super::forked_watchdog::start(changes, HIGHEST_PID, descriptor_bound)?, input })
    }

    #[cfg(not(target_os = "macos"))]
    fn start(host: &Environment) -> io::Result<Self> {
        // It gets no more of the environment than it needs to find its tools, as a server could read it back.
        let path = host.path_for_scripts();
        // The script is in a variable to keep the listing of `ps` short.
        let command = Command {
            executable: "/bin/sh".into(),
            arguments: ["sh", "-c", r#"eval "$SCRIPT""#, "cordis-watchdog"].map(Into::into).into(),
            variables: [("PATH".into(), path), ("SCRIPT".into(), include_str!("watchdog.sh").into())].into(),
            folder: Some("/".into()),
        };
        let (stdin, input) = io::pipe()?;
        let discard = std::fs::File::options().write(true).open("/dev/null")?;
        let started = Launch::new(&command, None)?.spawn([stdin.as_fd(), discard.as_fd(), discard.as_fd()], None);
        Ok(Self { pid: started.map_err(|failure| failure.error)?, input })
    }

    /// Reaps it if it is not.
    fn is_running(&self) -> bool {
        waitpid(self.pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive)
    }
}
