//! Says what `connect` has done with a file, or would do.

use cordis_agents::connect::{
    Agent, AgentFile, Change, ChangeKind, Gateway, NewRow, Obstacle, Plan, ProjectEntries, Record, Rows,
    project_entries,
};
use cordis_agents::move_secrets;
use cordis_config::{Value, to_yaml};
use cordis_host::text::{printable, safe_line};
use cordis_os::Environment;
use cordis_secrets::store::Secrets;

use super::apply::Applied;
use crate::commands::import::write::shell_quoted;

pub fn title(file: &AgentFile) -> String {
    format!("{}, in {}\n", file.agent.name(), shell_quoted(&file.path))
}

/// A line for each entry.
pub fn entries(plan: &Plan, is_dry_run: bool) -> String {
    let mut out = String::new();
    for Change { name, kind, launch, .. } in &plan.changes {
        let what = match (kind, is_dry_run) {
            (ChangeKind::Moved, false) => "now runs",
            (ChangeKind::Moved, true) => "would run",
            (ChangeKind::Added, false) => "added, and runs",
            (ChangeKind::Added, true) => "would be added, and run",
            (ChangeKind::Updated, false) => "updated, and runs",
            (ChangeKind::Updated, true) => "would be updated, and run",
        };
        let passed = Vec::from_iter(launch.variable_names()).join(", ");
        let passing = if passed.is_empty() { passed } else { format!(", passing {passed}") };
        out += &line(&format!("{name}: {what} `cordis-mcp {}`{passing}", launch.args.join(" ")));
    }
    for (name, obstacle) in &plan.left {
        out += &match obstacle {
            Obstacle::Connected => line(&format!("{name}: connected already")),
            _ => line(&format!("{name}: left as it is, because {}", safe_line(&obstacle.to_string()))),
        };
    }
    for edit in &plan.row_edits {
        let gets = if is_dry_run { "would get" } else { "has got" };
        out += &line(&format!("The row {} {gets} `{}: {}`, for this agent.", edit.row, edit.field, edit.value));
    }
    for name in plan.serving_all_rows.iter().filter(|_| !plan.changes.is_empty()) {
        out += &line(&format!("The entry {name} serves all rows, so the agent gets these tools twice; remove it."));
    }
    out
}

pub fn written(applied: &Applied, config: &str) -> String {
    let mut out = String::new();
    if !applied.new_rows.is_empty() {
        out += &line(&format!("New rows in {config}: {}", applied.new_rows.join(", ")));
    }
    if !applied.stored_secrets.is_empty() {
        out += &line(&format!("In your secret store: {}", applied.stored_secrets.join(", ")));
    }
    if let Some(backup) = &applied.backup {
        out += &line(&format!("Backup: {}", shell_quoted(backup)));
    }
    out
}

/// The rows that would be added, with references in place of their secrets.
pub fn planned_rows(new_rows: Vec<NewRow>, config: &str) -> String {
    if new_rows.is_empty() {
        return String::new();
    }
    let mut rows = Vec::new();
    for NewRow { mut server, .. } in new_rows {
        server.log_notes();
        move_secrets(&mut server, &mut Secrets::default(), |_| false);
        rows.push(server.to_row(&server.name));
    }
    let yaml = to_yaml(&Value::List(rows).into());
    let indented = yaml.lines().map(|text| line(&format!("  {text}")));
    line(&format!("Would be added to {config}:")) + &indented.collect::<String>()
}

/// Names the credentials that servers have inherited from the agent, and do not get from us.
pub fn withheld(gateway: &Gateway, file: &AgentFile, plan: &Plan, rows: &Rows) -> String {
    let is_lost = |name: &str| {
        let mut moved = plan.changes.iter().filter(|change| change.kind == ChangeKind::Moved);
        moved.any(|change| rows.starts_program_without(&change.row, name))
    };
    let has_failure = plan.left.iter().any(|(_, obstacle)| matches!(obstacle, Obstacle::ServerFails(_)));
    let mut names = file.agent.withheld_variables(&gateway.environment);
    names.retain(|name| has_failure || is_lost(name));
    if names.is_empty() {
        return String::new();
    }
    let mut out = line(&format!("Servers no longer inherit these credentials: {}", names.join(", ")));
    if let Some(name) = names.iter().find(|name| is_lost(name)) {
        out += &line(&format!("If a server needs one, add `{name}: !!js process.env.{name}` under `env` in its row."));
    }
    if has_failure {
        let example = file.agent.example_of_passing(&names[0]);
        out += &line(&format!("If one has failed for that, add {example} in its entry, and connect again."));
    }
    out
}

/// A note for each project in which one of the agents runs servers directly, and then one on how to move those.
pub fn direct_in_projects(
    agents: impl IntoIterator<Item = &'static Agent>,
    record: &Record,
    environment: &Environment,
) -> Vec<String> {
    let mut notes: Vec<_> =
        agents.into_iter().flat_map(|agent| notes_on_projects(agent, record, environment)).collect();
    if !notes.is_empty() {
        notes.push(HOW_TO_MOVE_PROJECT_SERVERS.into());
    }
    notes
}

fn notes_on_projects(agent: &'static Agent, record: &Record, environment: &Environment) -> Vec<String> {
    let is_connected = |name: &String| record.connections.iter().any(|it| it.agent == agent.id && it.name == *name);
    let describe = |ProjectEntries { project, file, names }| {
        let (project, file, all) = (shell_quoted(&project), shell_quoted(&file), names.join(", "));
        let mut text = format!("{} still runs these directly in {project}, as {file} says: {all}.", agent.name());
        if let Some(name) = names.iter().find(|name| is_connected(name)) {
            text += &format!(" There, {name} takes the place of the connected entry, so its row does not apply.");
        }
        safe_line(&text)
    };
    project_entries(agent, environment).into_iter().map(describe).collect()
}

const HOW_TO_MOVE_PROJECT_SERVERS: &str = "`connect` moves only the servers that you have in all projects, such as \
    those of `claude mcp add --scope user`. To move a project's, run `cordis-mcp import FILE --write` and `cordis-mcp \
    trust` there, and replace each entry's command with `cordis-mcp serve NAME`, where NAME is that of its new row.";

pub fn line(text: &str) -> String {
    format!("  {}\n", printable(text).replace('\n', " "))
}
