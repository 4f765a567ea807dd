//! Carries out the plan for one file. The agent's file is written last, and only for the servers that have worked.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use cordis_agents::append_servers;
use cordis_agents::connect::{AgentFile, ChangeKind, Gateway, LockedRecord, Obstacle, Plan, connect};
use cordis_config::{Sources, Spec};

use super::check::{Attempts, Checker};
use super::setup::{config_of, rows_of};
use crate::sources::read_rows;

/// What has been written besides the entries.
#[derive(Default)]
pub struct Applied {
    pub new_rows: Vec<String>,
    pub stored_secrets: Vec<String>,
    pub backup: Option<PathBuf>,
}

/// Afterwards `plan` has the entries that were written, and lists all others as left.
pub async fn apply(
    gateway: &Gateway,
    record: &mut LockedRecord,
    file: &AgentFile,
    plan: &mut Plan,
) -> anyhow::Result<Applied> {
    let mut applied = Applied::default();
    if plan.changes.is_empty() {
        return Ok(applied);
    }
    ensure!(!file.is_read_only(), "it is read-only; make it writable, or change it where it is generated");

    let trials = Checker { gateway, agent: file.agent, changes: &plan.changes }.try_out(&plan.new_rows).await?;
    leave_failed(plan, &trials);
    plan.new_rows.retain(|row| trials.get(&row.server.name).is_some_and(|it| it.works() || it.is_blocked()));
    write_rows(gateway, plan, &mut applied)?;

    let unchecked = plan.changes.iter().filter(|change| change.kind != ChangeKind::Updated);
    let names = Vec::from_iter(unchecked.map(|change| change.row.clone()).collect::<BTreeSet<_>>());
    let checker = Checker { gateway, agent: file.agent, changes: &plan.changes };
    let attempts = checker.store_catalogs(&names, &rows_of(gateway)?, &trials).await?;
    leave_failed(plan, &attempts);

    if !plan.changes.is_empty() {
        let (backup, outdated) = connect(record, file.agent, &file.path, gateway.config.as_deref(), &plan.changes)?;
        applied.backup = backup;
        plan.changes.retain(|change| !outdated.contains(&change.name));
        plan.left.extend(outdated.into_iter().map(|name| (name, Obstacle::ChangedMeanwhile)));
    }
    Ok(applied)
}

fn leave_failed(plan: &mut Plan, attempts: &Attempts) {
    plan.changes.retain(|change| {
        let Some(failed) = attempts.get(&change.row).filter(|attempt| !attempt.works()) else { return true };
        plan.left.push((change.name.clone(), failed.obstacle(&change.row)));
        false
    });
}

fn write_rows(gateway: &Gateway, plan: &mut Plan, applied: &mut Applied) -> anyhow::Result<()> {
    let config = config_of(gateway)?;
    let environment = &gateway.environment;
    for edit in &plan.row_edits {
        edit.write(environment)?;
    }
    let servers: Vec<_> = plan.new_rows.drain(..).map(|row| row.server).collect();
    if !servers.is_empty() {
        let composed = || {
            let mut files = Sources::default();
            files.begin_load(environment.folder());
            let existing = Some(config.as_path()).filter(|config| !files.is_missing(config));
            read_rows(existing, &mut files, environment).map(Spec::nest)
        };
        let written = append_servers(&config, servers, environment, composed)
            .with_context(|| format!("nothing was added to {}", config.display()))?;
        ensure!(written.skipped.is_empty(), "another program has changed {} meanwhile; try again", config.display());
        applied.new_rows = written.added.into_iter().map(|server| server.name).collect();
        applied.stored_secrets = written.stored_secrets;
    }
    Ok(())
}
