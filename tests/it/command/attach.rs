//! `reload` and `--attach`, which reach a running host.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use image::ImageFormat::Png;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::single;
use crate::host::kit::{eventually, image_block, mentions, picture, stored};
use crate::support::{Running, Scene, logged, until};

fn pid(scene: &Scene, server: &str) -> String {
    scene.run(&["call", "--attach", &format!("mcp__{server}__pid")]).exits(0).out
}

fn until_state(scene: &Scene, state: &str) -> Value {
    let first_row = || scene.run(&["status", "--attach", "--json"]).json()[0].take();
    until(state, || Some(first_row()).filter(|row| row["state"] == state))
}

fn control_files(scene: &Scene) -> Vec<PathBuf> {
    scene.path("cordis-mcp").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn attached_commands_use_the_running_servers() {
    let scene = single(&[], json!({}));
    let host = Running::serve(&scene, &[]);
    assert!(scene.run(&["tools", "--attach", "--json"]).exits(0).names().contains(&"mcp__s__echo".into()));
    let row = scene.run(&["status", "--attach", "--json"]).exits(0).json()[0].take();
    assert_eq!((format!("{}\n", row["pid"]), &row["host"]), (pid(&scene, "s"), &json!(host.id())));
    scene.run(&["call", "--attach", "mcp__s__ecko"]).exits(2).says("mcp__s__echo");
    scene.run(&["call", "--attach", "mcp__s__refuse", "message=no"]).exits(1);
    let raw = r#"{"structuredContent":{"n":123456789012345678901234567890}}"#;
    scene.run(&["call", "--attach", "--json", "mcp__s__reply", &format!("raw={raw}")]).exits(0).says(raw);

    let raw = format!("raw={}", json!({"content": [image_block("image/png", &picture(Png, 2, 0))]}));
    let mut call =
        scene.command(&["call", "--attach", "-c", "../cordis.yml", "mcp__s__reply", &raw, "--save-images", "."]);
    fs::create_dir(scene.path("elsewhere")).unwrap();
    assert!(call.current_dir(scene.path("elsewhere")).output().unwrap().status.success());
    assert_eq!((stored(&scene.path("elsewhere")), scene.journal("s", "start").len()), (vec![picture(Png, 2, 0)], 1));
}

#[test]
fn plain_status_points_to_the_servers_that_are_running_already() {
    let scene = single(&[], json!({}));
    scene.run(&["status"]).exits(0).hides("--attach");
    let _host = Running::serve(&scene, &[]);
    scene.run(&["status"]).exits(0).says("status --attach");
}

#[test]
fn a_command_that_goes_away_cancels_its_call_and_a_host_that_does_fails_it() {
    let scene = single(&[], json!({}));
    let host = Running::serve(&scene, &[]);
    let begin = |number: usize| {
        let call = Running::spawn(&mut scene.command(&["call", "--attach", "mcp__s__sleep", "ms:=600000"]));
        eventually("the call arrives", || scene.journal("s", "tools/call").len() == number);
        call
    };
    drop(begin(1));
    until("it is cancelled", || scene.journal("s", "notifications/cancelled").pop());
    let mut call = begin(2);
    drop(host);
    assert_eq!(call.exit_code(), Some(1));
}

#[test]
fn reload_restarts_one_row_or_those_that_gave_up() {
    let scene = Scene::new();
    scene.configure(["a", "b"].map(|name| scene.row(name, &[], json!({"reconnect": {"enabled": false}}))));
    let _host = Running::serve(&scene, &[]);
    let other = pid(&scene, "b");
    scene.run(&["reload"]).exits(0).says("no row has given up");
    for reload in [&["reload"][..], &["reload", "row-a"], &["reload", "a"]] {
        let before = pid(&scene, "a");
        scene.run(&["call", "--attach", "mcp__a__exit"]).exits(1);
        until_state(&scene, "failed");
        scene.run(&["status", "--attach"]).exits(1).says("status 3");
        scene.run(reload).exits(0).says("row-a").hides("row-b");
        assert_ne!(pid(&scene, "a"), before);
    }
    scene.run(&["reload", "nobody"]).exits(2).says("row-a, row-b");
    assert_eq!(pid(&scene, "b"), other);
}

#[test]
fn reload_sees_an_edit_that_was_saved_just_before() {
    let scene = single(&[], json!({}));
    let _host = Running::serve(&scene, &[]);
    scene.configure([scene.row("new", &["--fault", "stillborn"], json!({}))]);
    scene.run(&["reload", "row-new"]).exits(1).says("no database");
}

#[test]
fn reload_reaches_every_host_of_its_config_and_names_the_others() {
    let scene = single(&[], json!({}));
    scene.run(&["reload"]).exits(2).says("no host is running");
    scene.write("extra.yml", json!([{"insert": [scene.row("extra", &[], json!({}))]}]));
    let hosts = [&[][..], &["--patch", "extra.yml"]].map(|options| Running::serve(&scene, options));
    let [plain, patched] = hosts.each_ref().map(|host| format!("host {}:", host.id()));
    scene.run(&["reload", "row-s"]).exits(0).says(&plain).says(&patched);
    scene.run(&["reload", "row-extra"]).exits(0).hides(&plain).says(&patched);
    pid(&scene, "extra");

    std::os::unix::fs::symlink("cordis.yml", scene.path("alias.yml")).unwrap();
    scene.run(&["reload", "-c", "alias.yml"]).exits(0);
    scene.write("other.yml", "");
    scene.run(&["reload", "-c", "other.yml"]).exits(2).says(scene.path("cordis.yml").to_str().unwrap());

    hosts[0].signal(Signal::SIGSTOP);
    scene.run(&["reload", "row-s"]).exits(1).says(&patched).says("suspended");
}

#[test]
fn the_socket_is_the_users_alone_and_goes_with_its_host() {
    let scene = single(&[], json!({}));
    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    let mut host = Running::serve(&scene, &[]);
    assert_eq!(control_files(&scene).iter().map(mode).collect::<Vec<_>>(), [0o600; 2]);
    assert_eq!(mode(&scene.path("cordis-mcp")), 0o700);

    // What lies in a folder that others can write to could be anybody's.
    fs::set_permissions(scene.path("cordis-mcp"), Permissions::from_mode(0o777)).unwrap();
    scene.run(&["status", "--attach"]).exits(2).says("no host is running");
    fs::set_permissions(scene.path("cordis-mcp"), Permissions::from_mode(0o700)).unwrap();

    host.signal(Signal::SIGTERM);
    assert_eq!((host.exit_code(), control_files(&scene)), (Some(0), vec![]));
    drop(Running::serve(&scene, &[]));
    eventually("what a killed host left is cleared", || {
        scene.run(&["status", "--attach"]).code == Some(2) && control_files(&scene).is_empty()
    });
}

#[test]
fn supervision_and_bad_edits_are_logged_at_their_levels() {
    let config = json!({"reconnect": {"initialDelayMs": 20, "maxDelayMs": 600_000, "maxAttempts": 1}});
    let scene = single(&[], config);
    let _host = Running::serve(&scene, &[]);
    scene.run(&["call", "--attach", "mcp__s__exit"]).exits(1);
    mentions(logged(&scene, "attempt 1 of 1 in 20 ms"), "warning:");
    mentions(logged(&scene, "recovered"), "info:");
    scene.run(&["call", "--attach", "mcp__s__exit", "stderr=last straw"]).exits(1);
    let line = logged(&scene, "giving up");
    ["error:", "last straw"].into_iter().for_each(|words| mentions(&line, words));
    let row = until_state(&scene, "failed");
    assert_eq!([&row["tools"], &row["restarts"]], [0, 1]);

    scene.write("cordis.yml", "\n\n- id: [unclosed");
    mentions(logged(&scene, "all rows stay"), "cordis.yml:3");
    scene.configure([scene.row("s", &[], json!({"toolCallTimeoutMs": "soon"}))]);
    mentions(logged(&scene, "toolCallTimeoutMs"), "row-s");
}

#[test]
fn an_edit_that_was_refused_is_told_until_it_is_mended() {
    let scene = single(&[], json!({}));
    let (_host, good) = (Running::serve(&scene, &[]), fs::read_to_string(scene.path("cordis.yml")).unwrap());
    until_state(&scene, "ready");
    scene.write("cordis.yml", "- [");
    scene.run(&["reload"]).exits(0).says("was not applied");
    scene.run(&["status", "--attach"]).exits(2).says("was not applied").says("ready");
    scene.write("cordis.yml", good);
    scene.run(&["reload"]).exits(0);
    scene.run(&["status", "--attach"]).exits(0).hides("was not applied");
}

#[test]
fn an_edit_that_was_just_saved_is_seen_and_a_piped_overlay_outlasts_it() {
    let scene = single(&[], json!({}));
    let pipe = scene.path("overlay");
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    std::thread::spawn(move || fs::write(pipe, "- {id: row-s, disabled: true}"));
    let _host = Running::serve(&scene, &["--patch", "overlay"]);
    scene.configure(["s", "t"].map(|name| scene.row(name, &[], json!({}))));
    pid(&scene, "t");
    assert_eq!(scene.run(&["status", "--attach", "--json"]).json()[0]["state"], "disabled");
}

#[test]
fn the_socket_is_made_again_after_its_folder_is_cleaned() {
    let scene = single(&[], json!({}));
    let _host = Running::serve(&scene, &[]);
    fs::remove_dir_all(scene.path("cordis-mcp")).unwrap();
    eventually("the host is found again", || scene.run(&["status", "--attach"]).code == Some(0));
    assert_eq!(control_files(&scene).len(), 2);
}
