//! `disable`, `enable` and `remove`: change one row in the file that has it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, bail};
use cordis_agents::connect::{Agent, Connection, Record};
use cordis_agents::{WriteError, rewrite_config};
use cordis_config::{Change, Evaluator, RowEditor, Spec, Value};
use cordis_host::Focus;
use cordis_host::text::safe_line;
use cordis_os::Environment;
use cordis_os::files::is_same_path;
use cordis_secrets::store::Secrets;
use mcp_wire::protocol::MCP_CLIENT_NAMES;

use super::import::write::shell_quoted;
use crate::app::App;
use crate::exit::Exit;
use crate::paths::{self, CONFIG_FILE_NAME};
use crate::sources::Trust;

/// How often an edit is derived anew because another writer has changed a file meanwhile.
const MAX_ROUNDS: usize = 100;
/// How `status` shows the id of a project's row if one of the user's has the same.
const PROJECT_PREFIX: &str = "project:";

#[derive(clap::Args)]
pub struct Options {
    /// A serverName, or the id of a row or a group
    name: String,
}

pub async fn run(app: &App, Options { name }: Options, change: Change) -> anyhow::Result<Exit> {
    let environment = app.environment.clone();
    let editor_of = |config| RowEditor::new(config, &app.sources.patches, &MCP_CLIENT_NAMES, &environment);
    let exists = |path: &PathBuf| app.sources.config.is_some() || path.symlink_metadata().is_ok();
    let files = if app.runs_project_rows() {
        vec![paths::user_config().filter(exists), Some(app.project().join(CONFIG_FILE_NAME))]
    } else {
        vec![app.config_path(Trust::ThisFolder).filter(exists)]
    };
    let mut editors: Vec<_> = files.iter().cloned().map(editor_of).collect();
    app.warn_if_own_config_is_hidden();
    let verb = match change {
        Change::Disable => "disable",
        Change::Enable => "enable",
        Change::Remove => "remove",
    };
    let context = format!("cannot {verb} {name}");
    let request = Request { name, change, files, environment };
    // This runs on a thread, so that Ctrl-C ends the wait for another writer.
    let report = tokio::task::spawn_blocking(move || request.carry_out(&mut editors)).await?.context(context)?;
    // A disabled row is not checked. Loading the config logs its faults, while the user is there.
    if change == Change::Enable
        && let Err(error) = app.start(app.builder(Trust::ThisFolder).focus(Focus::Nothing))
    {
        tracing::error!("{error}");
    }
    app.finish_with(report).await?;
    Ok(Exit::Done)
}

struct Request {
    name: String,
    change: Change,
    /// The config, and then the project's own if it is trusted.
    files: Vec<Option<PathBuf>>,
    environment: Environment,
}

impl Request {
    /// There is one editor for each of `files`.
    fn carry_out(&self, editors: &mut [RowEditor]) -> anyhow::Result<String> {
        for _ in 0..MAX_ROUNDS {
            let configs = editors.iter_mut().map(RowEditor::rows).collect::<Result<Vec<_>, _>>()?;
            let files: Vec<_> = editors.iter().map(RowEditor::files).collect();
            let (config, index) = self.find(&configs)?;
            let planned = editors[config].plan(&configs[config], index, self.change);
            if files.iter().any(|files| files.have_changed()) {
                continue;
            }
            let Some(new) = planned? else {
                let state = if self.change == Change::Disable { "disabled" } else { "enabled" };
                return Ok(format!("{} is {state} already.\n", safe_line(&self.name)));
            };
            match rewrite_config(&new, &self.environment) {
                Err(WriteError::ChangedMeanwhile) => continue,
                written => written.with_context(|| format!("{} was not changed", new.file.display()))?,
            }
            let (name, file) = (safe_line(&self.name), shell_quoted(&new.file));
            let row = &configs[config][index];
            return Ok(match self.change {
                Change::Disable => format!("Disabled {name} in {file}.\n{}", self.agents_of(config, row)),
                Change::Enable => format!("Enabled {name} in {file}.\n"),
                Change::Remove => {
                    format!(
                        "Removed {name} from {file}.\n{}{}",
                        self.agents_of(config, row),
                        self.what_remains(&configs, row)
                    )
                }
            });
        }
        bail!("other programs keep changing the config; try again")
    }

    /// The config that has the row, and the row's index in it. As in a host, a `serverName` wins over another row's id.
    fn find(&self, configs: &[Vec<Spec>]) -> anyhow::Result<(usize, usize)> {
        let rows = self.rows_in_force(configs);
        let by_name: Vec<_> = rows.iter().filter(|row| row.server_name.as_ref() == Some(&self.name)).collect();
        let found = match by_name[..] {
            [] => self.find_by_id(&rows)?,
            [only] => only,
            _ => self.choose_among(&by_name)?,
        };
        Ok((found.config, found.index))
    }

