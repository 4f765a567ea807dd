//! What every command shares: finding the config, starting and stopping the host, signals, and the exit status.

mod signals;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Context;
use cordis_config::{Standing, TrustStore};
use cordis_host::{Builder, ConfigError, Host};
use cordis_os::Environment;
use tokio::sync::Mutex;

use self::signals::{Signals, exiting_on_signal};
use crate::exit::Exit;
use crate::sources::{Sources, Trust};
use crate::{bundled, call_record, paths, terminal};

pub struct App {
    pub sources: Sources,
    /// The process's folder and variables, which the libraries are given.
    pub environment: Environment,
    /// Whether the command ends after one piece of work, and so waits for no retry.
    is_one_shot: bool,
    host: OnceLock<Host>,
    signals: Mutex<Signals>,
}

impl App {
    pub fn new(sources: Sources, is_one_shot: bool) -> io::Result<Self> {
        let signals = Mutex::new(Signals::listen()?);
        Ok(Self { sources, environment: Environment::of_process(), is_one_shot, host: OnceLock::new(), signals })
    }

    /// The config that applies outside a trusted project, which need not exist unless it was named.
    pub fn config_path(&self, trust: Trust) -> Option<PathBuf> {
        self.sources.config_path(trust)
    }

    /// Tells a user who may be looking for their own rows that this folder's config is used instead.
    pub fn warn_if_own_config_is_hidden(&self) {
        if let Some(own) = self.config_path(Trust::OnlyNamed).filter(|own| own.exists())
            && self.config_path(Trust::ThisFolder).is_some_and(|used| !cordis_os::files::is_same_path(&used, &own))
            && !self.runs_project_rows()
        {
            tracing::warn!(
                "in this folder, ./{} takes the place of your own {}",
                paths::CONFIG_FILE_NAME,
                own.display()
            );
        }
    }

    /// The project that the command runs in.
    pub fn project(&self) -> &Path {
        cordis_os::folders::project_of(self.environment.folder())
    }

    /// Whether the command runs its project's rows beside the user's, as the project's files are now.
    pub fn runs_project_rows(&self) -> bool {
        self.may_run_project_rows() && self.is_trusted(self.project())
    }

    /// Whether the project with this root is trusted as it is now.
    pub fn is_trusted(&self, project: &Path) -> bool {
        let standing = TrustStore::of(&self.environment).map(|store| store.check(project, |_| {}));
        matches!(standing, Some(Ok(Standing::Trusted(_))))
    }

    fn may_run_project_rows(&self) -> bool {
        self.sources.config.is_none() && !paths::is_user_config(&self.project().join(paths::CONFIG_FILE_NAME))
    }

    pub fn builder(&self, trust: Trust) -> Builder {
        let mut builder = bundled::builder().environment(self.environment.clone());
        // As the first layer it is the outermost, and so also sees the calls that others refuse.
        builder = builder.layer(call_record::get().clone());
        if let Ok(executable) = cordis_os::this_process::executable() {
            builder = builder.background_executable(executable);
        }
        if self.is_one_shot {
            builder = builder.plugin_option(mcp_wire::protocol::ONE_SHOT_OPTION, "");
        }
        let user_config = paths::user_config();
        builder = match (&self.sources.config, &user_config) {
            (Some(named), _) => builder.config(named),
            (None, Some(path)) if path.symlink_metadata().is_ok() => builder.config(path),
            (None, Some(path)) => builder.config_if_present(path),
            (None, None) => builder,
        };
        if self.may_run_project_rows() {
            builder = builder.project(self.project());
        }
        let config = self.config_path(trust);
        if let Some(local) = config.filter(|path| self.sources.config.is_none() && Some(path) != user_config.as_ref()) {
            builder = builder.config_until_trusted(local);
        }
        self.sources.patches.iter().fold(builder, Builder::patch)
    }

    /// Starts the process's one host, which is shut down when the command ends.
    pub fn start(&self, builder: Builder) -> anyhow::Result<&Host> {
        let host = self.reading_config(|| builder.start())?;
        call_record::get().observe(&host);
        Ok(self.host.get_or_init(|| host))
    }

    /// The host, once it has been started.
    pub fn host(&self) -> Option<&Host> {
        self.host.get()
    }

    /// Runs `read` so that Ctrl-C still works if a named file is a pipe or a terminal, which may never end.
    pub fn reading_config<T>(&self, read: impl FnOnce() -> Result<T, ConfigError>) -> anyhow::Result<T> {
        let are_files = self.sources.config.iter().chain(&self.sources.patches).all(|path| path.is_file());
        let outcome = if are_files { read() } else { exiting_on_signal(read)? };
        Ok(outcome?)
    }

    /// Waits for the next SIGINT, SIGTERM or SIGHUP.
    pub async fn signalled(&self) -> Exit {
        self.signals.lock().await.next().await
    }

    /// Runs a command that a signal may stop at any point.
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
    pub async fn finish_with(&self, result: impl AsRef<[u8]> + Send + 'static) -> anyhow::Result<()> {
        let print = tokio::task::spawn_blocking(move || terminal::write_stdout(&result));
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
