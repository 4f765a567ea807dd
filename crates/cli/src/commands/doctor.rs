//! `doctor`: checks the config, the secrets, the servers and the connected agents, and says how to fix each finding.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use anyhow::Context;
use cordis_agents::connect::{AGENTS, Agent, AgentFile, Connection, Problem, Record, inspect};
use cordis_gateway::Catalogs;
use cordis_host::text::safe_line;
use cordis_host::{Host, RowState, RowStatus};
use cordis_pins::{Change, differences};
use cordis_secrets::store::Secrets;
use mcp_wire::protocol::ONE_SHOT_OPTION;

use super::connect::report::direct_in_projects;
use super::connect::setup::{gateway, rows_of};
use super::import::write::shell_quoted;
use crate::app::App;
use crate::bundled;
use crate::exit::Exit;
use crate::paths;
use crate::sources::Trust;
use crate::terminal::Activity;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all is well; 1 there is something to fix.\n\nExample:\n  cordis-mcp doctor")]
pub struct Options {}

#[derive(Default)]
struct Findings {
    text: String,
    problems: usize,
}

impl Findings {
    fn heading(&mut self, heading: &str) {
        self.text += &format!("{}\n", console::style(heading).bold());
    }

    fn fine(&mut self, what: impl Display) {
        self.text += &format!("  {}       {}\n", console::style("ok").green(), safe_line(&what.to_string()));
    }

    fn note(&mut self, what: impl Display) {
        self.text += &format!("  note     {}\n", safe_line(&what.to_string()));
    }

    /// `fix` is left out where `what` names the next step itself.
    fn problem(&mut self, what: impl Display, fix: Option<&str>) {
        self.problems += 1;
        self.text += &format!("  {}  {}\n", console::style("problem").red(), safe_line(&format!("{what:#}")));
        self.text.extend(fix.map(|fix| format!("           Fix: {}\n", safe_line(fix))));
    }
}

pub async fn run(app: &App, Options {}: Options) -> anyhow::Result<Exit> {
    let mut findings = Findings::default();
    let record = Record::read(&app.environment);
    let connections = record.as_ref().map_or(&[][..], |record| &record.connections);

    findings.heading("Config");
    let host = check_config(app, &mut findings);
    findings.heading("Secrets");
    match Secrets::of(&app.environment) {
        Ok(secrets) => findings.fine(format!("{} in the store", secrets.iter().count())),
        Err(error) => findings.problem(error, None),
    }
    if let Some(host) = host {
        findings.heading("Servers");
        let _activity = Activity::new("starting the servers");
        host.all_attempted().await;
        check_rows(app, host, connections, &mut findings);
        check_pins(host, &mut findings).await;
    }
    check_other_configs(app, connections, &mut findings).await?;
    findings.heading("Agents");
    match &record {
        Ok(record) => check_agents(app, record, &mut findings),
        Err(error) => findings.problem(error, None),
    }

    let (summary, exit) = match findings.problems {
        0 => ("All is well.".into(), Exit::Done),
        1 => ("There is 1 problem.".into(), Exit::Failed),
        count => (format!("There are {count} problems."), Exit::Failed),
    };
    app.finish_with(format!("{}\n{summary}\n", findings.text)).await?;
    Ok(exit)
}

/// Starts the rows, unless a whole file has a fault.
fn check_config<'a>(app: &'a App, findings: &mut Findings) -> Option<&'a Host> {
    let host = match app.start(Catalogs::Store.apply(app.builder(Trust::ThisFolder))) {
        Ok(host) => host,
        Err(fault) => {
            findings.problem(fault, Some("correct that file. No row starts until then"));
            return None;
        }
    };
    let runs_project_rows = app.runs_project_rows();
    let config = app.config_path(if runs_project_rows { Trust::OnlyNamed } else { Trust::ThisFolder });
    match config.as_ref().filter(|config| config.exists()) {
        Some(config) => findings.fine(format!("{} loads", shell_quoted(config))),
        None => findings.note("you have no config yet; `cordis-mcp connect` and `cordis-mcp add` make one"),
    }
    if runs_project_rows {
        findings.fine(format!("the project {} is trusted", shell_quoted(app.project())));
    } else if config != app.config_path(Trust::OnlyNamed) {
        findings.note("agents do not get the rows of this folder's config until you run `cordis-mcp trust`");
    }
    Some(host)
}

/// Starts the rows of each config that connected agents use, unless it is the one that applies here.
async fn check_other_configs(app: &App, connections: &[Connection], findings: &mut Findings) -> anyhow::Result<()> {
    let trust = if app.runs_project_rows() { Trust::OnlyNamed } else { Trust::ThisFolder };
    let checked = app.config_path(trust).and_then(|config| config.canonicalize().ok());
    let mut configs: BTreeSet<_> =
        connections.iter().filter_map(|it| it.config.clone().or_else(paths::user_config)).collect();
    configs.retain(|config| config.canonicalize().is_ok_and(|real| Some(real) != checked));
    for config in configs {
        let builder = bundled::builder().environment(app.environment.clone()).plugin_option(ONE_SHOT_OPTION, "");
        let builder = builder.background_executable(cordis_os::this_process::executable()?).config(&config);
        // A config that does not load is reported with the agents that use it.
        let Ok(host) = Catalogs::Store.apply(builder).start() else { continue };
        findings.heading(&format!("Servers in {}", shell_quoted(&config)));
        let _activity = Activity::new("starting the servers");
        host.all_attempted().await;
        check_rows(app, &host, connections, findings);
        check_pins(&host, findings).await;
        host.shutdown().await;
    }
    Ok(())
}

