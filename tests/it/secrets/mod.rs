//! The secret store, and the rows that read it.

mod commands;
mod rows;
mod store;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::Scene;
use crate::support::rows::env_of;

pub const STORE: &str = ".local/state/cordis-mcp/secrets/secrets.json";
const SECRET: &str = "sk9Fq27LmZx41TbVw83Rk";

/// A row that reads the secret `SHOP` into a variable whose name gives nothing away. `config` adds fields.
fn needy(scene: &Scene, mut config: Value) -> Value {
    config["expandTemplates"] = true.into();
    config["env"] = json!({"LOGIN": "${credential:SHOP}"});
    scene.row("s", &[], config)
}

#[track_caller]
fn set(scene: &Scene, name: &str, value: &str) {
    scene.run_with_input(&["secret", "set", name], value).exits(0);
}

/// What a server of the row [`needy`] gets that is started now.
#[track_caller]
fn login(scene: &Scene) -> Value {
    env_of(scene, "s")["LOGIN"].take()
}

/// The `secrets` of the store's file.
#[track_caller]
pub fn stored(scene: &Scene) -> Value {
    serde_json::from_slice::<Value>(&fs::read(scene.path(STORE)).unwrap()).unwrap()["secrets"].take()
}

/// The files in and below `folder` that hold these words.
fn holders(folder: &Path, words: &str) -> Vec<PathBuf> {
    let holds =
        |path: &Path| path.is_file() && String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(words);
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if holds(&path) { vec![path] } else { holders(&path, words) }).collect()
}
