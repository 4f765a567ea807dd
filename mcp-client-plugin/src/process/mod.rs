//! Starts a server's program. The os crate runs it; this module decides what it inherits, and explains failures.

mod diagnosis;
mod env;
pub mod sandbox;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use cordis_os::process::{self, Command, DEFAULT_PATH, Streams};
pub use cordis_os::this_process::return_free_memory;
use cordis_os::{Environment, files, this_process};
use host_abi::Runtime;

use self::diagnosis::Diagnosis;
use crate::config::Program;

/// A running server. Dropping it stops it in the background.
pub struct Child(process::Child);

impl Child {
    /// A failure for lack of descriptors, memory or processes keeps its `errno`.
    pub fn spawn(program: &Program, runtime: &Runtime, close_timeout: Duration) -> io::Result<(Self, Streams)> {
        let host = crate::environment::of(runtime);
        let mut command = command_for(program, &host)?;
        let is_set_by_row = |name: &str| program.env.contains_key(name);
        let confinement = match &program.sandbox {
            Some(rules) => {
                Some(sandbox::confine(rules, &mut command, is_set_by_row, runtime).map_err(io::Error::other)?)
            }
            None => None,
        };
        let spawned = process::Child::spawn_in(confinement, &command, &host, close_timeout)
            .map_err(|error| diagnosis::explain(error, &command))?;
        if let Some(error) = spawned.watchdog_error {
            tracing::warn!("cannot start /bin/sh ({error}), so servers may survive if the host is killed");
        }
        Ok((Self(spawned.child), spawned.streams))
    }

    pub fn pid(&self) -> u32 {
        self.0.pid()
    }

    /// A function that tells how the server ended, once it has.
    pub fn exit_status(&self) -> impl Fn() -> Option<String> + Send + use<> {
        let exit_status = self.0.exit_status();
        move || exit_status().map(|status| status.to_string())
    }

    /// Waits until the server and its descendants are gone, and signals those that are slow. Close its input first.
    pub async fn stop(&self) {
        self.0.stop().await;
    }
}

fn command_for(program: &Program, host: &Environment) -> Result<Command, Diagnosis> {
    let folder = working_folder(program, host)?;
    let variables = env::for_child(host, &program.env);
    let executable = if program.command.contains('/') {
        PathBuf::from(&program.command)
    } else {
        let path = variables.get(std::ffi::OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), |path| path.as_os_str());
        let found = files::find_executable(&program.command, path, folder.as_deref().unwrap_or(host.folder()));
        found.ok_or_else(|| Diagnosis::not_on_path(&program.command))?
    };
    let arguments = [&program.command].into_iter().chain(&program.args).map(Into::into).collect();
    Ok(Command { executable, arguments, variables, folder })
}

/// `None` if the server is to inherit the folder of the process. Unlike entering it by its path, that also works if the
/// folder has been deleted or the user may not enter it, as after `sudo -u`.
fn working_folder(program: &Program, host: &Environment) -> Result<Option<PathBuf>, Diagnosis> {
    let folder = match &program.cwd {
        Some(cwd) => host.folder().join(cwd),
        None => host.folder().to_owned(),
    };
    if program.cwd.is_none() && !files::can_enter(&folder) && this_process::could_be_in(&folder) {
        Ok(None)
    } else if folder.is_dir() {
        Ok(Some(folder))
    } else {
        Err(Diagnosis::NoFolder(folder))
    }
}
