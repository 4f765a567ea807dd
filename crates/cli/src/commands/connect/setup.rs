//! What `connect`, `disconnect` and `doctor` share.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cordis_agents::connect::{AGENTS, Agent, Gateway, LockedRecord, Rows};
use cordis_config::Sources;
use cordis_os::Environment;
use cordis_os::files::find_executable;
use cordis_secrets::store::Secrets;

use crate::app::App;
use crate::paths;
use crate::sources::read_rows;

pub fn agent_parser() -> impl TypedValueParser<Value = &'static Agent> {
    let mut ids: Vec<_> = AGENTS.iter().map(|agent| agent.id).collect();
    ids.sort_unstable();
    PossibleValuesParser::new(ids).map(|id| Agent::with_id(&id).expect("clap has checked the id"))
}

/// Whether an agent is among those that were named. With none, all are.
pub fn is_chosen(named: &[&Agent], id: &str) -> bool {
    named.is_empty() || named.iter().any(|agent| agent.id == id)
}

/// This program, serving `config` or else the user's config.
pub fn gateway(environment: &Environment, config: Option<&Path>) -> anyhow::Result<Gateway> {
    let config = config.map(std::path::absolute).transpose()?.filter(|config| !paths::is_user_config(config));
    Ok(Gateway { program: own_path(environment)?, config, environment: environment.clone() })
}

/// The path on the `PATH` if that leads here. A package manager keeps that link across upgrades, but not its target.
fn own_path(environment: &Environment) -> anyhow::Result<PathBuf> {
    let real = std::env::current_exe().and_then(|path| path.canonicalize()).context("cannot find this program")?;
    let listed = find_executable("cordis-mcp", environment.var("PATH").unwrap_or_default(), environment.folder());
    let leads_here = |path: &PathBuf| path.is_absolute() && path.canonicalize().is_ok_and(|target| target == real);
    Ok(listed.filter(leads_here).unwrap_or(real))
}

pub fn config_of(gateway: &Gateway) -> anyhow::Result<PathBuf> {
    gateway.config.clone().or_else(paths::user_config).context("there is no home folder; set HOME")
}

/// The rows that the gateway would have outside a project.
pub fn rows_of(gateway: &Gateway) -> anyhow::Result<Rows> {
    let config = config_of(gateway)?;
    let mut files = Sources::default();
    files.begin_load(gateway.environment.folder());
    let existing = Some(config.as_path()).filter(|config| !files.is_missing(config));
    let specs = read_rows(existing, &mut files, &gateway.environment)?;
    Ok(Rows::new(specs, Secrets::of(&gateway.environment)?))
}

/// The wait runs on a thread, so that Ctrl-C ends it.
pub async fn lock_record(app: &App) -> anyhow::Result<LockedRecord> {
    let environment = app.environment.clone();
    Ok(tokio::task::spawn_blocking(move || LockedRecord::open(&environment)).await??)
}
