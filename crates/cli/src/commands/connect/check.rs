//! Starts servers with the variables that their agent would give the gateway, to see that they work, and to store their
//! catalogues.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use cordis_agents::connect::{Agent, Change, Gateway, NewRow, Obstacle, Rows};
use cordis_config::{Value, to_yaml};
use cordis_gateway::Catalogs;
use cordis_host::text::safe_line;
use cordis_host::{Builder, Focus, RowState, RowStatus};
use futures_util::future::join_all;
use mcp_wire::protocol::{ONE_SHOT_OPTION, catalogs};

use super::setup::config_of;
use crate::bundled;
use crate::logging;
use crate::terminal::{Activity, write_stderr};

/// A server that needs its folder may hang without it, and its row may allow a start far more time than this.
const EMPTY_FOLDER_TIMEOUT: Duration = Duration::from_secs(60);
/// Stands for a file's name in the faults of rows that are only tried.
const TRIAL_CONFIG_NAME: &str = "<new rows>";

/// The outcome of a row's first attempt.
pub struct Attempt {
    status: RowStatus,
    tools: Vec<String>,
}

/// By the row's `serverName`.
pub type Attempts = HashMap<String, Attempt>;

impl Attempt {
    pub fn works(&self) -> bool {
        self.status.state.is_healthy()
    }

    /// Such a row is written all the same, because `login` needs it.
    pub fn is_blocked(&self) -> bool {
        self.status.state == RowState::Blocked
    }

    pub fn obstacle(&self, row: &str) -> Obstacle {
        let cause = self.status.error.clone().unwrap_or_else(|| format!("its row is {}", self.status.state));
        // The user never sees the text of a trial, so a line and a column in it are of no help.
        let after_place = cause.split_once(TRIAL_CONFIG_NAME).and_then(|(_, rest)| rest.split_once(": "));
        let cause = after_place.map_or(cause.as_str(), |(_, fault)| fault).to_owned();
        if self.is_blocked() { Obstacle::Blocked { row: row.into(), cause } } else { Obstacle::ServerFails(cause) }
    }
}

pub struct Checker<'a> {
    pub gateway: &'a Gateway,
    pub agent: &'static Agent,
    /// The entries that are to be written.
    pub changes: &'a [Change],
}

impl Checker<'_> {
    /// Tries rows that are not in the config yet, in the current folder. Nothing is stored.
    pub async fn try_out(&self, new_rows: &[NewRow]) -> anyhow::Result<Attempts> {
        let text = to_yaml(&Value::List(new_rows.iter().map(|row| row.trial.clone()).collect()).into());
        let builder = self.builder(self.gateway.environment.folder()).config_text(TRIAL_CONFIG_NAME, text);
        attempt(builder, new_rows.iter().map(|row| row.server.name.clone()).collect(), "Checking", Duration::MAX).await
    }

    /// Starts rows of the config, and stores their catalogues. `trials` has the earlier attempts of the new ones.
    ///
    /// The agent's first start may be in any project, so the servers are asked in an empty folder, and their answers are
    /// stored for all. A server that fails there, or offers other tools, is asked in the current folder instead.
    pub async fn store_catalogs(&self, names: &[String], rows: &Rows, trials: &Attempts) -> anyhow::Result<Attempts> {
        let config = config_of(self.gateway)?;
        let storing = |folder: &Path| Catalogs::Store.apply(self.builder(folder)).config(&config);

        let empty_folder = tempfile::Builder::new().prefix("cordis-mcp-connect-").tempdir()?;
        let builder = storing(empty_folder.path()).plugin_option(catalogs::ANY_FOLDER_OPTION, "");
        let unshared = names.iter().filter(|name| !rows.is_shared(name)).cloned().collect();
        let mut attempts = attempt(builder, unshared, "Storing the catalogues of", EMPTY_FOLDER_TIMEOUT).await?;

        attempts.retain(|name, it| it.works() && trials.get(name).is_none_or(|trial| trial.tools == it.tools));
        let others = names.iter().filter(|name| !attempts.contains_key(*name)).cloned().collect();
        let builder = storing(self.gateway.environment.folder());
        let builder = builder.background_executable(cordis_os::this_process::executable()?);
        attempts.extend(attempt(builder, others, "Checking, in this folder,", Duration::MAX).await?);
        Ok(attempts)
    }

    fn builder(&self, folder: &Path) -> Builder {
        let launches: Vec<_> = self.changes.iter().map(|change| &change.launch).collect();
        let environment = self.gateway.environment_under(self.agent, &launches, folder);
        bundled::builder().environment(environment).plugin_option(ONE_SHOT_OPTION, "")
    }
}

/// Starts the rows side by side, waits up to `limit` for their first attempts, and ends them again.
async fn attempt(builder: Builder, names: Vec<String>, doing: &str, limit: Duration) -> anyhow::Result<Attempts> {
    if names.is_empty() {
        return Ok(Attempts::new());
    }
    // The report has each cause. The log would repeat it, and complain of other rows that this agent will never start.
    let _quiet = (!tracing::enabled!(tracing::Level::DEBUG)).then(logging::mute);
    write_stderr(&format!("{doing} {}\n", safe_line(&names.join(", "))));
    let _activity = Activity::new("waiting for the servers");
    let host = &builder.focus(Focus::Rows(names.clone())).start()?;
    let attempts = join_all(names.into_iter().map(|name| async move {
        let _ = tokio::time::timeout(limit, host.attempted(&name)).await;
        let tools = host.tools_of(&name).iter().map(|tool| tool.name().to_owned()).collect();
        let attempt = Attempt { status: host.row(&name)?, tools };
        let outcome = if attempt.works() { "answers" } else { "does not start" };
        write_stderr(&format!("  {} {outcome}\n", safe_line(&name)));
        anyhow::Ok((name, attempt))
    }));
    let attempts = attempts.await;
    host.shutdown().await;
    attempts.into_iter().collect()
}
