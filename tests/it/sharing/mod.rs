//! Shared servers, and the background hosts that run them.

mod chaos;
mod commands;
mod identity;
mod lifetime;
mod relaying;

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::gateway::client::{Client, Era, text};
use crate::gateway::served::{Served, Transport};
use crate::remote::merged;
use crate::support::{Done, Scene, SharedScene};

/// A scene with the one row `s` of the scripted fixture, which has `scope: user` unless `config` gives another.
fn shared(options: &[&str], config: Value) -> SharedScene {
    let scene = SharedScene::new();
    scene.configure([scene.row("s", options, merged(json!({"scope": "user"}), config))]);
    scene
}

/// Runs the command on the scene's config, from a folder in the scene.
fn run_in(scene: &Scene, folder: &str, args: &[&str]) -> Done {
    fs::create_dir_all(scene.path(folder)).unwrap();
    let mut command = scene.command(&["--config", scene.path("cordis.yml").to_str().unwrap()]);
    command.args(args).current_dir(scene.path(folder)).output().unwrap().into()
}

#[track_caller]
fn printed_pid(done: Done) -> u32 {
    done.exits(0).out.trim().parse().unwrap()
}

/// The process of the server `s`, by a `call`.
#[track_caller]
fn server_pid(scene: &Scene) -> u32 {
    printed_pid(scene.run(&["call", "s.pid"]))
}

fn starts(scene: &Scene) -> Vec<u32> {
    scene.journal("s", "start").iter().map(|entry| entry["pid"].as_u64().unwrap() as u32).collect()
}

/// The state, the parent, the group and the session.
fn stat(pid: u32) -> Option<Vec<String>> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit_once(") ")?.1.split(' ').take(4).map(String::from).collect())
}

/// For a shared server, that is its background host.
fn parent_of(pid: u32) -> u32 {
    stat(pid).unwrap()[1].parse().unwrap()
}

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

/// The lock file that a background host holds, beside which its socket lies.
fn lock_file_of(host: u32) -> PathBuf {
    let locks = fs::read_to_string("/proc/locks").unwrap();
    let held = locks.lines().find(|line| line.split_whitespace().nth(4) == Some(&host.to_string())).unwrap();
    let inode: u64 = held.split_whitespace().nth(5).unwrap().rsplit(':').next().unwrap().parse().unwrap();
    let mut entries = fs::read_dir(cordis_os::folders::in_tmp().join("shared")).unwrap().flatten();
    let lock = entries.find(|entry| std::os::unix::fs::DirEntryExt::ino(entry) == inode).unwrap().path();
    assert!(lock.with_extension("sock").metadata().unwrap().file_type().is_socket());
    lock
}

/// A `serve s` with its client.
struct Agent {
    served: Served,
    client: Client,
}

impl Agent {
    fn start(scene: &Scene) -> Self {
        Self::with(scene, Era::Legacy, json!({}))
    }

    fn with(scene: &Scene, era: Era, capabilities: Value) -> Self {
        let mut served = Served::start(scene, Transport::Stdio, &["s"]);
        let client = served.connect_with(era, capabilities);
        Self { served, client }
    }

    #[track_caller]
    fn server_pid(&mut self) -> u32 {
        text(&self.client.call("pid", json!({}))).parse().unwrap()
    }

    /// `None` while the server is down.
    fn try_server_pid(&mut self) -> Option<u32> {
        self.client.call("pid", json!({}))["result"]["content"][0]["text"].as_str()?.parse().ok()
    }
}
