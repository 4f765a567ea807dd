//! The rows of the config, and which of them can serve an agent's entry.

use std::collections::{BTreeSet, HashSet};

use cordis_config::{Entry, Node, Spec, Value};
use cordis_secrets::store::Secrets;

use super::row_edit::RowEdit;
use crate::client::NO_CALL_LIMIT_MS;
use crate::names::valid_name;
use crate::secrets::with_stored_values;
use crate::server::{DEFAULT_TIMEOUT_MS, Server};

/// The fields that say which server a row runs. The transport is not among them, as one URL is one server.
const IDENTIFYING_FIELDS: [&str; 7] = ["command", "args", "env", "cwd", "url", "headers", "oauth"];

/// The rows of `mcp-client` in a config, and those that are planned for it.
#[derive(Clone)]
pub struct Rows {
    rows: Vec<Row>,
    /// Each `id` and `serverName`, as `serve` takes either.
    taken_names: HashSet<String>,
    secrets: Secrets,
}

#[derive(Clone)]
pub(super) struct Row {
    /// Its `serverName`.
    pub name: String,
    pub is_disabled: bool,
    entry: Entry,
}

/// What a row needs from whoever starts the gateway.
pub(super) struct Needs {
    pub variables: BTreeSet<String>,
    pub is_remote: bool,
}

impl Rows {
    /// `secrets` are those in the store.
    pub fn new(specs: Vec<Spec>, secrets: Secrets) -> Self {
        let mut rows = Self { rows: Vec::new(), taken_names: HashSet::new(), secrets };
        for spec in specs {
            rows.push(spec.entry, spec.disabled);
        }
        rows
    }

    fn push(&mut self, entry: Entry, is_disabled: bool) {
        self.taken_names.extend(entry.id().map(Into::into));
        if let Some(name) = entry.node.get("config").and_then(|config| config.get("serverName")?.text()) {
            self.taken_names.insert(name.into());
            self.rows.push(Row { name: name.into(), is_disabled, entry });
        }
    }

    /// The `serverName` of the enabled row with this `serverName` or `id`.
    pub fn enabled_name(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|row| !row.is_disabled).map(|row| row.name.as_str())
    }

    /// The `serverName` of each enabled row.
    pub fn enabled_names(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().filter(|row| !row.is_disabled).map(|row| row.name.as_str())
    }

    /// Whether a row's server runs in a background host.
    pub fn is_shared(&self, name: &str) -> bool {
        self.get(name).and_then(|row| row.field("scope")).is_some_and(|scope| scope.text() != Some("client"))
    }

    /// Whether a row starts a program, and does not give it this variable.
    pub fn starts_program_without(&self, name: &str, variable: &str) -> bool {
        let is_given = |row: &Row| row.field("env").is_some_and(|env| env.get(variable).is_some());
        self.get(name).is_some_and(|row| row.field("command").is_some() && !is_given(row))
    }

    /// Of several rows with one `serverName`, the enabled one.
    pub(super) fn get(&self, name: &str) -> Option<&Row> {
        let named = self.rows.iter().filter(|row| row.name == name || row.entry.id() == Some(name));
        named.min_by_key(|row| (row.is_disabled, row.name != name))
    }

    pub(super) fn needs(&self, name: &str) -> Option<Needs> {
        let row = self.get(name)?;
        let mut variables = row.entry.credentials();
        variables.retain(|name| self.secrets.get(name).is_none());
        collect_variables(&row.entry.node, &mut variables);
        Some(Needs { variables, is_remote: row.field("url").is_some() })
    }

    /// A row that runs this server and takes nothing away from its agent, after the edits that come with it.
    /// Roots can widen what a server may touch, so they are added only to a row for which `may_get_roots` holds.
    pub(super) fn share(
        &mut self,
        server: &Server,
        may_get_roots: impl Fn(&str) -> bool,
    ) -> Option<(String, Vec<RowEdit>)> {
        let wanted = server.to_row("");
        let wanted = wanted.get("config")?;
        let fitting = self.rows.iter_mut().filter(|row| {
            let Some(config) = row.entry.node.get("config").filter(|_| !row.is_disabled) else { return false };
            is_same_server(&with_stored_values(config, &self.secrets), wanted)
                && offers_as_much(config, wanted)
                && (!server.roots || row.has_roots() || may_get_roots(&row.name))
        });
        let row = fitting.min_by_key(|row| row.name != server.name)?;

        let mut fields = Vec::new();
        if server.roots && !row.has_roots() {
            fields.push(("roots", "true".to_owned()));
        }
        let timeouts = [("toolCallTimeoutMs", server.call_timeout_ms), ("startupTimeoutMs", server.startup_timeout_ms)];
        for (field, needed) in timeouts {
            if let Some(needed) = needed.filter(|needed| row.timeout_ms(field) < *needed as f64) {
                fields.push((field, needed.to_string()));
            }
        }
        let mut edits = Vec::new();
        for (field, value) in fields {
            let config = &mut row.entry.member_mut("config")?.node;
            let edit = RowEdit { row: row.name.clone(), field, value, file: config.at.file.to_path_buf() };
            edit.apply_to(config);
            edits.push(edit);
        }
        Some((row.name.clone(), edits))
    }

    /// Plans a row for the server, which gets a free name and loses the settings that stay in the agent's entry. In the
    /// row they would also bind the other agents, and go on applying after the user has changed them.
    pub(super) fn add(&mut self, server: &mut Server, agent_id: &str) {
        let with_agent = format!("{}-{agent_id}", server.name);
        let numbered = (2..).map(|count| format!("{with_agent}-{count}"));
        let names = [server.name.clone(), with_agent.clone()].into_iter().chain(numbered);
        let free = names.map(|name| valid_name(&name)).find(|name| !self.taken_names.contains(name));
        server.name = free.expect("the candidates never end");
        server.include_tools = None;
        server.exclude_tools.clear();
        // The limit in the agent's entry stays the one that counts.
        server.call_timeout_ms = server.call_timeout_ms.max(Some(NO_CALL_LIMIT_MS));
        server.startup_timeout_ms.take_if(|millis| *millis <= DEFAULT_TIMEOUT_MS);
        self.push(Entry { node: server.to_row(&server.name) }, false);
    }
}

