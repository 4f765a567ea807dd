//! `connect`: moves agents' servers into rows, and points the agents at them.

mod apply;
mod check;
pub mod report;
pub mod setup;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cordis_agents::connect::{AGENTS, Additions, Agent, AgentFile, Gateway, LockedRecord, Plan, Planner, Record, Rows};

use self::apply::apply;
use self::setup::{agent_parser, config_of, gateway, is_chosen, lock_record, rows_of};
use super::import::write::shell_quoted;
use crate::app::App;
use crate::exit::Exit;
use crate::{logging, terminal};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordis-mcp connect claude-code codex --dry-run")]
pub struct Options {
    /// [default: all that are found]
    #[arg(value_name = "AGENT", value_parser = agent_parser())]
    agents: Vec<&'static Agent>,
    /// Show the changes, but start and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Also give the agents this row; may be repeated
    #[arg(long, value_name = "NAME")]
    add: Vec<String>,
    /// Also give the agents all rows that they do not have
    #[arg(long, conflicts_with = "add")]
    all: bool,
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    ensure!(app.sources.patches.is_empty(), "`connect` writes to one config, and takes no --patch");
    let gateway = gateway(&app.environment, app.sources.config.as_deref())?;
    let additions = match &options.add[..] {
        [] => options.all.then_some(Additions::All),
        names => Some(Additions::Named(names.to_vec())),
    };
    let agents = find_agents(app, &options.agents, additions.is_some())?;
    if agents.is_empty() {
        let advice = "To give an agent its first server, name it: `cordis-mcp connect AGENT --add NAME`";
        let known = Vec::from_iter(AGENTS.iter().map(|agent| agent.id)).join(", ");
        app.finish_with(format!("No agent's config was found. {advice}\nAGENT is one of: {known}\n")).await?;
        return Ok(Exit::Done);
    }
    let mut session = Session {
        rows: rows_of(&gateway)?,
        record: Record::read(&app.environment)?,
        locked: None,
        gateway,
        moved_rows: HashMap::new(),
        has_changes: false,
        has_failures: false,
    };
    session.check_names(&options.add, &agents)?;
    if !options.dry_run {
        session.locked = Some(lock_record(app).await?);
    }

    for (agent, files) in &agents {
        for path in files {
            session.edit(agent, path, None).await;
        }
    }
    // This comes second, so that an agent also gets the rows that the others have just brought.
    for (agent, _) in agents.iter().filter(|_| additions.is_some()) {
        if let Some(path) = agent.main_file(&app.environment) {
            session.edit(agent, &path, additions.as_ref()).await;
        }
    }
    let record = session.locked.as_ref().map_or(&session.record, |locked| &locked.record);
    let direct = report::direct_in_projects(agents.iter().map(|(agent, _)| *agent), record, &app.environment);
    let mut closing = if direct.is_empty() { String::new() } else { direct.join("\n") + "\n\n" };
    closing += match (session.has_changes, options.dry_run) {
        (false, _) => "No agent's file has changed.\n",
        (true, true) => "Nothing was started or written. A server that fails its check would be left as it is.\n",
        (true, false) => "Restart the agents. `cordis-mcp doctor` checks them; `cordis-mcp disconnect` undoes this.\n",
    };
    app.finish_with(closing).await?;
    Ok(if session.has_failures { Exit::Failed } else { Exit::Done })
}

/// The chosen agents with their files. One that was named may lack a file only if it is to get entries.
fn find_agents(app: &App, named: &[&Agent], adds: bool) -> anyhow::Result<Vec<(&'static Agent, Vec<PathBuf>)>> {
    let mut found = Vec::new();
    for agent in AGENTS.iter().filter(|agent| is_chosen(named, agent.id)) {
        let files = agent.files(&app.environment);
        if files.is_empty() && named.is_empty() {
            continue;
        }
        ensure!(
            !files.is_empty() || adds,
            "{} has no config; there is no {}. With --all or --add NAME it gets one",
            agent.name(),
            agent.main_file(&app.environment).unwrap_or_default().display()
        );
        found.push((agent, files));
    }
    Ok(found)
}

