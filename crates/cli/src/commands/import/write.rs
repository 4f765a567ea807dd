//! Adds servers to a config and reports it, for `import --write` and `add`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cordis_agents::{Server, Written, append_servers};
use cordis_config::{Sources, Spec};
use cordis_host::Focus;
use cordis_os::folders::project_of;

use crate::app::App;
use crate::bundled;
use crate::paths::{self, CONFIG_FILE_NAME};
use crate::sources::{Trust, read_rows};

/// The config that servers are added to.
pub struct Target {
    /// An absolute path.
    pub config: PathBuf,
    /// The root of the project, if the config was chosen as that project's own.
    project: Option<PathBuf>,
}

impl Target {
    /// The config that was named, else `./cordis.yml`, else the user's. With [`Trust::OnlyNamed`], never the second.
    pub fn usual(app: &App, trust: Trust) -> anyhow::Result<Self> {
        let config = app.config_path(trust).context("there is no home folder; name a config with --config")?;
        let config = std::path::absolute(config)?;
        let is_projects = app.runs_project_rows() && config == app.project().join(CONFIG_FILE_NAME);
        Ok(Self { config, project: is_projects.then(|| app.project().into()) })
    }

    /// The `cordis.yml` of the project that holds `folder`.
    pub fn in_project(folder: &Path) -> anyhow::Result<Self> {
        ensure!(folder.is_dir(), "the project {} is not there; name a config with --config", folder.display());
        let project = project_of(&folder.canonicalize()?).to_owned();
        let config = project.join(CONFIG_FILE_NAME);
        Ok(Self { project: (!paths::is_user_config(&config)).then_some(project), config })
    }
}

pub struct Update {
    pub target: Target,
    pub written: Written,
}

pub async fn add_to_config(app: &App, target: Target, servers: Vec<Server>) -> anyhow::Result<Update> {
    let is_new = !target.config.exists();
    let environment = app.environment.clone();
    let append = move || {
        let config = &target.config;
        let composed = || {
            let mut files = Sources::default();
            files.begin_load(environment.folder());
            let existing = Some(config.as_path()).filter(|config| !files.is_missing(config));
            read_rows(existing, &mut files, &environment).map(Spec::nest)
        };
        let written = append_servers(config, servers, &environment, composed)
            .with_context(|| format!("nothing was added to {}", config.display()))?;
        anyhow::Ok(Update { target, written })
    };
    // This runs on a thread, so that Ctrl-C ends the wait for another writer.
    let update = tokio::task::spawn_blocking(append).await??;
    if !update.written.added.is_empty() {
        log_faults(app, &update.target, is_new);
    }
    Ok(update)
}

/// Loads the config, which logs what keeps a row from starting, such as an unset variable, while the user is there.
fn log_faults(app: &App, target: &Target, is_new: bool) {
    let builder = bundled::builder().environment(app.environment.clone());
    let builder = match &target.project {
        Some(project) if app.is_trusted(project) => builder.project(project),
        // Loading runs the plugin libraries that a config names, and this one may be a stranger's.
        Some(_) if !is_new => return,
        _ => builder.config(&target.config),
    };
    if let Err(error) = app.start(builder.focus(Focus::Nothing)) {
        tracing::error!("{error}");
    }
}

/// What was written, and then what to do next. That is told for the last update.
pub fn report(app: &App, updates: &[Update]) -> String {
    let next_steps = updates.last().map(|update| next_steps(app, update));
    updates.iter().map(describe).chain(next_steps).collect()
}

fn describe(update: &Update) -> String {
    let Written { added, skipped, private_rows, stored_secrets } = &update.written;
    let config = shell_quoted(&update.target.config);
    let mut out = String::new();
    if !skipped.is_empty() {
        out += &format!("Skipped {}: {config} has servers of those names.\n", skipped.join(", "));
    }
    if !added.is_empty() {
        let label = |server: &Server| server.name.clone() + if server.disabled { " (disabled)" } else { "" };
        out += &format!("Added {} to {config}.\n", added.iter().map(label).collect::<Vec<_>>().join(", "));
    }
    if !stored_secrets.is_empty() {
        let names = stored_secrets.join(", ");
        out += &format!("The secrets {names} are in your secret store; the config only names them.\n");
    }
    for (name, file) in private_rows {
        out += &format!("The row of {name} is included from {}, which only you can read.\n", shell_quoted(file));
    }
    out
}

fn next_steps(app: &App, Update { target, written }: &Update) -> String {
    let mut out = String::new();
    let mut command = String::from("cordis-mcp");
    match &target.project {
        Some(project) if app.is_trusted(project) => {
            out += &format!("The project is still trusted. In {}:\n", shell_quoted(project));
        }
        Some(project) => {
            let project = shell_quoted(project);
            out += &format!("Review that file, and then let its rows run:  cordis-mcp trust {project}\n");
            out += &format!("After that, in {project}:\n");
        }
        None if paths::is_user_config(&target.config) => {}
        // `serve` never takes an untrusted config from the current folder unless it is named.
        None => command += &format!(" --config {}", shell_quoted(&target.config)),
    }
    out += &format!("Check the servers:    {command} status\n");
    // `connect` knows nothing of a project's rows.
    if target.project.is_none() {
        let name = if let [only] = &written.added[..] { &only.name } else { "NAME" };
        out += &format!("Give an agent one:    {command} connect AGENT --add {name}\n");
    }
    out += &format!("An entry for all:     {command} serve\n");
    out + "`status` also fills the stored catalogue, so that agents have the tools at once when they start.\n"
}

/// A path as it can be pasted into a shell.
pub fn shell_quoted(path: &Path) -> String {
    let path = cordis_host::text::safe_line(&path.to_string_lossy());
    shlex::try_quote(&path).map_or_else(|_| path.clone(), Into::into)
}
