//! Config files: rows, patches, expressions, the dump and the editor schema.

mod dump;
mod editing;
mod expressions;
mod files;
mod patches;
mod properties;
mod rows;

use serde_json::{Value, json};

use crate::support::rows::{env_of, ids_in, rows_in};
use crate::support::{Done, Scene, fixture};

/// A row `row-<name>` of the scripted fixture as a person types it. Its seventh line is the last before `lines`, which
/// are further fields of its config.
fn typed(name: &str, lines: &[&str]) -> String {
    let more: String = lines.iter().map(|line| format!("    {line}\n")).collect();
    let config = format!("    serverName: {name}\n    transport: stdio\n    command: {}\n", json!(fixture()));
    format!(
        "- id: row-{name}\n  name: mcp-client\n  config:\n{config}    args: [scripted, --journal, {name}.journal]\n{more}"
    )
}

fn row(scene: &Scene, name: &str) -> Value {
    scene.row(name, &[], json!({}))
}

fn group(id: &str, rows: Value) -> Value {
    json!({"id": id, "name": "cordis:group", "group": true, "config": rows})
}

fn include(id: &str, path: &str) -> Value {
    json!({"id": id, "name": "cordis:include", "config": {"path": path}})
}

fn tools(scene: &Scene, patches: &[&str]) -> Done {
    let patches = patches.iter().flat_map(|patch| ["--patch", patch]);
    scene.run(&patches.chain(["tools", "--json"]).collect::<Vec<_>>())
}

/// The servers whose tools were listed, joined by spaces.
#[track_caller]
fn servers(listing: Done) -> String {
    let mut servers: Vec<_> = listing.names().iter().map(|name| name.split("__").nth(1).unwrap().to_owned()).collect();
    servers.dedup();
    servers.join(" ")
}

fn has_started(scene: &Scene, name: &str) -> bool {
    !scene.journal(name, "start").is_empty()
}
