//! Runs a row's secret commands for each start of its server.

use std::sync::Arc;

use super::login::LoginWait;
use super::recorder::Recorder;
use crate::bridge::Server;
use crate::config::{Role, Settings, Start};
use crate::credentials::Resolver;
use crate::failure::Failure;
use crate::oauth::Keeper;

pub struct SecretCommands<'a> {
    server: &'a Server,
    recorder: &'a Recorder<'a>,
    /// `None` for a row without commands, which connects with its own settings.
    resolver: Option<Resolver>,
    /// The settings of the latest start.
    pub settings: Arc<Settings>,
    /// The outcome of a run that was made before its start.
    early_run: Option<Result<(), Failure>>,
}

impl<'a> SecretCommands<'a> {
    pub fn new(server: &'a Server, recorder: &'a Recorder<'a>, resolver: Option<Resolver>) -> Self {
        Self { server, recorder, resolver, settings: Arc::clone(&server.settings), early_run: None }
    }

    /// Runs the commands of the first start early, because their output selects the stored catalogue.
    ///
    /// A `lazy` row must not ask to unlock a vault before it is used. Its catalogue goes by the commands' text instead.
    pub async fn run_before_catalog(&mut self, login: &mut LoginWait) {
        if self.server.settings.start != Start::Lazy {
            self.early_run = Some(self.run(login).await);
        }
    }

    /// The settings to start the server with now.
    pub async fn settings_for_start(&mut self, login: &mut LoginWait) -> Result<&Arc<Settings>, Failure> {
        match self.early_run.take() {
            Some(outcome) => outcome?,
            None => self.run(login).await?,
        }
        Ok(&self.settings)
    }

    async fn run(&mut self, login: &mut LoginWait) -> Result<(), Failure> {
        let Some(resolver) = &self.resolver else { return Ok(()) };
        let Server { settings: own, runtime, .. } = self.server;
        // Boxed, so that it does not enlarge the future of a row without commands.
        let mut fresh = Box::pin(resolver.run_commands(own.startup_timeout, runtime)).await?;
        if fresh.evaluated == self.settings.evaluated {
            return Ok(());
        }
        crate::sharing::assign_role(&mut fresh, runtime);
        if let (Role::Client(shared), Some(followed)) = (&mut fresh.role, own.role.shared_server()) {
            // The row's reporter goes on following the channel that it was made with.
            Arc::get_mut(shared).expect("it has just been made").status = followed.status.clone();
        }
        if own.start != Start::Lazy {
            self.recorder.note_resolved(&fresh);
        }
        // The output may be a part of the address, or the secret of an OAuth client.
        login.keeper = Keeper::new(&fresh, runtime);
        self.settings = Arc::new(fresh);
        Ok(())
    }
}
