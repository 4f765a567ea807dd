//! What every command shares: finding the config, starting and stopping the host, signals, and the exit status.

mod signals;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use cordis_mcp::{Builder, ConfigError, Host};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use self::signals::{Signals, exiting_on_signal};
use crate::cli::Sources;
use crate::paths;

pub const LOCAL_CONFIG: &str = "cordis.yml";
/// How long a request to a running host waits for the rows' first attempts. Agents give up on a server after about ten
/// seconds.
pub const START_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Interrupted = 130,
    Terminated = 143,
}

/// Whether `./cordis.yml` is taken without being named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// A person has typed the command in this folder.
    ThisFolder,
    /// An agent may have started it in a stranger's repository.
    OnlyNamed,
}

pub struct App {
    pub sources: Sources,
    host: OnceLock<Host>,
    signals: Mutex<Signals>,
}

impl App {
    pub fn new(sources: Sources) -> io::Result<Self> {
        Ok(Self { sources, host: OnceLock::new(), signals: Mutex::new(Signals::listen()?) })
    }

    /// The config that applies, which need not exist unless it was named.
    pub fn config_path(&self, trust: Trust) -> Option<PathBuf> {
        let local = || {
            Some(Path::new(LOCAL_CONFIG)).filter(|path| trust == Trust::ThisFolder && path.symlink_metadata().is_ok())
        };
        self.sources.config.clone().or_else(|| local().map(Into::into)).or_else(paths::user_config)
    }

    pub fn builder(&self, trust: Trust) -> Builder {
        let builder = match self.config_path(trust) {
            Some(path) if self.sources.config.is_some() || path.symlink_metadata().is_ok() => {
                cordis_mcp::builder().config(path)
            }
            Some(path) => cordis_mcp::builder().config_if_present(path),
            None => cordis_mcp::builder(),
        };
        self.sources.patches.iter().fold(builder, Builder::patch)
    }

    /// Starts the process's one host, which is shut down when the command ends.
    pub fn start(&self, builder: Builder) -> anyhow::Result<&Host> {
        let host = self.reading_config(|| builder.start())?;
        Ok(self.host.get_or_init(|| host))
    }

    /// A file that is named may be a pipe or a terminal, whose end never comes.
    pub fn reading_config<T>(&self, read: impl FnOnce() -> Result<T, ConfigError>) -> anyhow::Result<T> {
        let are_files = self.sources.config.iter().chain(&self.sources.patches).all(|path| path.is_file());
        Ok(if are_files { read() } else { exiting_on_signal(read)? }?)
    }

    /// Waits for the next SIGINT, SIGTERM or SIGHUP.
    pub async fn signalled(&self) -> Exit {
        self.signals.lock().await.next().await
    }

    pub async fn interruptible(&self, command: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
        tokio::select! {
            exit = self.signalled() => Ok(exit),
            outcome = command => outcome,
        }
    }

    /// A signal ends the wait for the servers, which the watchdog then stops. It does not end the wait for a login that
    /// is being renewed: agents routinely send SIGTERM soon after closing our input, and the new token would be lost.
    pub async fn shut_down(&self) {
        if let Some(host) = self.host.get() {
            tokio::select! {
                () = host.shutdown() => {}
                _ = self.signalled() => host.finish_protected_tasks().await,
            }
        }
    }

    /// Prints a command's result, however slow the reader, while its servers stop.
    pub async fn finish_with(&self, result: String) -> anyhow::Result<()> {
        let print = tokio::task::spawn_blocking(move || {
            let mut stdout = crate::sys::Patient(io::stdout().lock());
            stdout.write_all(result.as_bytes()).and_then(|()| stdout.flush())
        });
        if let Some(host) = self.host.get() {
            host.shutdown().await;
        }
        match print.await? {
            // The reader has seen enough, as `head` does.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            printed => printed.context("cannot write the result"),
        }
    }
}