struct Session {
    gateway: Gateway,
    /// In a dry run, with the rows that have been planned.
    rows: Rows,
    record: Record,
    /// `None` in a dry run.
    locked: Option<LockedRecord>,
    /// The rows into which each agent's servers have moved, by its id.
    moved_rows: HashMap<&'static str, Vec<String>>,
    has_changes: bool,
    has_failures: bool,
}

impl Session {
    /// Fails unless each name is that of a row, or will be once the agents' servers have moved.
    fn check_names(&self, names: &[String], agents: &[(&'static Agent, Vec<PathBuf>)]) -> anyhow::Result<()> {
        let mut rows = self.rows.clone();
        for (agent, files) in agents.iter().filter(|_| !names.is_empty()) {
            for file in files.iter().filter_map(|path| AgentFile::read(agent, path).ok()) {
                // A file's fault is reported when its turn comes.
                let _ = Planner { gateway: &self.gateway, record: &self.record, rows: &mut rows }.moves(&file, &[]);
            }
        }
        for name in names {
            let config = config_of(&self.gateway)?;
            ensure!(rows.enabled_name(name).is_some(), "{} has no enabled row called {name}", config.display());
        }
        Ok(())
    }

    /// Makes the additions to a file, or without any moves its servers. A failure does not stop the other files.
    async fn edit(&mut self, agent: &'static Agent, path: &Path, additions: Option<&Additions>) {
        let outcome = self.try_edit(agent, path, additions).await;
        match outcome.with_context(|| format!("{} was left as it is", path.display())) {
            // A reader that has gone is no reason to stop half way.
            Ok(report) => _ = terminal::write_stdout(report),
            Err(error) => {
                logging::report_error(&error);
                self.has_failures = true;
            }
        }
    }

    async fn try_edit(
        &mut self,
        agent: &'static Agent,
        path: &Path,
        additions: Option<&Additions>,
    ) -> anyhow::Result<String> {
        if let Some(locked) = &self.locked {
            self.rows = rows_of(&self.gateway)?;
            self.record = locked.record.clone();
        }
        let file = AgentFile::read(agent, path)?;
        let mut plan = self.plan(&file, additions)?;
        if plan.changes.is_empty() && plan.left.is_empty() {
            return Ok(String::new());
        }
        let config = shell_quoted(&config_of(&self.gateway)?);
        let rows = match &mut self.locked {
            Some(locked) => report::written(&apply(&self.gateway, locked, &file, &mut plan).await?, &config),
            None => report::planned_rows(std::mem::take(&mut plan.new_rows), &config),
        };
        self.moved_rows.entry(agent.id).or_default().extend(plan.changes.iter().map(|change| change.row.clone()));
        self.has_changes |= !plan.changes.is_empty();
        self.has_failures |= plan.left.iter().any(|(_, obstacle)| obstacle.is_failure());
        let entries = report::entries(&plan, self.locked.is_none());
        let withheld = report::withheld(&self.gateway, &file, &plan, &self.rows);
        Ok(format!("{}{entries}{rows}{withheld}\n", report::title(&file)))
    }

    fn plan(&mut self, file: &AgentFile, additions: Option<&Additions>) -> anyhow::Result<Plan> {
        let other_paths = file.agent.files(&self.gateway.environment).into_iter().filter(|path| *path != file.path);
        let others: Vec<_> = other_paths.filter_map(|path| AgentFile::read(file.agent, &path).ok()).collect();
        let others: Vec<_> = others.iter().collect();
        let mut planner = Planner { gateway: &self.gateway, record: &self.record, rows: &mut self.rows };
        Ok(match additions {
            Some(wanted) => planner.additions(file, &others, wanted, self.moved_rows.entry(file.agent.id).or_default()),
            None => planner.moves(file, &others)?,
        })
    }
}
