//! The process edge: starts a program in a session of its own.
//!
//! `std::process::Command` can run our steps before `exec` only by a full `fork`, whose cost grows with the host's
//! memory. The steps matter: a child that registers itself with the watchdog cannot be missed, whenever the host dies.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, NulError, OsStr, OsString, c_char};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, setsid};

use crate::sandbox::{Confinement, SandboxError};
use crate::system::{self, portable};

const HIGHEST_SIGNAL: i32 = 64;

/// What to run. Nothing is inherited that is not named here.
pub struct Command {
    /// The file to run. It is not looked for on the `PATH`, and a relative path counts from `folder`.
    pub executable: PathBuf,
    /// The arguments, starting with the program's own name.
    pub arguments: Vec<OsString>,
    /// All of its environment variables.
    pub variables: BTreeMap<OsString, OsString>,
    /// Its working folder; `None` for that of this process.
    pub folder: Option<PathBuf>,
}

/// Whether a spawn failed because the file is neither a program for this machine nor a script with a `#!` line.
pub fn is_unknown_format(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENOEXEC)
}

/// A [`Command`] as C strings, prepared beforehand because the child must not allocate.
pub struct Launch<'a> {
    executable: CString,
    arguments: Vec<CString>,
    variables: Vec<CString>,
    folder: Option<CString>,
    sandbox: Option<&'a Confinement>,
    /// [`system::start_child`], unless the child needs its own memory or a test chooses the portable one.
    start_child: unsafe fn(&mut dyn FnMut()) -> nix::Result<Pid>,
}

#[derive(Debug)]
pub struct SpawnFailure {
    /// Set if a child was created and could not run the program. It has been reaped, but the watchdog knows its id.
    pub pid: Option<Pid>,
    pub error: io::Error,
}

impl<E: Into<io::Error>> From<E> for SpawnFailure {
    fn from(error: E) -> Self {
        Self { pid: None, error: error.into() }
    }
}

/// The step at which a child has failed.
enum ChildFailure {
    Sandbox(Errno),
    Other(Errno),
}

impl From<Errno> for ChildFailure {
    fn from(errno: Errno) -> Self {
        Self::Other(errno)
    }
}

impl ChildFailure {
    /// The `errno`, which is negative for the sandbox.
    fn to_bytes(&self) -> [u8; 4] {
        match *self {
            Self::Sandbox(errno) => -(errno as i32),
            Self::Other(errno) => errno as i32,
        }
        .to_ne_bytes()
    }

    fn error_from(bytes: [u8; 4]) -> io::Error {
        let number = i32::from_ne_bytes(bytes);
        let error = io::Error::from_raw_os_error(number.abs());
        if number < 0 { io::Error::other(SandboxError::Setup(error)) } else { error }
    }
}

