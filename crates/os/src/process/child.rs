//! The handle on a running child.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::waitpid;
use parking_lot::Mutex;

use super::launch::Command;
use super::leader::{ExitStatus, Leader};
use super::{stop, watchdog};
use crate::environment::Environment;
use crate::sandbox::Confinement;
use crate::system;

/// A running program. Dropping it stops the program in the background.
pub struct Child {
    leader: Arc<Leader>,
    /// Readable once the process has exited. Taken when the stop begins.
    exited: Mutex<Option<OwnedFd>>,
    stop_timeout: Duration,
}

/// Our ends of a child's standard streams.
pub struct Streams {
    /// Its standard input.
    pub stdin: PipeWriter,
    /// Its standard output.
    pub stdout: PipeReader,
    /// Its standard error.
    pub stderr: PipeReader,
    /// Readable once the process has exited.
    pub exited: OwnedFd,
}

/// What [`Child::spawn`] returns.
pub struct Spawned {
    /// The running program.
    pub child: Child,
    /// Its streams.
    pub streams: Streams,
    /// Why the watchdog's `/bin/sh` cannot be run on this machine. The child may then survive if this process is killed.
    pub watchdog_error: Option<io::Error>,
}

impl Child {
    /// Starts a program. The `PATH` of `host` is where the watchdog also looks for `sleep`.
    ///
    /// # Errors
    /// The system's own, with their `errno`. No process or descriptor is left behind.
    pub fn spawn(command: &Command, host: &Environment, stop_timeout: Duration) -> io::Result<Spawned> {
        Self::spawn_in(None, command, host, stop_timeout)
    }

    /// Like [`spawn`](Self::spawn), in this sandbox if there is one. Descendants that start a session of their own then
    /// end with the program too.
    pub fn spawn_in(
        mut sandbox: Option<Confinement>,
        command: &Command,
        host: &Environment,
        stop_timeout: Duration,
    ) -> io::Result<Spawned> {
        let (child_stdin, stdin) = io::pipe()?;
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let child_streams = [child_stdin.into(), child_stdout.into(), child_stderr.into()];
        let (pid, watchdog_error) = watchdog::spawn_guarded(command, sandbox.as_ref(), child_streams, host)?;
        if let Some(sandbox) = &mut sandbox {
            sandbox.entered_by(pid);
        }

        let descriptors = system::exit_descriptor(pid).and_then(|exited| Ok((exited.try_clone()?, exited)));
        let (own_copy, exited) = descriptors.inspect_err(|_| {
            let _ = killpg(pid, Signal::SIGKILL);
            let _ = waitpid(pid, None);
            watchdog::release(pid);
        })?;
        let child =
            Self { leader: Arc::new(Leader::new(pid, sandbox)), exited: Mutex::new(Some(own_copy)), stop_timeout };
        Ok(Spawned { child, streams: Streams { stdin, stdout, stderr, exited }, watchdog_error })
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.leader.pid.as_raw().cast_unsigned()
    }

    /// A function that tells how the program ended, once it has. It does not keep the program running.
    pub fn exit_status(&self) -> impl Fn() -> Option<ExitStatus> + Send + use<> {
        let leader = Arc::clone(&self.leader);
        move || leader.try_reap()
    }

    /// Waits until the program and its descendants are gone. Close its input first: what is still running gets SIGTERM
    /// after 30% of the stop timeout, and SIGKILL after 70%.
    pub async fn stop(&self) {
        self.begin_stop();
        self.leader.session_ended.wait().await;
    }

    fn begin_stop(&self) {
        let exited = self.exited.lock().take();
        if let Some(exited) = exited {
            stop::begin(Arc::clone(&self.leader), exited, self.stop_timeout);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.begin_stop();
    }
}
