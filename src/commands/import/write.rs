//! Adds servers to the user's config and reports it, for `import --write` and `add`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use cordis_agents::{Server, Written, append_servers};
use cordis_mcp::Focus;

use crate::app::App;
use crate::paths;
use crate::sources::Trust;

pub struct Update {
    pub config: PathBuf,
    pub written: Written,
}

pub async fn add_to_config(app: &App, servers: Vec<Server>) -> anyhow::Result<Update> {
    let config = app.config_path(Trust::ThisFolder).context("there is no home folder; name a config with --config")?;
    let config = std::path::absolute(config)?;
    let environment = app.environment.clone();
    let append = move || {
        let dump = || Ok(cordis_mcp::builder().config_if_present(&config).dump()?.yaml);
        let written = append_servers(&config, servers, &environment, dump)
            .with_context(|| format!("nothing was added to {}", config.display()))?;
        anyhow::Ok(Update { config, written })
    };
    // This runs on a thread, so that Ctrl-C ends the wait for another writer.
    let update = tokio::task::spawn_blocking(append).await??;
    if !update.written.added.is_empty() {
        // Loading the config logs what keeps a row from starting, such as an unset variable, while the user is there.
        if let Err(error) = app.start(app.builder(Trust::ThisFolder).focus(Focus::Nothing)) {
            tracing::error!("{error}");
        }
    }
    Ok(update)
}

impl Update {
    pub fn report(&self) -> String {
        let Written { added, skipped, private_rows, holds_new_secrets } = &self.written;
        let config = shell_quoted(&self.config);
        let mut out = String::new();
        if !skipped.is_empty() {
            out += &format!("Skipped {}: {config} has servers of those names.\n", skipped.join(", "));
        }
        if !added.is_empty() {
            let label = |server: &Server| server.name.clone() + if server.disabled { " (disabled)" } else { "" };
            out += &format!("Added {} to {config}.\n", added.iter().map(label).collect::<Vec<_>>().join(", "));
        }
        if *holds_new_secrets {
            out += "That file now holds secrets. Only you can read it; keep it out of version control.\n";
        }
        for (name, file) in private_rows {
            out += &format!("The row of {name} is included from {}, which only you can read.\n", shell_quoted(file));
        }
        // `serve` never takes a config from the current folder unless it is named.
        let is_default = paths::user_config().is_some_and(|default| default == self.config);
        let command = if is_default { "cordis-mcp".into() } else { format!("cordis-mcp --config {config}") };
        out + &format!("Check the servers:    {command} status\nHave your agent run:  {command} serve\n")
    }
}

/// A path as it can be pasted into a shell.
pub fn shell_quoted(path: &Path) -> String {
    let path = cordis_mcp::text::safe_line(&path.to_string_lossy());
    shlex::try_quote(&path).map_or_else(|_| path.clone(), Into::into)
}
