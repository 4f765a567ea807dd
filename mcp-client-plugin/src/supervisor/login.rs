//! Waits while a row needs a login.

use std::sync::Arc;
use std::time::Duration;

use host_abi::State;

use super::status::Reporter;
use crate::backoff::Backoff;
use crate::bridge::Server;
use crate::failure::LoginNeeded;
use crate::oauth::Keeper;

/// A blocked row still tries at least this often, in case the server has refused it by mistake.
const MAX_DELAY: Duration = Duration::from_secs(300);

pub struct LoginWait {
    pub keeper: Option<Arc<Keeper>>,
    /// These attempts cost no budget.
    backoff: Backoff,
}

impl LoginWait {
    pub fn new(server: &Server) -> Self {
        let backoff = Backoff::new(server.settings.reconnect.initial_delay_ms.0, MAX_DELAY);
        Self { keeper: Keeper::new(&server.settings, &server.runtime), backoff }
    }

    /// Returns when another attempt is worth making. The row stays blocked during that attempt.
    pub async fn wait(&mut self, need: &LoginNeeded, server: &Server, reporter: &Reporter) {
        if reporter.state() != State::Blocked {
            tracing::warn!("{}: {need}", server.settings.server_name);
            self.backoff.reset();
        }
        reporter.edit(|status| status.error = Some(need.to_string()));
        reporter.report(State::Blocked, None, None);
        let keeper = self.keeper.as_ref().expect("only a row with a token keeper asks for a login");
        tokio::select! {
            () = keeper.logged_in(need) => {}
            () = server.runtime.sleep(self.backoff.next_delay()), if server.settings.reconnect.enabled => {}
        }
    }
}
