//! Which of the user's running hosts a command is meant for: those of its config in its project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::roster::Identity;
use crate::app::App;
use crate::sources::Trust;

/// A host and its socket.
type Listed = (Identity, PathBuf);

/// Those with the same overlays come first, and of those the ones that run all rows. Fails if there is none.
pub fn choose_hosts(app: &App, all: Vec<Listed>) -> anyhow::Result<Vec<Listed>> {
    let config = app.config_path(Trust::ThisFolder).as_deref().map(canonical);
    let runs_project_rows = app.runs_project_rows();
    let has_config = |host: &Identity| {
        if runs_project_rows { host.follows_trust } else { host.config.as_deref().map(canonical) == config }
    };
    let project = app.project().to_string_lossy();
    let is_here = |host: &Identity| host.project.as_deref() == Some(&project);
    // A config that is named, or found in this folder, stands for the project that holds it. It also stands for a host
    // that was given that config outside any Git work tree, as a service is.
    let folder = canonical(app.environment.folder());
    let named = config.as_ref().filter(|config| app.sources.config.is_some() || config.parent() == Some(&folder));
    let is_named = |host: &Identity| {
        named.zip(host.project.as_ref()).is_some_and(|(config, project)| {
            config.starts_with(project) || (!host.follows_trust && !cordis_os::folders::is_git_root(Path::new(project)))
        })
    };

    let (mut hosts, mut others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|(host, _)| is_here(host) && has_config(host));
    if hosts.is_empty() {
        (hosts, others) = others.into_iter().partition(|(host, _)| has_config(host) && is_named(host));
    }
    if hosts.is_empty() {
        let wanted = if runs_project_rows {
            format!("your rows and those of the trusted project {project}")
        } else {
            describe(config.as_deref(), Some(&project))
        };
        return Err(no_host(&wanted, &others));
    }
    let overlays = |patches: &[PathBuf]| patches.iter().map(|path| canonical(path)).collect::<Vec<_>>();
    let own_overlays = overlays(&app.sources.patches);
    hosts.sort_by_cached_key(|(host, _)| (overlays(&host.patches) != own_overlays, host.row.is_some(), host.pid));
    Ok(hosts)
}

fn no_host(wanted: &str, others: &[Listed]) -> anyhow::Error {
    let others = others.iter().map(|(host, _)| describe(host.config.as_deref(), host.project.as_deref()));
    let others = Vec::from_iter(others.collect::<BTreeSet<_>>()).join(", ");
    if others.is_empty() {
        anyhow!("no host is running for {wanted}, or for any other config; `cordis-mcp serve` starts one")
    } else {
        anyhow!(
            "no host is running for {wanted}; to reach one of these, run the command in its project and name its \
             config with --config: {others}"
        )
    }
}

fn describe(config: Option<&Path>, project: Option<&str>) -> String {
    let config = config.map_or("no config".into(), Path::to_string_lossy);
    match project {
        Some(project) => format!("{config} in {project}"),
        None => format!("{config} (a host of an earlier version; restart it)"),
    }
}

fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}
