//! `trust`: approves the content of a project's `cordis.yml`, or takes that back.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cordis_config::{Node, Snapshot, Sources, Spec, TrustStore};
use cordis_host::text::safe_line;
use cordis_os::Environment;
use cordis_os::folders::project_of;

use super::import::write::shell_quoted;
use crate::app::App;
use crate::exit::Exit;
use crate::paths::{self, CONFIG_FILE_NAME};
use crate::sources::read_rows;

#[derive(clap::Args)]
pub struct Options {
    /// A folder in the project [default: the current folder]
    dir: Option<PathBuf>,
    /// Take the approval back
    #[arg(long)]
    revoke: bool,
}

pub async fn run(app: &App, Options { dir, revoke }: Options) -> anyhow::Result<Exit> {
    ensure!(
        app.sources.config.is_none() && app.sources.patches.is_empty(),
        "`trust` is about a project's own {CONFIG_FILE_NAME}, so it takes no --config or --patch; name the project's folder"
    );
    let environment = app.environment.clone();
    let store = TrustStore::of(&environment).context("there is no home folder; set HOME or XDG_STATE_HOME")?;
    let folder: PathBuf = environment.folder().join(dir.unwrap_or_default()).components().collect();
    let folder = match folder.canonicalize() {
        Ok(folder) => folder,
        // A project that has been deleted may be cloned again.
        Err(_) if revoke => return finish(app, move || take_back(&store, &folder)).await,
        Err(error) => return Err(error).with_context(|| format!("cannot find {}", folder.display())),
    };
    ensure!(folder.is_dir(), "{} is not a folder; name the project's folder", folder.display());
    let project = project_of(&folder).to_owned();
    finish(app, move || if revoke { take_back(&store, &project) } else { approve(&store, &project, &environment) })
        .await
}

/// Runs `change` on a thread, so that Ctrl-C ends the wait for another writer, and prints its report.
async fn finish(app: &App, change: impl FnOnce() -> anyhow::Result<String> + Send + 'static) -> anyhow::Result<Exit> {
    let report = tokio::task::spawn_blocking(change).await??;
    app.finish_with(report).await?;
    Ok(Exit::Done)
}

fn take_back(store: &TrustStore, project: &Path) -> anyhow::Result<String> {
    let shown = shell_quoted(project);
    if store.revoke(project)? {
        Ok(format!("The project {shown} is no longer trusted.\n"))
    } else {
        Ok(format!("The project {shown} was not trusted.\n"))
    }
}

fn approve(store: &TrustStore, project: &Path, environment: &Environment) -> anyhow::Result<String> {
    let config = project.join(CONFIG_FILE_NAME);
    ensure!(config.exists(), "the project {} has no {CONFIG_FILE_NAME} to trust", project.display());
    ensure!(!paths::is_user_config(&config), "{} is your own config, which needs no trust", config.display());

    let mut files = Sources::default();
    files.begin_load(environment.folder());
    files.add_project(Snapshot::recording(project));
    let rows = read_rows(None, &mut files, environment).context("the project was not trusted")?;
    let snapshot = files.take_project().expect("the project was added above");
    store.trust(&snapshot)?;

    let mut report = format!("Trusted the project {}, with these files as they are now:\n", shell_quoted(project));
    for file in snapshot.files() {
        report += &format!("  {}\n", shell_quoted(file.strip_prefix(project).unwrap_or(file)));
    }
    let names: Vec<_> = rows.iter().filter(|row| !row.is_group && !row.entry.is_include()).map(name_of).collect();
    if !names.is_empty() {
        report += &format!("There, these rows now join yours: {}.\n", safe_line(&names.join(", ")));
    }
    Ok(report + "After a change to any of these files, run `cordis-mcp trust` again.\n")
}

fn name_of(row: &Spec) -> String {
    let server_name = row.entry.node.get("config").and_then(|config| config.get("serverName")).and_then(Node::text);
    let name = server_name.or(row.entry.id()).unwrap_or(row.entry.name());
    if row.disabled { format!("{name} (disabled)") } else { name.into() }
}
