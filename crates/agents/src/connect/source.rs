//! Reads the servers that are to move out of an agent's file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use cordis_config::read_text;
use cordis_os::Environment;
use serde_json::{Map, Value};

use super::agent::{Agent, Passing};
use super::entry::{is_server_field, is_turned_off};
use super::error::Obstacle;
use super::file::AgentFile;
use crate::client::Client;
use crate::convert::read_entries;
use crate::error::{FileError, ServerError};
use crate::origin::Origin;
use crate::references::{self, Reference};
use crate::scope::{Place, Scope};
use crate::server::Server;
use crate::template::Piece;

/// Settings that stay in the entry, but decide whether it moves and which rows can serve it.
const READ_SETTINGS: [&str; 11] = [
    "disabled",
    "enabled",
    "timeout",
    "tool_timeout_sec",
    "startup_timeout_sec",
    "startup_timeout_ms",
    "includeTools",
    "excludeTools",
    "enabled_tools",
    "disabled_tools",
    "disabledTools",
];

/// Settings for a login that the agent holds, or for a place in which the agent runs the server.
const AGENT_ONLY_FIELDS: [&str; 9] = [
    "headersHelper",
    "http_headers_helper",
    "authProviderType",
    "targetServiceAccount",
    "auth",
    "sandboxEnabled",
    "dev",
    "experimental_environment",
    "environment_id",
];
/// Values with which those fields ask for nothing special.
const ORDINARY_VALUES: [&str; 3] = ["dynamic_discovery", "oauth", "local"];

/// The server of one entry.
pub struct Source {
    pub server: Server,
    /// For each variable that the server's row reads, the text by which the entry has referred to it.
    pub references: BTreeMap<String, String>,
}

/// The name of an entry, and its server or why that cannot move.
pub type NamedSource = (String, Result<Source, Obstacle>);

/// Each of the user's entries.
pub fn read(file: &AgentFile, environment: &Environment) -> Result<Vec<NamedSource>, FileError> {
    let client = file.agent.client();
    // The reader would report the other settings as lost, although they stay where they are.
    let document = file.document_with(file.entries().map(|(name, entry)| (name.clone(), read_part(entry))).collect());
    let document = client.without_projects(&document).unwrap_or(document);
    let origin = Origin {
        file: &file.path,
        project: None,
        current_folder: environment.folder(),
        home: &environment.home().unwrap_or_default(),
        read: read_text,
        is_file: Path::is_file,
    };
    let mut sources = Vec::new();
    for (name, outcome) in read_entries(client, &document, &origin, None, &mut Vec::new())? {
        let source = match (file.entry(&name), outcome) {
            (_, Err(ServerError::OwnGateway)) => Err(Obstacle::RunsGateway),
            (_, Err(error)) if error.is_skip() => continue,
            (None, _) => Err(Obstacle::Nested),
            (Some(entry), Err(_)) if is_turned_off(entry) => Err(Obstacle::TurnedOff),
            (Some(_), Err(error)) => Err(Obstacle::Unreadable(error)),
            (Some(entry), Ok(server)) => {
                let server_name = &server.name.clone();
                let (origin, document) = (&origin, &document);
                let scope = Scope { server_name, origin, project: None, document, entry, place: Place::Other };
                to_source(file.agent, server, &scope)
            }
        };
        sources.push((name, source));
    }
    Ok(sources)
}

fn read_part(entry: &Value) -> Value {
    let fields = entry.as_object().filter(|fields| fields.keys().any(|key| is_server_field(key)));
    let Some(fields) = fields else { return entry.clone() };
    let is_read = |key: &str| is_server_field(key) || READ_SETTINGS.contains(&key);
    Map::from_iter(fields.clone().into_iter().filter(|(key, _)| is_read(key))).into()
}

fn to_source(agent: &Agent, mut server: Server, scope: &Scope) -> Result<Source, Obstacle> {
    let (client, written) = (agent.client(), scope.entry);
    if server.disabled {
        return Err(Obstacle::TurnedOff);
    }
    if let Some(field) = AGENT_ONLY_FIELDS.into_iter().find(|field| needs_agent(field, &written[field])) {
        return Err(Obstacle::NeedsAgent(field));
    }
    let is_fixed = |path: &str| path.starts_with(['/', '~']) || path.starts_with("${userHome}");
    if written["envFile"].as_str().is_some_and(|path| !is_fixed(path)) {
        return Err(Obstacle::EnvFileOfProject);
    }
    server.roots = client.sends_roots();
    let mut spellings = Spellings::new();
    collect_references(written, client, scope, &mut spellings);
    // An entry can pass a variable with only one default. So one that has two is left for the agent to pass by itself.
    let has_two_defaults = |texts: &BTreeSet<String>| texts.len() > 1 && texts.iter().any(|text| text.contains(":-"));
    for (name, _) in spellings.extract_if(.., |_, texts| has_two_defaults(texts)) {
        if !agent.passes_unasked(&name) {
            return Err(Obstacle::TwoDefaults(name));
        }
    }
    let mut references: BTreeMap<_, _> =
        spellings.into_iter().filter_map(|(name, mut texts)| Some((name, texts.pop_first()?))).collect();
    if agent.passing == Passing::EditorReference {
        take_workspace_from_editor(&mut server, &mut references);
    }
    Ok(Source { server, references })
}

fn needs_agent(field: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => !ORDINARY_VALUES.contains(&text.as_str()),
        // As an object, `auth` holds OAuth settings, which a row has too.
        Value::Object(_) => field != "auth",
        other => other == true,
    }
}

/// For each variable, all texts by which an entry refers to it.
type Spellings = BTreeMap<String, BTreeSet<String>>;

fn collect_references(value: &Value, client: &dyn Client, scope: &Scope, found: &mut Spellings) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_references(item, client, scope, found)),
        Value::Object(members) => members.values().for_each(|member| collect_references(member, client, scope, found)),
        Value::String(text) => {
            references::expand(text, |reference| {
                let (Reference::Braced(inside) | Reference::Bare(inside)) = reference else { return None };
                let resolved = client.resolve(reference, scope, &mut Vec::new())?;
                if let [Piece::Variable { name, .. }] = &resolved.pieces[..] {
                    found.entry(name.clone()).or_default().insert(format!("${{{inside}}}"));
                }
                Some(resolved)
            });
        }
        _ => {}
    }
}

/// An editor may start the user's servers in the home folder, so the gateway's folder is not the one that is open.
/// The entry passes that in a variable instead.
fn take_workspace_from_editor(server: &mut Server, references: &mut BTreeMap<String, String>) {
    let values = server.env.iter_mut().chain(&mut server.headers).map(|(_, value)| value);
    let texts = [&mut server.address].into_iter().chain(&mut server.args).chain(&mut server.cwd).chain(values);
    for piece in texts.flat_map(|text| &mut text.pieces) {
        let (name, reference, default) = match piece {
            Piece::CurrentFolder => ("MCP_WORKSPACE_FOLDER", "${workspaceFolder}", "."),
            Piece::CurrentFolderName => ("MCP_WORKSPACE_NAME", "${workspaceFolderBasename}", "workspace"),
            _ => continue,
        };
        *piece = Piece::Variable { name: name.into(), default: Some(default.into()) };
        references.insert(name.into(), reference.into());
    }
}
