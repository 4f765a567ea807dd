//! Stored catalogues, and rows that sleep.

mod files;
mod idle;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::gateway::client::{Client, Era, text};
use crate::gateway::served::{Served, TOKEN, Transport};
use crate::support::{Scene, fixture, until};

pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";

/// A row of the fixture with every feature, whose server can change while its settings stay the same. At each start it
/// waits while `NAME.hold` exists, fails if `NAME.broken` exists, and takes further options from `NAME.options`.
pub fn row(scene: &Scene, name: &str, config: Value) -> Value {
    let base = scene.path(name);
    let script = r#"while [ -e "$1.hold" ]; do sleep 0.02; done
        [ -e "$1.broken" ] && echo "fatal: no database" >&2 && exit 78
        set -f; IFS='
'; exec "$0" full --journal "$1.journal" --label "$2" $(cat "$1.options" 2>/dev/null)"#;
    let mut row = scene.full_row(name, &[], config);
    row["config"]["command"] = "sh".into();
    row["config"]["args"] = json!(["-c", script, fixture(), base, name]);
    row
}

/// A scene with the one row `s`.
pub fn scene_with(config: Value) -> Scene {
    let mut scene = Scene::new();
    scene.set_env("CORDIS_MCP_TOKEN", TOKEN);
    scene.configure([row(&scene, "s", config)]);
    scene
}

/// Changes what the server of row `s` offers from its next start on.
pub fn script(scene: &Scene, script: Value) {
    scene.write("s.options", format!("--script\n{script}"));
}

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

/// Keeps the row's server from starting until [`release`].
fn hold(scene: &Scene, name: &str) {
    scene.write(&format!("{name}.hold"), "");
}

fn release(scene: &Scene, name: &str) {
    fs::remove_file(scene.path(&format!("{name}.hold"))).unwrap();
}

/// `serve` on stdio with these options, and its legacy client.
pub fn serve(scene: &Scene, options: &[&str]) -> (Served, Client) {
    let mut served = Served::start(scene, Transport::Stdio, options);
    let client = served.connect(Era::Legacy);
    (served, client)
}

/// Has a `serve` store the catalogue for a client like that of [`serve`].
fn store_for_client(scene: &Scene) {
    let before = cached_files(scene).len();
    let (mut served, mut client) = serve(scene, &[]);
    client.names();
    until("it is stored", || (cached_files(scene).len() > before).then_some(()));
    client.hang_up(&Value::Null);
    served.child.exit_code();
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn cached_files(scene: &Scene) -> Vec<PathBuf> {
    files_in(&scene.path(".cache"))
}

pub fn starts(scene: &Scene) -> usize {
    scene.journal("s", "start").len()
}

/// The status of the first row in the running host.
fn status(scene: &Scene) -> Value {
    scene.run(&["status", "--attach", "--json"]).json()[0].take()
}

#[track_caller]
pub fn await_state(scene: &Scene, state: &str) {
    until(&format!("the row is {state}"), || (status(scene)["state"] == state).then_some(()));
}

#[track_caller]
pub fn pid(client: &mut Client, tool: &str) -> String {
    text(&client.call(tool, json!({}))).into()
}

#[track_caller]
pub fn prompts(client: &mut Client) -> Vec<String> {
    let listed = client.ask("prompts/list", json!({}));
    let prompts = listed["result"]["prompts"].as_array().unwrap_or_else(|| panic!("{listed}"));
    prompts.iter().map(|prompt| prompt["name"].as_str().unwrap().into()).collect()
}

pub fn has(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed == name)
}