    /// The user's rows that no row of the project replaces, and then the project's.
    fn rows_in_force<'a>(&self, configs: &'a [Vec<Spec>]) -> Vec<Row<'a>> {
        let mut rows: Vec<Row> = Vec::new();
        for (config, specs) in configs.iter().enumerate() {
            for (index, spec) in specs.iter().enumerate() {
                let server_name = self.server_name(spec);
                if config > 0 && server_name.is_some() {
                    rows.retain(|earlier| earlier.config == config || earlier.server_name != server_name);
                }
                rows.push(Row { config, index, spec, server_name });
            }
        }
        rows
    }

    fn find_by_id<'a>(&self, rows: &'a [Row<'a>]) -> anyhow::Result<&'a Row<'a>> {
        let projects_id = self.name.strip_prefix(PROJECT_PREFIX);
        let is_named =
            |row: &&Row| row.has_id(&self.name) || (row.config > 0 && projects_id.is_some_and(|id| row.has_id(id)));
        rows.iter().find(is_named).with_context(|| {
            let names: Vec<_> =
                rows.iter().filter_map(|row| row.server_name.as_deref().or(row.spec.entry.id())).collect();
            if names.is_empty() {
                "the config has no rows".into()
            } else {
                format!("no row is called that; there are: {}", names.join(", "))
            }
        })
    }

    /// Rows may share a `serverName` while all but one are disabled.
    fn choose_among<'a>(&self, rows: &[&'a Row<'a>]) -> anyhow::Result<&'a Row<'a>> {
        let enabled = rows.iter().find(|row| !row.spec.disabled);
        let by_id = rows.iter().find(|row| row.has_id(&self.name));
        let chosen = match self.change {
            Change::Disable => enabled.or(rows.first()),
            Change::Enable => enabled.or(by_id),
            Change::Remove => by_id,
        };
        chosen.copied().with_context(|| {
            let describe =
                |row: &&Row| format!("{} at {}", row.spec.entry.id().unwrap_or("one"), row.spec.entry.node.at);
            let places: Vec<_> = rows.iter().map(describe).collect();
            format!("several rows have that serverName ({}); name one by its id", places.join(", "))
        })
    }

    fn server_name(&self, row: &Spec) -> Option<String> {
        let node = row.entry.node.get("config")?.get("serverName")?;
        match &node.value {
            Value::Expression(source) => {
                let value = Evaluator::new(self.environment.clone()).value(source, &node.at).ok()??;
                value.as_str().map(Into::into)
            }
            _ => node.text().map(Into::into),
        }
    }

    /// Names the connected agents whose entries fail without this row.
    fn agents_of(&self, config: usize, row: &Spec) -> String {
        let (Some(file), Some(name)) = (&self.files[config], self.server_name(row)) else { return String::new() };
        let connections = Record::read(&self.environment).map(|record| record.connections).unwrap_or_default();
        let uses_row = |it: &&Connection| {
            it.row == name
                && it.config.clone().or_else(paths::user_config).is_some_and(|used| is_same_path(&used, file))
        };
        let agents = connections.iter().filter(uses_row).filter_map(|it| Agent::with_id(&it.agent));
        let names: BTreeSet<_> = agents.map(Agent::name).collect();
        if names.is_empty() {
            return String::new();
        }
        let names = Vec::from_iter(names).join(", ");
        format!("These agents show it as failed until you remove or turn off their entry: {names}\n")
    }

    /// What the user may not expect to be left after a row is removed.
    fn what_remains(&self, configs: &[Vec<Spec>], removed: &Spec) -> String {
        let mut notes = String::new();
        let others = || configs.iter().flatten().filter(|row| row.entry.node.at != removed.entry.node.at);
        if let Some(name) = self.server_name(removed)
            && let Some(other) = others().find(|row| !row.disabled && self.server_name(row).as_ref() == Some(&name))
        {
            notes += &safe_line(&format!("The row of that name at {} applies now.", other.entry.node.at));
            notes += "\n";
        }
        // Another config may use a secret too, so it is not deleted.
        let stored = Secrets::of(&self.environment).unwrap_or_default();
        for secret in removed.entry.credentials() {
            if stored.get(&secret).is_some() && !others().any(|row| row.entry.credentials().contains(&secret)) {
                notes += &format!("Its secret is still stored. To forget it:  cordis-mcp secret remove {secret}\n");
            }
        }
        notes
    }
}

/// A row that a name may stand for.
struct Row<'a> {
    /// 0 for the config, and 1 for the project's own.
    config: usize,
    /// Its position among the rows of that config.
    index: usize,
    spec: &'a Spec,
    server_name: Option<String>,
}

impl Row<'_> {
    fn has_id(&self, id: &str) -> bool {
        self.spec.entry.id() == Some(id)
    }
}
