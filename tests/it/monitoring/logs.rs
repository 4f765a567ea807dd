//! `logs`

use std::fs;

use serde_json::json;

use super::kit::{Follower, STATE, private_files};
use crate::gateway::client::Era;
use crate::gateway::served::{Served, Transport, scene};
use crate::support::{Scene, SharedScene};

/// The lines of `logs` without their times and names.
#[track_caller]
fn texts(scene: &Scene, name: &str) -> Vec<String> {
    scene.run(&["logs", name]).exits(0).out.lines().map(|line| line.splitn(3, ' ').last().unwrap().into()).collect()
}

#[test]
fn starts_output_and_exits_outlive_their_host() {
    let scene = Scene::new();
    scene
        .configure([scene.row("s", &[], json!({"reconnect": {"enabled": false}})), scene.row("other", &[], json!({}))]);
    scene.run(&["call", "s.write", "stdout=a banner\n"]).exits(0);
    scene.run(&["call", "s.exit", "stderr=Traceback:\n  File x\nno line feed"]).exits(1);
    let expected = [
        "started",
        "stdout: a banner",
        "was stopped, and exited with status 0",
        "started",
        "stderr: Traceback:",
        "stderr:   File x",
        "stderr: no line feed",
        "exited with status 3",
    ];
    assert_eq!(texts(&scene, "s"), expected);
    assert_eq!(texts(&scene, "row-s"), expected);
    scene.run(&["logs"]).exits(0).says(&format!("s[{}]", scene.journal("s", "start")[0]["pid"]));
    scene.run(&["logs", "other"]).exits(0).prints("");
    scene.run(&["logs", "../calls"]).exits(2).says("row-s");
    scene.configure([]);
    assert_eq!(texts(&scene, "s"), expected);
}

#[test]
fn the_last_lines_are_those_of_all_servers_together() {
    let scene = Scene::new();
    scene.configure(["a", "b"].map(|name| scene.row(name, &[], json!({}))));
    for tool in ["b.write", "a.write", "b.write"] {
        scene.run(&["call", tool, "stderr=one\ntwo\n"]).exits(0);
    }
    let all = scene.run(&["logs"]).exits(0).out;
    let all: Vec<_> = all.lines().collect();
    assert_eq!(Vec::from_iter(scene.run(&["logs", "-n", "6"]).exits(0).out.lines()), all[all.len() - 6..]);
}

#[test]
fn a_server_that_cannot_start_has_the_cause_in_its_log() {
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({"command": "no-such-program"}))]);
    scene.run(&["status"]).exits(1);
    scene.run(&["logs", "s"]).exits(0).says("failed: ").says("no-such-program");
}

#[test]
fn secrets_and_control_characters_reach_neither_the_file_nor_the_terminal() {
    const SECRET: &str = "sk9Fq27LmZx41TbVw83Rk";
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({"env": {"API_KEY": SECRET}}))]);
    let at_the_cut = "x".repeat(3990);
    let written =
        format!("stderr=\x1b[1;31mkey\x1b[0m sk9Fq27L\x1b[0mmZx41TbVw83Rk \x1b[2J\x07\n{at_the_cut}{SECRET}\n");
    scene.run(&["call", "s.write", &written]).exits(0);
    scene.run(&["logs"]).exits(0).says(r"stderr: key <redacted> \u{1b}[2J\u{7}").hides("\x1b").hides(&SECRET[..6]);
    for file in private_files(&scene.path(STATE)) {
        assert!(!fs::read_to_string(file).unwrap().contains(&SECRET[..6]));
    }
}

#[test]
fn a_shared_server_is_logged_once_in_its_clients_state_folder() {
    let mut scene = SharedScene::new();
    let elsewhere = scene.path("elsewhere");
    scene.set_env("XDG_STATE_HOME", elsewhere.display());
    scene.configure([scene.row("s", &[], json!({"scope": "user"}))]);
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    served.connect(Era::Legacy).call("s__pid", json!({}));
    scene.run(&["call", "s.write", "stderr=disk is slow\n"]).exits(0);
    scene.run(&["stop"]).exits(0);
    assert_eq!(texts(&scene, "s"), ["started", "stderr: disk is slow", "was stopped, and exited with status 0"]);
}

#[test]
fn a_flood_keeps_its_end_and_pushes_out_only_its_own_lines() {
    let scene = scene();
    scene.configure([scene.row("s", &[], json!({})), scene.row("quiet", &[], json!({}))]);
    scene.run(&["call", "quiet.write", "stderr=a quiet line\n"]).exits(0);
    let follower = Follower::start(&scene, &["logs", "-f"]);
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let mut client = served.connect(Era::Legacy);
    // Quotes take twice their size in the file, which fills it in half the time.
    let noise = "\"".repeat(2000) + "\n";
    for round in 0..6 {
        client.call("s__write", json!({"stderr": noise, "times": 500}));
        client.call("s__write", json!({"stderr": format!("the end of round {round}\n")}));
        follower.shows(&format!("the end of round {round}"));
    }
    let followed = follower.shows("lines are left out here");
    assert_eq!(followed.matches("the end of round").count(), 6);

    scene.run(&["logs"]).exits(0).says("a quiet line").says("the end of round 5").hides("the end of round 0");
    let segments = private_files(&scene.path(&format!("{STATE}/logs/s")));
    assert!(segments.iter().map(|segment| segment.metadata().unwrap().len()).sum::<u64>() < 2500 << 10);
}
