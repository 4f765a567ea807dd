//! Writes to a config: new servers, or an edited text.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use cordis_config::{
    ConfigError, Edit, Entry, Member, NewText, Node, TrustStore, Value, append_rows, is_json, to_yaml,
};
use cordis_os::Environment;
use cordis_secrets::store::{SecretStore, Secrets};
use tempfile::NamedTempFile;

use crate::error::WriteError;
use crate::file::{LockedFile, private_file};
use crate::secrets::{has_secret, move_secrets, with_stored_values};
use crate::server::Server;

/// What [`append_servers`] has done.
#[derive(Default)]
pub struct Written {
    /// The servers that now have a row.
    pub added: Vec<Server>,
    /// The names that the config had already.
    pub skipped: Vec<String>,
    /// The name of each server whose row a JSON config cannot hold, and the file that the config includes it from.
    pub private_rows: Vec<(String, PathBuf)>,
    /// The names under which the secrets of the added servers are in the store.
    pub stored_secrets: Vec<String>,
}

/// Appends a row for each server whose name `config` does not have yet, and puts its secrets into the store. Blocks while
/// another writer has either file.
///
/// `composed` gives the config's rows with its includes. It is called while the file is locked. A project that the file
/// belongs to stays trusted if it was.
pub fn append_servers(
    config: &Path,
    servers: Vec<Server>,
    environment: &Environment,
    composed: impl FnOnce() -> Result<Node, ConfigError>,
) -> Result<Written, WriteError> {
    let config = &environment.folder().join(config);
    let file = LockedFile::open(config)?;
    let mut existing = ExistingRows::default();
    existing.add(&composed()?);

    let mut written = Written::default();
    let stored = LazyCell::new(|| Secrets::of(environment).unwrap_or_default());
    for server in servers {
        if let Some(known) = existing.servers.get(&server.name) {
            let known = with_stored_values(known, &stored);
            if server.to_row("").get("config").is_some_and(|config| differ(&known, config)) {
                tracing::warn!("{}: the config has another server of this name; rename one to have both", server.name);
            }
            written.skipped.push(server.name);
        } else {
            server.log_notes();
            written.added.push(server);
        }
    }
    if written.added.is_empty() {
        return Ok(written);
    }
    // Servers without secrets do not need the store, so they can be added whatever state it is in.
    if !written.added.iter_mut().any(has_secret) {
        append_added(&file, config, &mut existing, &mut written, environment)?;
        return Ok(written);
    }

    let mut store = SecretStore::of(environment).ok_or(WriteError::NoHome)?.lock()?;
    let secrets_before = store.secrets.clone();
    // A stored secret wins over a variable, and would be given to each row that waits for its name.
    let is_taken = |name: &str| environment.var(name).is_some() || existing.credentials.contains(name);
    for server in &mut written.added {
        written.stored_secrets.extend(move_secrets(server, &mut store.secrets, is_taken));
    }
    // The secrets come first, so that no row is ever without them. After a kill in between, the next run uses them.
    store.save()?;
    if let Err(error) = append_added(&file, config, &mut existing, &mut written, environment) {
        store.secrets = secrets_before;
        let _ = store.save();
        return Err(error);
    }
    Ok(written)
}

/// Writes the rows of `written.added`, and fills in `written.private_rows`.
fn append_added(
    file: &LockedFile,
    config: &Path,
    existing: &mut ExistingRows,
    written: &mut Written,
    environment: &Environment,
) -> Result<(), WriteError> {
    let mut rows = Vec::new();
    let mut private_files = Vec::new();
    for server in &written.added {
        let row = server.to_row(&existing.take_free_id(&server.name));
        // JSON has no way to write an expression.
        if is_json(config) && has_expression(&row) {
            let text = to_yaml(&Value::List(vec![row]).into());
            let private = write_private_row(&server.name, &text, environment)?;
            rows.push(include(existing.take_free_id(&format!("{}-private", server.name)), private.path()));
            written.private_rows.push((server.name.clone(), private.path().into()));
            private_files.push((private, text));
        } else {
            rows.push(row);
        }
    }
    let new_files = private_files.iter().map(|(private, text)| (private.path(), text.as_bytes())).collect();
    replace_keeping_trust(file, config, &append_rows(&file.text, config, &rows)?, new_files, environment)?;
    // Until the config refers to them, a failure removes the private files again.
    for (private, _) in &mut private_files {
        private.disable_cleanup(true);
    }
    Ok(())
}

/// Gives a config the text that an edit has led to. Blocks while another writer has the file. A project that the file
/// belongs to stays trusted if it was.
pub fn rewrite_config(new: &NewText, environment: &Environment) -> Result<(), WriteError> {
    let file = LockedFile::open(&new.file)?;
    if file.text != new.before {
        return Err(WriteError::ChangedMeanwhile);
    }
    replace_keeping_trust(&file, &new.file, &new.after, Vec::new(), environment)
}

/// Gives the config at `path` a new text. `new_files` are those that the text includes and that were just made.
pub(crate) fn replace_keeping_trust(
    file: &LockedFile,
    path: &Path,
    text: &str,
    new_files: Vec<(&Path, &[u8])>,
    environment: &Environment,
) -> Result<(), WriteError> {
    let after = file.encode(text);
    let edit = Edit { file: path, before: file.bytes(), after: &after, new_files };
    match TrustStore::of(environment) {
        Some(store) => store.keep_across(&edit, || file.replace(&after)),
        None => file.replace(&after),
    }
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
    /// The names in their `${credential:NAME}`.
    credentials: HashSet<String>,
}

impl ExistingRows {
    fn add(&mut self, rows: &Node) {
        for row in rows.items() {
            self.ids.extend(row.get("id").and_then(Node::text).map(Into::into));
            self.credentials.extend(Entry { node: row.clone() }.credentials());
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
