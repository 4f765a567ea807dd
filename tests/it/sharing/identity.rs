//! Who shares a server with whom, and what that server gets.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::{Agent, lock_file_of, parent_of, printed_pid, run_in, server_pid, shared, starts};
use crate::host::kit::Live;
use crate::support::{Done, Scene, SharedScene};

const SECRET: &str = "sk9Fq27LmZx41TbVw83Rk";

fn folder_of(pid: u32) -> PathBuf {
    fs::read_link(format!("/proc/{pid}/cwd")).unwrap()
}

fn pid_in(scene: &Scene, folder: &str) -> u32 {
    printed_pid(run_in(scene, folder, &["call", "s.pid"]))
}

#[test]
fn a_project_row_is_shared_in_its_work_tree_and_runs_at_its_root() {
    let scene = shared(&[], json!({"scope": "project"}));
    scene.write("shop/.git/HEAD", "");
    let server = pid_in(&scene, "shop/src/deep");
    assert_eq!((pid_in(&scene, "shop"), folder_of(server)), (server, scene.path("shop")));
    assert_eq!(folder_of(pid_in(&scene, "loose")), scene.path("loose"));
    assert_eq!(starts(&scene).len(), 2);
}

#[test]
fn a_user_row_is_shared_whatever_the_folder_and_the_environment_and_runs_at_home() {
    let mut scene = shared(&[], json!({}));
    let server = pid_in(&scene, "shop");
    assert_eq!(folder_of(server), fs::canonicalize(scene.path("")).unwrap());
    scene.set_env("XDG_RUNTIME_DIR", "");
    scene.set_env("PATH", "/nowhere");
    assert_eq!([pid_in(&scene, "blog"), Agent::start(&scene).server_pid()], [server; 2]);
}

#[test]
fn a_relative_cwd_counts_from_each_clients_folder() {
    let scene = shared(&[], json!({"cwd": "."}));
    for folder in ["shop", "blog"] {
        assert_eq!(folder_of(pid_in(&scene, folder)), scene.path(folder));
    }
}

#[test]
fn the_way_that_a_row_is_written_does_not_matter_but_each_setting_does() {
    let scene = shared(&[], json!({}));
    let server = server_pid(&scene);
    let pid_with = |config| {
        scene.configure([scene.row("s", &[], config)]);
        server_pid(&scene)
    };
    assert_eq!(pid_with(json!({"toolCallTimeoutMs": 6e4, "env": {}, "scope": "user"})), server);
    assert_ne!(pid_with(json!({"toolCallTimeoutMs": 5e4, "scope": "user"})), server);
    assert_ne!(pid_with(json!({"scope": "project"})), server);
}

#[test]
fn each_secret_has_its_own_server_and_is_shown_nowhere() {
    let mut scene = shared(&[], json!({"expandTemplates": true, "env": {"ACCOUNT": "${credential:WHO}"}}));
    scene.set_env("WHO", "somebody-else");
    let other = server_pid(&scene);
    scene.set_env("WHO", SECRET);
    let server = server_pid(&scene);
    assert_ne!(server, other);
    assert_eq!(scene.run(&["call", "s.env"]).exits(0).json()["ACCOUNT"], SECRET);

    let host = parent_of(server);
    let lock = lock_file_of(host);
    assert_eq!(fs::read(format!("/proc/{host}/cmdline")).unwrap(), b"cordis-mcp\0background-host\0--\0s\0");
    assert!(fs::read(&lock).unwrap().is_empty() && cordis_os::folders::is_private(lock.parent().unwrap()));
    // Other users can read this list, and could try out passwords against the digest in the socket's name.
    assert!(!fs::read_to_string("/proc/net/unix").unwrap().contains(lock.file_stem().unwrap().to_str().unwrap()));
    let last_words = format!("stderr=signed in as {SECRET}");
    scene.run(&["-v", "call", "s.exit", &last_words]).exits(1).says("signed in as").hides(SECRET);
}

#[test]
fn a_shared_server_inherits_only_what_selects_no_account() {
    let odd = "a\u{7f}\u{85}\u{2028}\u{feff}é😀 !!js ${x} \\ \"";
    let mut scene = shared(&[], json!({"expandTemplates": true, "env": {"GIVEN": "${credential:ODD}"}}));
    scene.set_env("ODD", odd);
    for name in ["AWS_PROFILE", "KUBECONFIG", "XDG_CONFIG_HOME", "LC_TIME", "DISPLAY", "no_proxy"] {
        scene.set_env(name, "set");
    }
    let inherited = scene.run(&["call", "s.env"]).exits(0).json();
    let mut names: Vec<_> = inherited.as_object().unwrap().keys().collect();
    names.sort();
    assert_eq!(names, ["DISPLAY", "GIVEN", "HOME", "LC_TIME", "PATH", "no_proxy"]);
    assert_eq!(inherited["GIVEN"], odd);
}

#[test]
fn another_build_has_hosts_of_its_own_and_stop_reaches_all() {
    let scene = shared(&[], json!({}));
    // Another process copies it, because a file that any thread has open for writing cannot be run.
    Done::from(scene.program("cp".as_ref(), &[env!("CARGO_BIN_EXE_cordis-mcp"), "newer"]).output().unwrap()).exits(0);
    let of_newer = printed_pid(scene.program(&scene.path("newer"), &["call", "s.pid"]).output().unwrap().into());
    assert_ne!(server_pid(&scene), of_newer);
    scene.run(&["stop"]).exits(0).prints("stopped s\nstopped s");
}

#[test]
fn the_library_shares_only_if_it_is_told_the_executable() {
    let scene = SharedScene::new();
    let config = scene.configure([scene.row("s", &[], json!({"scope": "user"}))]);
    let environment = cordis_mcp::Environment::new(scene.path(""), [("HOME", scene.path(""))]);
    let builder = || cordis_mcp::builder().environment(environment.clone()).config(&config);
    let server = server_pid(&scene);

    let alone = Live::settled(builder());
    assert_ne!(alone.pid("s"), server);
    assert_eq!(alone.row("row-s").scope.as_deref(), Some("client"));
    let sharing = Live::settled(builder().background_executable(env!("CARGO_BIN_EXE_cordis-mcp")));
    assert_eq!(sharing.pid("s"), server);
    let misled = Live::settled(builder().background_executable("/no/such/cordis-mcp"));
    assert!(misled.row("row-s").error.unwrap().contains("cannot start its background host: /no/such/cordis-mcp"));
}

#[test]
fn a_project_that_is_made_again_gets_a_new_server() {
    let scene = shared(&[], json!({"scope": "project"}));
    pid_in(&scene, "shop");
    std::fs::remove_dir(scene.path("shop")).unwrap();
    assert_eq!(folder_of(pid_in(&scene, "shop")), scene.path("shop").canonicalize().unwrap());
}
