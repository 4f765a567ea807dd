//! What happens around a command: a terminal closes, a pipe stays silent, a folder is replaced.

use std::fs::{self, File};

use cordis_os::Environment;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use serde_json::json;

use super::single;
use crate::host::kit::{Live, eventually};
use crate::support::{Running, Scene, fixture, until};

#[test]
fn a_hangup_stops_cleanly_unless_it_is_ignored() {
    for (prelude, code) in [("--default-signal=HUP", 143), ("--ignore-signal=HUP", 1)] {
        let scene = single(&[], json!({"toolCallTimeoutMs": if code == 1 { 1000 } else { 600_000 }}));
        let arguments = [prelude, env!("CARGO_BIN_EXE_cordis-mcp"), "call", "mcp__s__sleep", "ms:=600000"];
        let mut call = Running::spawn(&mut scene.program("env".as_ref(), &arguments));
        until("the call arrives", || scene.journal("s", "tools/call").pop());
        call.signal(Signal::SIGHUP);
        assert_eq!(call.exit_code(), Some(code));
        assert_eq!(scene.journal("s", "notifications/cancelled").len(), 1);
    }
}

#[test]
fn a_signal_ends_the_wait_for_a_config_in_a_pipe() {
    for (command, signal, code) in [("tools", Signal::SIGINT, 130), ("config", Signal::SIGTERM, 143)] {
        let scene = Scene::new();
        nix::unistd::mkfifo(&scene.path("pipe"), Mode::S_IRWXU).unwrap();
        let mut running = Running::spawn(&mut scene.command(&["-c", "pipe", command]));
        // This returns once the command has opened the other end.
        let _silent = File::create(scene.path("pipe")).unwrap();
        running.signal(signal);
        assert_eq!(running.exit_code(), Some(code));
    }
}

#[test]
fn a_host_follows_its_working_folder_when_that_is_made_anew() {
    let scene = Scene::new();
    let write = |name| scene.write("work/cordis.yml", json!([scene.row(name, &[], json!({}))]));
    write("a");
    let _host = Running::spawn(scene.command(&["serve", "-c", "cordis.yml"]).current_dir(scene.path("work")));
    for (old, new) in [("a", "b"), ("b", "c")] {
        eventually("the row runs", || !scene.journal(old, "start").is_empty());
        fs::remove_dir_all(scene.path("work")).unwrap();
        write(new);
    }
    let pid = &until("the last row runs", || scene.journal("c", "start").pop())["pid"];
    assert_eq!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap(), scene.path("work").canonicalize().unwrap());
}

#[test]
fn a_server_gets_the_given_folder_and_variables_and_not_those_of_the_process() {
    let scene = Scene::new();
    fs::create_dir_all(scene.path("given/below")).unwrap();
    let given = scene.path("given").canonicalize().unwrap();
    std::os::unix::fs::symlink(fixture(), given.join("server")).unwrap();
    let config = scene.configure([
        scene.row("here", &[], json!({"command": "./server"})),
        scene.row("below", &[], json!({"command": "../server", "cwd": "below"})),
    ]);
    let live =
        Live::settled(cordis_mcp::builder().environment(Environment::new(&given, [("ONLY", "this")])).config(config));
    let folder_of = |server| fs::read_link(format!("/proc/{}/cwd", live.pid(server))).unwrap();
    assert_eq!(folder_of("here"), given);
    assert_eq!(folder_of("below"), given.join("below"));
    assert_eq!(live.ask("mcp__here__env", json!({})).unwrap(), r#"{"ONLY":"this"}"#);
}

#[test]
fn a_server_still_starts_after_the_working_folder_is_deleted() {
    let scene = single(&[], json!({}));
    fs::create_dir(scene.path("work")).unwrap();
    let config = scene.path("cordis.yml");
    let _host =
        Running::spawn(scene.command(&["serve", "-c", config.to_str().unwrap()]).current_dir(scene.path("work")));
    eventually("it answers", || scene.run(&["call", "--attach", "mcp__s__pid"]).code == Some(0));
    fs::remove_dir(scene.path("work")).unwrap();
    scene.run(&["call", "--attach", "mcp__s__exit"]).exits(1);
    eventually("it has started again", || scene.journal("s", "start").len() == 2);
}
