//! `import` and `add`.

mod add;
mod clients;
mod formats;
mod imported;
mod rules;
mod secrets;
mod writing;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::fixture;
use crate::support::rows::{env_of, ids_in, rows_in};

const USER_CONFIG: &str = ".config/cordis-mcp/cordis.yml";

/// Another client's entry for the scripted fixture. `fields` adds to it.
fn entry(fields: Value) -> Value {
    let mut entry = json!({"command": fixture(), "args": ["scripted"]});
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    entry
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}
