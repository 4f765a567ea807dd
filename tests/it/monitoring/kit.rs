//! Reads the record and the logs as a user does.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Running, Scene, until};

pub const STATE: &str = ".local/state/cordis-mcp";

#[track_caller]
pub fn record(scene: &Scene) -> Vec<Value> {
    scene.run(&["calls", "--json"]).exits(0).out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The record as `server tool outcome`, once it has at least this many calls.
#[track_caller]
pub fn outcomes(scene: &Scene, count: usize) -> Vec<String> {
    let calls = until("the calls are recorded", || Some(record(scene)).filter(|calls| calls.len() >= count));
    calls.iter().map(|call| ["server", "tool", "outcome"].map(|key| call[key].as_str().unwrap()).join(" ")).collect()
}

/// All files below `folder`, each of which must be private, as must the folders.
#[track_caller]
pub fn private_files(folder: &Path) -> Vec<PathBuf> {
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", folder.display());
    if folder.is_file() {
        return vec![folder.into()];
    }
    fs::read_dir(folder).unwrap().flat_map(|entry| private_files(&entry.unwrap().path())).collect()
}

/// A command with `-f`, whose output goes to a file.
pub struct Follower {
    _child: Running,
    output: PathBuf,
}

impl Follower {
    pub fn start(scene: &Scene, args: &[&str]) -> Self {
        let output = scene.path("followed");
        Self { _child: Running::spawn(scene.command(args).stdout(File::create(&output).unwrap())), output }
    }

    /// All of its output, once that has these words.
    #[track_caller]
    pub fn shows(&self, words: &str) -> String {
        until(words, || Some(fs::read_to_string(&self.output).unwrap()).filter(|text| text.contains(words)))
    }
}
