//! A kill between any two writes loses nothing.

use std::fs;

use serde_json::json;

use super::kit::*;
use crate::support::Scene;

/// Runs a command, and kills it as soon as `watched` has changed.
fn kill_after_change_of(scene: &Scene, command: &str, watched: &str) {
    let content = || {
        let path = scene.path(watched);
        (fs::read(&path).ok(), path.read_dir().map(Iterator::count).ok())
    };
    let before = content();
    let mut child = scene.command(&[command]).spawn().unwrap();
    // This does not sleep, because the next write follows within a millisecond.
    while content() == before && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
}

#[track_caller]
fn assert_nothing_is_lost(scene: &Scene) {
    scene.run(&["config"]).exits(0);
    assert_eq!(env_behind(scene, &entries(scene, CLAUDE)["notes"], &[])["API_TOKEN"], SECRET);
}

#[test]
fn the_server_works_after_each_kill_and_both_commands_can_be_run_again() {
    let backups = ".local/state/cordis-mcp/agents/backups/claude-code";
    let secrets = ".local/state/cordis-mcp/secrets/secrets.json";
    for (index, watched) in [secrets, CONFIG, backups, RECORD, CLAUDE].into_iter().enumerate() {
        let scene = Scene::new();
        write_servers(&scene, CLAUDE, json!({"notes": server(json!({"env": {"API_TOKEN": SECRET}}))}));
        let original = text_of(&scene, CLAUDE);

        kill_after_change_of(&scene, "connect", watched);
        assert_nothing_is_lost(&scene);
        if index % 2 == 1 {
            scene.run(&["disconnect"]).exits(0);
            assert_eq!(text_of(&scene, CLAUDE), original);
        }
        scene.run(&["connect"]).exits(0);
        assert_eq!(rows(&scene).len(), 1);

        kill_after_change_of(&scene, "disconnect", watched);
        assert_nothing_is_lost(&scene);
        scene.run(&["disconnect"]).exits(0);
        assert_eq!(text_of(&scene, CLAUDE), original);
    }
}

#[test]
fn the_agents_file_is_not_written_unless_the_original_is_on_record() {
    let scene = Scene::new();
    // The server takes the record's place while it is checked.
    write_servers(&scene, CLAUDE, json!({"notes": wrapped(&format!("mkdir -p \"$HOME/{RECORD}\""))}));
    let original = text_of(&scene, CLAUDE);
    scene.run(&["connect"]).exits(1).says("connections.json");
    assert_eq!(text_of(&scene, CLAUDE), original);
}

#[test]
fn two_commands_at_once_connect_each_entry_once() {
    let scene = Scene::new();
    write_servers(&scene, CLAUDE, json!({"notes": server(json!({}))}));
    let original = text_of(&scene, CLAUDE);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| scene.run(&["connect"]).exits(0));
        }
    });
    assert_eq!(rows(&scene).len(), 1);
    scene.run(&["disconnect"]).exits(0);
    assert_eq!(text_of(&scene, CLAUDE), original);
}
