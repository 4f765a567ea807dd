//! `chat` against a scripted endpoint on loopback, and what the command shows in a terminal.

mod conversation;
mod endpoint;
mod files;
mod model;
pub mod pty;
mod reasoning;
mod schemas;
mod terminal;
mod tools;

use std::fs;
use std::path::PathBuf;
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::Scene;

/// A scene with the scripted fixture as the server `s`.
fn with_server() -> Scene {
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({}))]);
    scene
}

fn send(signal: Signal, child: &Child) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// The files in one of the state folders, oldest first if they are logs.
fn stored(scene: &Scene, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(scene.path(".local/state/cordis-mcp").join(folder)).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn newest_log(scene: &Scene) -> String {
    fs::read_to_string(stored(scene, "chat").pop().unwrap()).unwrap()
}

fn records(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