fn check_rows(app: &App, host: &Host, connections: &[Connection], findings: &mut Findings) {
    let rows = host.status();
    if rows.is_empty() {
        findings.note("there are no rows");
    }
    for row in &rows {
        let name = row.public_name();
        let cause = row.error.clone().unwrap_or_else(|| format!("it is {}", row.state));
        let of_agents = connections.iter().filter(|it| it.row == name).flat_map(Connection::variables_of_agent);
        let mut unset = of_agents.filter(|variable| app.environment.var(variable).is_none());
        match row.state {
            state if state.is_healthy() => findings.fine(format!("{name}: {}", tool_count(row.tools))),
            RowState::Disabled | RowState::Idle => findings.note(format!("{name}: {}", row.state)),
            _ => match unset.find(|variable| cause.contains(variable)) {
                Some(variable) => findings.note(format!("{name}: not checked, as only its agent has {variable}")),
                None => findings.problem(format!("{name}: {cause}"), fix_for_row(row, name).as_deref()),
            },
        }
    }
    // A row's status has its own fault. This finds those that belong to no listed row, such as an include's.
    for fault in host.faults() {
        let fault = safe_line(&fault.to_string());
        if !rows
            .iter()
            .filter_map(|row| row.error.as_ref())
            .any(|error| error.contains(&fault) || fault.contains(error))
        {
            findings.problem(fault, Some("correct that place in the config"));
        }
    }
}

/// A pinned row counts as ready, although the calls of a tool that has changed are refused.
async fn check_pins(host: &Host, findings: &mut Findings) {
    for row in host.status().into_iter().filter(|row| row.state.is_healthy()) {
        let name = row.public_name();
        // A lock file that cannot be read has kept the rows from starting, and has been reported.
        let Some(Ok(lock)) = host.lock_file(name).map(|file| cordis_host::read_lock(&file)) else { continue };
        let Some(pinned) = lock.servers.get(name) else { continue };
        let fix = format!("see `cordis-mcp pin --check {name}`; if you trust the server, run `cordis-mcp pin {name}`");
        let present = match host.present_definitions(name).await {
            Ok(present) => present,
            Err(error) => {
                findings.problem(format!("{name}: cannot compare it with its pins: {error}"), Some(&fix));
                continue;
            }
        };
        // A server may list some tools only to an agent, so one that seems gone is no finding.
        let differences = differences(pinned, &present);
        let changes = differences.iter().filter(|difference| !matches!(difference.change(), Change::Removed));
        let changes: Vec<String> = changes.map(ToString::to_string).collect();
        if !changes.is_empty() {
            findings.problem(format!("{name}: it differs from its pins: {}", changes.join("; ")), Some(&fix));
        }
    }
}

fn tool_count(count: usize) -> String {
    if count == 1 { "1 tool".into() } else { format!("{count} tools") }
}

fn fix_for_row(row: &RowStatus, name: &str) -> Option<String> {
    match row.state {
        // Its error says what the user has to do, such as logging in or setting a secret.
        RowState::Blocked => None,
        RowState::Invalid => Some("correct that place in the config, or set the variable that it names".into()),
        RowState::Waiting => Some("fix the row that it waits for, or take that out of its `inject`".into()),
        _ => Some(format!(
            "check its command or address, and see `cordis-mcp logs {name}`; or turn it off with `cordis-mcp disable {name}`"
        )),
    }
}

fn check_agents(app: &App, record: &Record, findings: &mut Findings) {
    let files: BTreeSet<_> = record.connections.iter().map(|it| (&it.agent, &it.file, &it.config)).collect();
    if files.is_empty() {
        findings.note("none is connected; `cordis-mcp connect` moves their servers here");
    }
    for (agent, path, config) in files {
        let outcome = check_file(app, record, agent, path, config.as_deref(), findings);
        if let Err(error) = outcome.with_context(|| format!("cannot check {}", path.display())) {
            findings.problem(error, Some("correct the file that is named"));
        }
    }
    for note in direct_in_projects(AGENTS, record, &app.environment) {
        findings.note(note);
    }
}

fn check_file(
    app: &App,
    record: &Record,
    agent: &str,
    path: &Path,
    config: Option<&Path>,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let agent = Agent::with_id(agent).context("another version of cordis-mcp has connected it")?;
    let file = AgentFile::read(agent, path)?;
    let gateway = gateway(&app.environment, config)?;
    let rows = rows_of(&gateway)?;
    let option = config.map(|config| format!(" --config {}", shell_quoted(config))).unwrap_or_default();
    let connect = format!("`cordis-mcp connect {}{option}`", agent.id);

    let is_here = |it: &&Connection| it.agent == agent.id && it.file == path && it.config.as_deref() == config;
    let problems_before = findings.problems;
    for connection in record.connections.iter().filter(is_here) {
        let Err(problem) = inspect(record, connection, &file, &gateway, &rows) else { continue };
        let disconnect = format!("`cordis-mcp disconnect {}`", agent.id);
        let fix = match &problem {
            Problem::Replaced => Some(format!("run {connect}; or {disconnect}, if the agent is to stay direct")),
            Problem::NoProgram(_) | Problem::NotPassed(_) => Some(format!("run {connect}")),
            Problem::NoRow(_) => Some(format!("remove the entry in the agent; or run {disconnect} and then {connect}")),
            Problem::DisabledRow(row) => {
                Some(format!("run `cordis-mcp enable {row}{option}`, or turn the entry off in the agent"))
            }
            Problem::CannotLaunch(_) => None,
        };
        findings.problem(format!("{}'s entry {}: {problem}", agent.name(), connection.name), fix.as_deref());
    }
    if findings.problems == problems_before {
        findings.fine(format!("{}, in {}", agent.name(), shell_quoted(path)));
    }
    Ok(())
}
