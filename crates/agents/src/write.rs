//! Adds servers to a config.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use cordis_config::{ConfigError, Edit, Member, Node, TrustStore, Value, append_rows, is_json, to_yaml};
use cordis_os::Environment;
use tempfile::NamedTempFile;

use crate::error::WriteError;
use crate::file::{LockedFile, private_file};
use crate::secrets::has_secret;
use crate::server::Server;

/// What [`append_servers`] has done.
#[derive(Default)]
pub struct Written {
    /// The servers that now have a row.
    pub added: Vec<Server>,
    /// The names that the config had already.
    pub skipped: Vec<String>,
    /// The name of each server whose row went into a private file, and that file.
    pub private_rows: Vec<(String, PathBuf)>,
    /// Whether a secret was written into the config itself.
    pub holds_new_secrets: bool,
}

/// Who is meant to read a config.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// Those whom its mode allows.
    ByMode,
    /// All who work on its project, whatever its mode: it may be committed.
    Project,
}

/// Appends a row for each server whose name `config` does not have yet. Blocks while another writer has the file.
///
/// `composed` gives the config's rows with its includes. It is called while the file is locked. A project that the file
/// belongs to stays trusted if it was.
pub fn append_servers(
    config: &Path,
    readers: Readers,
    servers: Vec<Server>,
    environment: &Environment,
    composed: impl FnOnce() -> Result<Node, ConfigError>,
) -> Result<Written, WriteError> {
    let config = &environment.folder().join(config);
    let file = LockedFile::open(config)?;
    let mut existing = ExistingRows::default();
    existing.add(&composed()?);
    let may_hold_secrets = readers == Readers::ByMode && file.is_private();

    let mut written = Written::default();
    let mut rows = Vec::new();
    let mut private_files = Vec::new();
    for mut server in servers {
        if let Some(known) = existing.servers.get(&server.name) {
            if server.to_row("").get("config").is_some_and(|config| differ(known, config)) {
                tracing::warn!("{}: the config has another server of this name; rename one to have both", server.name);
            }
            written.skipped.push(server.name);
            continue;
        }
        server.log_notes();
        let row = server.to_row(&existing.take_free_id(&server.name));
        let holds_secret = has_secret(&mut server);
        // JSON has no way to write an expression.
        if (holds_secret && !may_hold_secrets) || (is_json(config) && has_expression(&row)) {
            let text = to_yaml(&Value::List(vec![row]).into());
            let private = write_private_row(&server.name, &text, environment)?;
            rows.push(include(existing.take_free_id(&format!("{}-private", server.name)), private.path()));
            written.private_rows.push((server.name.clone(), private.path().into()));
            private_files.push((private, text));
        } else {
            written.holds_new_secrets |= holds_secret;
            rows.push(row);
        }
        written.added.push(server);
    }
    if !rows.is_empty() {
        let after = file.encode(&append_rows(&file.text, config, &rows)?);
        let new_files = private_files.iter().map(|(private, text)| (private.path(), text.as_bytes())).collect();
        let edit = Edit { file: config, before: file.bytes(), after: &after, new_files };
        match TrustStore::of(environment) {
            Some(store) => store.keep_across(&edit, || file.replace(&after))?,
            None => file.replace(&after)?,
        }
        // Until the config refers to them, a failure removes the private files again.
        for (private, _) in &mut private_files {
            private.disable_cleanup(true);
        }
    }
    Ok(written)
}

fn write_private_row(name: &str, text: &str, environment: &Environment) -> Result<NamedTempFile, WriteError> {
    let folder = environment.config_folder().ok_or(WriteError::NoHome)?;
    private_file(&folder.join("private"), name, text).map_err(|cause| WriteError::PrivateRow { folder, cause })
}

/// A row that includes `path`. With `initial`, the config still loads for others who share it and lack the file.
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

/// Whether two configs are plainly of different servers.
fn differ(known: &Node, new: &Node) -> bool {
    ["command", "args", "url", "cwd"].into_iter().any(|field| {
        let [known, new] = [known, new].map(|config| {
            let nodes = config.get(field).into_iter().flat_map(|node| node.items().iter().chain([node]));
            nodes.filter_map(Node::text).collect::<Vec<_>>()
        });
        known != new
    })
}

#[derive(Default)]
struct ExistingRows {
    ids: HashSet<String>,
    /// The config of each server, by its name.
    servers: HashMap<String, Node>,
}

impl ExistingRows {
    fn add(&mut self, rows: &Node) {
        for row in rows.items() {
            self.ids.extend(row.get("id").and_then(Node::text).map(Into::into));
            if let Some(config) = row.get("config") {
                if let Some(name) = config.get("serverName").and_then(Node::text) {
                    self.servers.insert(name.into(), config.clone());
                }
                // A group has its rows in its config.
                self.add(config);
            }
        }
    }

    fn take_free_id(&mut self, wanted: &str) -> String {
        let mut ids = [wanted.into()].into_iter().chain((2..).map(|count| format!("{wanted}-{count}")));
        ids.find(|id: &String| self.ids.insert(id.clone())).expect("the candidates never end")
    }
}