impl<'a> Launch<'a> {
    pub fn new(command: &Command, sandbox: Option<&'a Confinement>) -> io::Result<Self> {
        let needs_own_memory = sandbox.is_some_and(Confinement::needs_own_memory);
        let assignment =
            |(name, value): (&OsString, &OsString)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat());
        Ok(Self {
            executable: c_string(&command.executable)?,
            arguments: command.arguments.iter().map(c_string).collect::<Result<_, _>>()?,
            variables: command.variables.iter().map(assignment).collect::<Result<_, _>>()?,
            folder: command.folder.as_ref().map(c_string).transpose()?,
            sandbox,
            start_child: if needs_own_memory { portable::start_child } else { system::start_child },
        })
    }

    /// Starts the program on these standard streams. Before it runs, it writes `+ PID` as a line to `watchdog`.
    pub fn spawn(&self, streams: [BorrowedFd<'_>; 3], watchdog: Option<BorrowedFd<'_>>) -> Result<Pid, SpawnFailure> {
        let arguments = null_ended_pointers(&self.arguments);
        let variables = null_ended_pointers(&self.variables);
        // The child sends its `errno` through this pipe. A successful `exec` closes the pipe with nothing in it.
        let (mut errno_reader, errno_writer) = io::pipe()?;
        let mut child = || {
            // SAFETY: this is the child; both lists end in a null pointer and outlive the call.
            let Err(failure) = unsafe { self.exec(streams, watchdog, &arguments, &variables) };
            let _ = nix::unistd::write(&errno_writer, &failure.to_bytes());
        };
        // Signals are blocked, so that none of the host's handlers runs in the child.
        let old_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: `child` makes only async-signal-safe calls, and writes to no memory but its stack and `errno`.
        let started = unsafe { (self.start_child)(&mut child) };
        let _ = old_mask.thread_set_mask();
        let pid = started?;

        drop(errno_writer);
        let mut errno = [0; 4];
        if errno_reader.read_exact(&mut errno).is_err() {
            return Ok(pid);
        }
        let _ = waitpid(pid, None);
        Err(SpawnFailure { pid: Some(pid), error: ChildFailure::error_from(errno) })
    }

    /// Returns only on failure.
    ///
    /// # Safety
    /// To be called in a new child only. Both lists are valid C strings, ended by a null pointer.
    unsafe fn exec(
        &self,
        streams: [BorrowedFd<'_>; 3],
        watchdog: Option<BorrowedFd<'_>>,
        arguments: &[*const c_char],
        variables: &[*const c_char],
    ) -> Result<Infallible, ChildFailure> {
        let session = setsid()?;
        if let Some(watchdog) = watchdog {
            // The line is formatted on the stack, and sent in one write.
            let mut line = io::Cursor::new([0; 16]);
            let _ = writeln!(line, "+ {session}");
            let _ = nix::unistd::write(watchdog, &line.get_ref()[..line.position() as usize]);
        }
        // SAFETY: these are async-signal-safe calls that affect this child alone, with pointers as the caller promised.
        unsafe {
            for signal in 1..=HIGHEST_SIGNAL {
                libc::signal(signal, libc::SIG_DFL);
            }
            for (stream, number) in streams.iter().zip(0..) {
                Errno::result(libc::dup2(stream.as_raw_fd(), number))?;
            }
            // The folder is entered afterwards, so that it is found under the sandbox's mounts.
            if let Some(sandbox) = self.sandbox {
                sandbox.enter().map_err(ChildFailure::Sandbox)?;
            }
            if let Some(folder) = &self.folder {
                Errno::result(libc::chdir(folder.as_ptr()))?;
            }
            SigSet::empty().thread_set_mask()?;
            libc::execve(self.executable.as_ptr(), arguments.as_ptr(), variables.as_ptr());
        }
        Err(Errno::last().into())
    }
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString, NulError> {
    CString::new(text.as_ref().as_bytes())
}

fn null_ended_pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::os::fd::AsFd;

    use nix::poll::{PollFd, PollFlags, poll};
    use nix::sys::signal::{Signal, killpg};
    use nix::sys::wait::WaitStatus;

    use super::*;
    use crate::process::table::{Session, first_groups_of};

    fn portable_launch(executable: &str) -> Launch<'static> {
        let command = Command {
            executable: executable.into(),
            arguments: ["sh", "-c", "pwd; read _"].map(Into::into).into(),
            variables: BTreeMap::new(),
            folder: Some("/".into()),
        };
        Launch { start_child: portable::start_child, ..Launch::new(&command, None).unwrap() }
    }

    /// Runs the portable path, which Linux takes only where it must, through a child's whole life.
    #[test]
    fn the_portable_path_starts_signals_and_notices_the_end() {
        let (input, _keep_open) = io::pipe().unwrap();
        let (output, output_end) = io::pipe().unwrap();
        let streams = [input.as_fd(), output_end.as_fd(), output_end.as_fd()];
        let failure = portable_launch("/no/such").spawn(streams, None).unwrap_err();
        assert_eq!(failure.error.raw_os_error(), Some(libc::ENOENT));

        let pid = portable_launch("/bin/sh").spawn(streams, Some(output_end.as_fd())).unwrap();
        let printed: Vec<_> = BufReader::new(output).lines().take(2).map(Result::unwrap).collect();
        assert_eq!(printed, [format!("+ {pid}"), "/".into()]);
        let exited = portable::exit_descriptor(pid).unwrap();
        let is_readable =
            |millis: u16| poll(&mut [PollFd::new(exited.as_fd(), PollFlags::POLLIN)], millis).unwrap() == 1;
        assert!(!is_readable(20));
        assert_eq!(first_groups_of(&[Session { leader: pid, mark: None }]).len(), 1);
        killpg(pid, Signal::SIGTERM).unwrap();
        assert!(is_readable(10_000));
        assert_eq!(waitpid(pid, None), Ok(WaitStatus::Signaled(pid, Signal::SIGTERM, false)));
        assert!(first_groups_of(&[Session { leader: pid, mark: None }]).is_empty());
    }
}
