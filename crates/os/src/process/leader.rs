//! The process that we started, which leads its session.

use std::fmt;

use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::table::Session;
use crate::sandbox::Confinement;

/// How a child ended. It is displayed as the rest of a sentence about the child, such as "exited with status 3".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExitStatus {
    /// It exited with this status.
    Code(i32),
    /// It was killed by the signal of this number.
    Signal(i32),
    /// Its status is lost, as when the program that embeds us ignores SIGCHLD.
    Unknown,
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(out, "exited with status {code}"),
            Self::Signal(number) => {
                let name = Signal::try_from(number).map_or("a signal", Signal::as_str);
                write!(out, "was killed by {name} (signal {number})")
            }
            Self::Unknown => out.write_str("exited"),
        }
    }
}

pub struct Leader {
    /// Also the id of the session, and of its first process group.
    pub pid: Pid,
    pub session_ended: SetOnce<()>,
    /// Kept until all of its processes are gone.
    pub sandbox: Mutex<Option<Confinement>>,
    status: Mutex<Option<ExitStatus>>,
}

impl Leader {
    pub fn new(pid: Pid, sandbox: Option<Confinement>) -> Self {
        Self { pid, session_ended: SetOnce::new(), sandbox: Mutex::new(sandbox), status: Mutex::new(None) }
    }

    pub fn session(&self) -> Session {
        Session { leader: self.pid, mark: self.sandbox.lock().as_ref().map(Confinement::mark) }
    }

    /// Waits for this one process only, so other children of the program are left alone.
    pub fn try_reap(&self) -> Option<ExitStatus> {
        let mut status = self.status.lock();
        if status.is_none() {
            *status = match waitpid(self.pid, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(_, code)) => Some(ExitStatus::Code(code)),
                Ok(WaitStatus::Signaled(_, signal, _)) => Some(ExitStatus::Signal(signal as i32)),
                Ok(_) => None,
                Err(_) => Some(ExitStatus::Unknown),
            };
        }
        *status
    }
}