impl Row {
    fn field(&self, key: &str) -> Option<&Node> {
        self.entry.node.get("config")?.get(key)
    }

    fn has_roots(&self) -> bool {
        self.field("roots").and_then(Node::text) == Some("true")
    }

    /// An expression counts as long enough, because it cannot be raised.
    fn timeout_ms(&self, key: &str) -> f64 {
        let Some(written) = self.field(key) else { return DEFAULT_TIMEOUT_MS as f64 };
        written.text().and_then(|text| text.parse().ok()).unwrap_or(f64::INFINITY)
    }
}

fn is_same_server(config: &Node, wanted: &Node) -> bool {
    IDENTIFYING_FIELDS.iter().all(|field| comparable(config.get(field)) == comparable(wanted.get(field)))
}

/// A value without what makes no difference: the order of keys, quotes around a number, an empty list in place of none,
/// and whether a variable that is passed on may be unset, in which the agents differ.
fn comparable(node: Option<&Node>) -> serde_json::Value {
    match node.map(|node| &node.value) {
        Some(Value::Text(text) | Value::Plain(text)) => text.as_str().into(),
        Some(Value::Expression(source)) => {
            let in_parentheses = source.strip_prefix('(').and_then(|rest| rest.strip_suffix(" ?? '')"));
            let required = source.strip_suffix(" ?? undefined").or(in_parentheses).unwrap_or(source);
            serde_json::json!({"!!js": required})
        }
        Some(Value::List(items)) if !items.is_empty() => items.iter().map(|item| comparable(Some(item))).collect(),
        Some(Value::Map(members)) if !members.is_empty() => {
            members.iter().map(|member| (member.key.clone(), comparable(Some(&member.node)))).collect()
        }
        _ => serde_json::Value::Null,
    }
}

/// Whether a row withholds nothing from its clients that the agent's entry does not.
fn offers_as_much(config: &Node, wanted: &Node) -> bool {
    let already_excluded = wanted.get("excludeTools").map_or(&[][..], Node::items);
    let excludes_more = config.get("excludeTools").is_some_and(|excluded| {
        matches!(excluded.value, Value::Expression(_))
            || excluded.items().iter().any(|it| !already_excluded.contains(it))
    });
    let includes_less = config.get("includeTools").is_some_and(|included| Some(included) != wanted.get("includeTools"));
    !excludes_more && !includes_less && config.get("sandbox").is_none()
}

/// Finds the variables that expressions name, as `process.env.NAME` or `process.env['NAME']`.
fn collect_variables(node: &Node, found: &mut BTreeSet<String>) {
    if let Value::Expression(source) = &node.value {
        for access in source.split("process.env").skip(1) {
            let name = match access.strip_prefix('.') {
                Some(rest) => rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next(),
                None => access.strip_prefix('[').and_then(|rest| rest.split(['\'', '"']).nth(1)),
            };
            found.extend(name.filter(|name| !name.is_empty()).map(String::from));
        }
    }
    for child in node.items().iter().chain(node.members().iter().map(|member| &member.node)) {
        collect_variables(child, found);
    }
}
