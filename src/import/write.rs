//! Adds servers to the user's config.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use cordis_mcp::Focus;
use cordis_mcp::config::{Member, Node, Value, append_rows, is_json, parse, to_yaml};

use super::convert::{Server, has_secret};
use super::file::{LockedFile, private_file};
use super::{shown, tell_notes};
use crate::app::{App, Trust};
use crate::paths;

#[derive(Default)]
pub struct Written {
    pub config: PathBuf,
    added: Vec<String>,
    /// The servers whose names the config has already.
    pub skipped: Vec<String>,
    /// The rows that went into a file of their own.
    apart: Vec<(String, PathBuf)>,
    holds_new_secrets: bool,
}

pub async fn write(app: &App, servers: Vec<Server>) -> anyhow::Result<Written> {
    let config = app.config_path(Trust::ThisFolder).context("there is no home folder; name a config with --config")?;
    let config = std::path::absolute(config)?;
    // On a thread, so that Ctrl-C ends the wait for another writer.
    let append = move || append(&config, servers).with_context(|| format!("nothing was added to {}", config.display()));
    let written = tokio::task::spawn_blocking(append).await??;
    if !written.added.is_empty() {
        // Logs what keeps a row from starting, such as an unset variable, while the user is there to read it.
        if let Err(fault) = app.start(app.builder(Trust::ThisFolder).focus(Focus::Nothing)) {
            tracing::error!("{fault}");
        }
    }
    Ok(written)
}

fn append(config: &Path, servers: Vec<Server>) -> anyhow::Result<Written> {
    let file = LockedFile::open(config)?;
    let mut taken = Taken::default();
    taken.note(&parse(&cordis_mcp::builder().config_if_present(config).dump()?.yaml, config)?);
    let mut written = Written { config: config.into(), ..Written::default() };
    let (mut rows, mut own_files) = (Vec::new(), Vec::new());
    for mut server in servers {
        if let Some(there) = taken.servers.get(&server.name) {
            if server.to_row("").get("config").is_some_and(|config| differ(there, config)) {
                tracing::warn!("{}: the config has another server of this name; rename one to have both", server.name);
            }
            written.skipped.push(server.name);
            continue;
        }
        tell_notes(&server);
        let (row, is_secret) = (server.to_row(&taken.free_id(&server.name)), has_secret(&mut server));
        // JSON has no way to write an expression.
        if (is_secret && !file.is_private()) || (is_json(config) && has_expression(&row)) {
            let folder = cordis_os::Environment::of_process()
                .config_folder()
                .context("there is no home folder to keep a private row in")?;
            let own = private_file(&folder.join("private"), &server.name, &to_yaml(&Value::List(vec![row]).into()))
                .with_context(|| format!("cannot keep a private row in {}", folder.display()))?;
            rows.push(include(taken.free_id(&format!("{}-private", server.name)), own.path()));
            written.apart.push((server.name.clone(), own.path().into()));
            own_files.push(own);
        } else {
            written.holds_new_secrets |= is_secret;
            rows.push(row);
        }
        written.added.push(if server.disabled { format!("{} (disabled)", server.name) } else { server.name });
    }
    if !rows.is_empty() {
        let text = append_rows(&file.text, config, &rows)?;
        file.replace(&text)?;
        own_files.iter_mut().for_each(|own| own.disable_cleanup(true));
    }
    Ok(written)
}

/// With `initial`, the config still loads for others who share it and lack the file.
fn include(id: String, path: &Path) -> Node {
    let path = Value::Text(path.to_string_lossy().into());
    let config = vec![Member::new("path", path), Member::new("initial", Value::List(Vec::new()))];
    let fields =
        [("id", Value::Text(id)), ("name", Value::Text("cordis:include".into())), ("config", Value::Map(config))];
    Value::Map(fields.map(|(key, value)| Member::new(key, value)).into()).into()
}

fn has_expression(node: &Node) -> bool {
    matches!(node.value, Value::Expression(_))
        || node.items().iter().chain(node.members().iter().map(|member| &member.node)).any(has_expression)
}

/// Whether two configs are plainly of different servers. What a dump has masked may be anything.
fn differ(dumped: &Node, new: &Node) -> bool {
    ["command", "args", "url", "cwd"].into_iter().any(|field| {
        let [dumped, new] = [dumped, new].map(|config| {
            let nodes = config.get(field).into_iter().flat_map(|node| node.items().iter().chain([node]));
            nodes.filter_map(Node::text).collect::<Vec<_>>()
        });
        dumped != new && !dumped.iter().any(|text| text.contains(cordis_secrets::credentials::MASK))
    })
}

#[derive(Default)]
struct Taken {
    ids: HashSet<String>,
    /// The config of each server, by its name.
    servers: HashMap<String, Node>,
}

impl Taken {
    fn note(&mut self, rows: &Node) {
        for row in rows.items() {
            self.ids.extend(row.get("id").and_then(Node::text).map(Into::into));
            if let Some(config) = row.get("config") {
                self.servers
                    .extend(config.get("serverName").and_then(Node::text).map(|name| (name.into(), config.clone())));
                self.note(config);
            }
        }
    }

    fn free_id(&mut self, wanted: &str) -> String {
        let mut ids = [wanted.into()].into_iter().chain((2..).map(|count| format!("{wanted}-{count}")));
        ids.find(|id: &String| self.ids.insert(id.clone())).expect("there is no end")
    }
}

impl Written {
    pub fn report(&self) -> String {
        let (config, mut out) = (shown(&self.config), String::new());
        if !self.skipped.is_empty() {
            let _ = writeln!(out, "Skipped {}: {config} has servers of those names.", self.skipped.join(", "));
        }
        if !self.added.is_empty() {
            let _ = writeln!(out, "Added {} to {config}.", self.added.join(", "));
        }
        if self.holds_new_secrets {
            out.push_str("That file now holds secrets. Only you can read it; keep it out of version control.\n");
        }
        for (name, file) in &self.apart {
            let _ = writeln!(out, "The row of {name} is included from {}, which only you can read.", shown(file));
        }
        // `serve` never takes a config from the current folder unless it is named.
        let is_default = paths::user_config().is_some_and(|default| default == self.config);
        let command = if is_default { "cordis-mcp".into() } else { format!("cordis-mcp --config {config}") };
        out + &format!("Check the servers:    {command} status\nHave your agent run:  {command} serve\n")
    }
}
