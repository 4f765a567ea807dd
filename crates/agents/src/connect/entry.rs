//! The two forms of an entry: as the user has written it, and pointed at the gateway.

use std::path::Path;

use serde_json::{Map, Value};

use super::agent::Agent;
use super::launch::{Launch, Passed};

/// The fields that say which server it is and how to reach it. They move into the row; all others stay in the entry.
const SERVER_FIELDS: [&str; 21] = [
    "type",
    "transport",
    "command",
    "args",
    "env",
    "environment",
    "env_vars",
    "envFile",
    "cwd",
    "url",
    "httpUrl",
    "serverUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
    "oauth",
    "oauth_resource",
    "auth",
    "scopes",
];
const NAME_LIST: &str = "env_vars";

pub fn is_server_field(key: &str) -> bool {
    SERVER_FIELDS.contains(&key)
}

pub fn is_turned_off(entry: &Value) -> bool {
    entry["disabled"] == true || entry["enabled"] == false
}

/// Whether two entries describe the same server, whatever their other settings are.
pub fn have_same_server(one: &Value, other: &Value) -> bool {
    SERVER_FIELDS.iter().all(|key| one[key] == other[key])
}

/// The program of a local entry, and then its arguments.
pub fn command_line(entry: &Value) -> Vec<&str> {
    let parts = [&entry["command"], &entry["args"]].into_iter();
    let words = parts.flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
    words.filter_map(Value::as_str).collect()
}

/// Whether the entry has a server of its own other than `cordis-mcp serve`. Some only change another entry's settings.
pub fn is_direct(entry: &Value) -> bool {
    let mut from_gateway = command_line(entry).into_iter().skip_while(|word| !is_named_like_gateway(word));
    let has_server = ["command", "url", "httpUrl"].iter().any(|key| !entry[key].is_null());
    has_server && !is_turned_off(entry) && !from_gateway.any(|word| word == "serve")
}

fn is_named_like_gateway(word: &str) -> bool {
    Path::new(word).ends_with("cordis-mcp")
}

/// The arguments after `serve`, if the entry runs that. `known_program` counts as cordis-mcp, whatever its name.
pub fn serve_arguments<'a>(entry: &'a Value, known_program: &str) -> Vec<&'a str> {
    let is_gateway = |word: &str| word == known_program || is_named_like_gateway(word);
    let from_program = command_line(entry).into_iter().skip_while(|word| !is_gateway(word));
    from_program.skip_while(|word| *word != "serve").skip(1).collect()
}

/// The entry with the gateway in place of its server. `original` is null for a new entry.
pub fn connected(agent: &Agent, original: &Value, launch: &Launch) -> Value {
    let mut fields = Map::new();
    if agent.local_type.is_some() || original.get("type").is_some() {
        fields.insert("type".into(), agent.local_type.unwrap_or("stdio").into());
    }
    if agent.has_command_list {
        fields.insert("command".into(), [&launch.program].into_iter().chain(&launch.args).cloned().collect());
    } else {
        fields.insert("command".into(), launch.program.clone().into());
        fields.insert("args".into(), launch.args.clone().into());
    }
    with_server_fields(original, &updated(agent, &fields.into(), launch))
}

/// A connected entry with the program of `launch`, and with those of its variables that it lacks.
pub fn updated(agent: &Agent, entry: &Value, launch: &Launch) -> Value {
    let mut entry = entry.clone();
    let program = launch.program.clone().into();
    match &mut entry["command"] {
        Value::Array(words) if !words.is_empty() => words[0] = program,
        command => *command = program,
    }
    for (name, passed) in &launch.variables {
        match passed {
            _ if passes(agent, &entry, name) => {}
            Passed::Value(text) | Passed::Reference(text) => set_variable(agent, &mut entry, name, text.clone().into()),
            Passed::ByName => add_to_name_list(&mut entry, name.clone().into()),
        }
    }
    entry
}

/// Whether an entry gives its program this variable.
pub fn passes(agent: &Agent, entry: &Value, name: &str) -> bool {
    entry[agent.env_key].get(name).is_some() || name_list(entry).any(|item| item == name || item["name"] == name)
}

/// `current` with the server of `original`. What the user has added to the gateway's entry since it was `written`, such
/// as a variable, is given to a local server, which has inherited it so far.
pub fn restored(agent: &Agent, original: &Value, written: &Value, current: &Value) -> Value {
    let mut entry = with_server_fields(current, original);
    if original.get("command").is_none() {
        return entry;
    }
    for (name, value) in current[agent.env_key].as_object().into_iter().flatten() {
        if written[agent.env_key].get(name) != Some(value) {
            set_variable(agent, &mut entry, name, value.clone());
        }
    }
    for item in name_list(current).filter(|item| !name_list(written).chain(name_list(original)).any(|it| it == *item)) {
        add_to_name_list(&mut entry, item.clone());
    }
    for key in ["cwd", "envFile"] {
        if let Some(value) = current.get(key).filter(|_| original.get(key).is_none()) {
            entry[key] = value.clone();
        }
    }
    entry
}

/// `entry` with the server fields of `source` where its own began.
fn with_server_fields(entry: &Value, source: &Value) -> Value {
    let members = |value: &Value| value.as_object().cloned().unwrap_or_default().into_iter();
    let leading = members(entry).take_while(|(key, _)| !is_server_field(key));
    let server = members(source).filter(|(key, _)| is_server_field(key));
    let settings = members(entry).filter(|(key, _)| !is_server_field(key));
    leading.chain(server).chain(settings).collect()
}

fn set_variable(agent: &Agent, entry: &mut Value, name: &str, value: Value) {
    match &mut entry[agent.env_key] {
        Value::Object(variables) => _ = variables.insert(name.into(), value),
        other => *other = Value::from_iter([(name, value)]),
    }
}

fn name_list(entry: &Value) -> impl Iterator<Item = &Value> {
    entry[NAME_LIST].as_array().into_iter().flatten()
}

fn add_to_name_list(entry: &mut Value, item: Value) {
    entry[NAME_LIST] = name_list(entry).cloned().chain([item]).collect();
}
