//! A project's own rows: `trust`, what a running host makes of it, and the commands that write to a project.

mod running;
mod trusting;
mod writing;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Done, Running, Scene, until};

const USER_CONFIG: &str = ".config/cordis-mcp/cordis.yml";
const SHOP_CONFIG: &str = "shop/cordis.yml";

/// A user with the row `mine`, and a Git work tree `shop` with the row `theirs` and a folder `src`.
fn user_and_shop() -> Scene {
    let scene = Scene::new();
    scene.write(USER_CONFIG, json!([row(&scene, "mine")]));
    scene.write("shop/.git/HEAD", "");
    scene.write("shop/src/main.c", "");
    scene.write(SHOP_CONFIG, json!([row(&scene, "theirs")]));
    scene
}

fn row(scene: &Scene, name: &str) -> Value {
    scene.row(name, &[], json!({}))
}

/// A row whose server has the variable `OWNER`.
fn owned_row(scene: &Scene, name: &str, owner: &str) -> Value {
    scene.row(name, &[], json!({"env": {"OWNER": owner}}))
}

fn include(path: &str) -> Value {
    json!({"name": "cordis:include", "config": {"path": path, "initial": []}})
}

fn run_in(scene: &Scene, folder: &str, args: &[&str]) -> Done {
    scene.command(args).current_dir(scene.path(folder)).output().unwrap().into()
}

#[track_caller]
fn trust(scene: &Scene) {
    scene.run(&["trust", "shop"]).exits(0);
}

/// The `serverName`s of the rows that a command has in `shop/src`, in their order.
#[track_caller]
fn servers(scene: &Scene) -> Vec<String> {
    let rows = crate::support::rows::rows_in(&run_in(scene, "shop/src", &["config"]).exits(0).out);
    let mut names = Vec::new();
    let mut pending: Vec<_> = rows.as_array().unwrap().iter().rev().collect();
    while let Some(row) = pending.pop() {
        names.extend(row["config"]["serverName"].as_str().map(String::from));
        pending.extend(row["config"].as_array().into_iter().flatten().rev());
    }
    names
}

/// `serve` as an agent starts it, once commands can reach it.
fn agent_in(scene: &Scene, folder: &str) -> Running {
    let log = std::fs::File::options().create(true).append(true).open(scene.path("serve.log")).unwrap();
    let mut host = Running::spawn(scene.command(&["serve"]).current_dir(scene.path(folder)).stderr(log));
    let params =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
    let greeting = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    std::io::Write::write_all(host.stdin.as_mut().unwrap(), format!("{greeting}\n").as_bytes()).unwrap();
    let title = format!("Host {}\n", host.id());
    until("it listens", || run_in(scene, folder, &["status", "--attach"]).out.contains(&title).then_some(()));
    host
}

fn store(scene: &Scene) -> PathBuf {
    scene.path(".local/state/cordis-mcp/trust")
}
