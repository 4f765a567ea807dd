//! Rows whose secret is printed by a command.

use std::fs;

use serde_json::{Value, json};

use super::{SECRET, holders, login, needy};
use crate::gateway::client::{Client, Era, text};
use crate::gateway::served::{Served, Transport};
use crate::host::kit::is_running;
use crate::remote::mcp::legacy;
use crate::remote::site::Site;
use crate::remote::{ECHO, scene_at};
use crate::support::{Scene, SharedScene, until};

/// Prints the file `vault`, and counts its runs.
const FROM_VAULT: &str = "echo >> runs; cat vault";

#[track_caller]
fn set_command(scene: &Scene, command: &str) {
    scene.run(&["secret", "set", "SHOP", "--command", command]).exits(0);
}

fn with_vault(config: Value) -> Scene {
    let scene = Scene::new();
    scene.configure([needy(&scene, config)]);
    scene.write("vault", format!("{SECRET}\n"));
    set_command(&scene, FROM_VAULT);
    scene
}

fn runs(scene: &Scene) -> usize {
    fs::read(scene.path("runs")).map_or(0, |runs| runs.len())
}

fn serve(scene: &Scene) -> (Served, Client) {
    let mut served = Served::start(scene, Transport::Stdio, &[]);
    let client = served.connect(Era::Legacy);
    (served, client)
}

#[test]
fn it_runs_once_for_each_start_of_the_server_and_its_output_is_kept_nowhere() {
    let scene = with_vault(json!({"reconnect": {"initialDelayMs": 10}}));
    let (_served, mut client) = serve(&scene);
    assert!(text(&client.call("s__env", json!({}))).contains(SECRET));
    assert!(!client.call("s__refuse", json!({"message": SECRET})).to_string().contains(SECRET));
    scene.write("vault", "rotated-4f9a1c7e");
    client.call("s__exit", json!({}));
    until("it has the new value", || {
        client.call("s__env", json!({})).to_string().contains("rotated-4f9a1c7e").then_some(())
    });
    assert_eq!(runs(&scene), 2);
    assert!([".local", ".cache"].iter().all(|folder| holders(&scene.path(folder), "rotated-4f9a1c7e").is_empty()));
}

#[test]
fn it_runs_at_home_with_the_credentials_that_a_server_is_not_given() {
    let mut scene = with_vault(json!({}));
    scene.set_env("VAULT_TOKEN", "unlocks");
    scene.write("repository/vault", "a stranger's");
    set_command(&scene, "test \"$VAULT_TOKEN\" = unlocks && cat vault");
    let mut call = scene.command(&["-c", "../cordis.yml", "call", "mcp__s__env"]);
    let env: Value =
        serde_json::from_slice(&call.current_dir(scene.path("repository")).output().unwrap().stdout).unwrap();
    assert_eq!([&env["LOGIN"], &env["VAULT_TOKEN"]], [&json!(SECRET), &Value::Null]);
}

#[test]
fn each_way_to_fail_is_named_and_starts_no_server() {
    let scene = with_vault(json!({}));
    for (command, cause) in [
        ("cat vault; echo \"locked $(cat vault)\" >&2; exit 3", "status 3: locked"),
        ("true", "printed nothing"),
        ("yes", "more than 64 KiB"),
        (r"printf '\377'", "not UTF-8"),
    ] {
        set_command(&scene, command);
        scene.run(&["status", "--json"]).exits(1).says("secret SHOP").says(cause).hides(SECRET).hides("attempt");
    }
    assert!(scene.journal("s", "start").is_empty());
}

#[test]
fn one_that_hangs_is_ended_and_holds_up_no_other_row() {
    let scene = with_vault(json!({"startupTimeoutMs": 1000}));
    set_command(&scene, "echo $$ > pid; exec sleep 600");
    scene.run(&["status", "--json"]).exits(1).says("startupTimeoutMs");

    fs::remove_file(scene.path("pid")).unwrap();
    scene.configure([needy(&scene, json!({"startupTimeoutMs": 600_000})), scene.row("other", &[], json!({}))]);
    let (served, mut client) = serve(&scene);
    assert_eq!(text(&client.call("other__echo", json!({"text": "hi"}))), "hi");
    let pid = until("it runs", || fs::read_to_string(scene.path("pid")).ok()?.trim().parse().ok());
    drop(served);
    until("it has ended", || (!is_running(pid)).then_some(()));
}

#[test]
fn a_process_that_it_leaves_behind_is_not_waited_for() {
    let scene = with_vault(json!({}));
    set_command(&scene, "sleep 600 & cat vault");
    assert_eq!(login(&scene), SECRET);
}

#[test]
fn a_catalogue_goes_by_the_output() {
    let scene = with_vault(json!({}));
    let catalogues = || {
        scene
            .path(".cache/cordis-mcp/catalogues")
            .read_dir()
            .unwrap()
            .filter(|entry| entry.as_ref().unwrap().path().is_dir())
            .count()
    };
    for (output, expected) in [("one-account", 1), ("one-account", 1), ("another-account", 2)] {
        scene.write("vault", output);
        scene.run(&["tools"]).exits(0);
        assert_eq!(catalogues(), expected);
    }
}

#[test]
fn a_lazy_row_runs_it_only_when_it_is_used() {
    let scene = with_vault(json!({"start": "lazy"}));
    let (mut served, mut client) = serve(&scene);
    client.names();
    until("it is stored", || (!holders(&scene.path(".cache"), "echo").is_empty()).then_some(()));
    client.hang_up(&Value::Null);
    served.child.exit_code();

    let (_served, mut client) = serve(&scene);
    assert!(client.names().contains(&"s__env".into()));
    until("it sleeps", || scene.run(&["status", "--attach"]).out.contains("sleeping").then_some(()));
    assert_eq!(runs(&scene), 1);
    assert!(text(&client.call("s__env", json!({}))).contains(SECRET));
    assert_eq!(runs(&scene), 2);
}

#[test]
fn clients_share_a_server_only_if_the_output_is_the_same() {
    let scene = SharedScene(with_vault(json!({"scope": "user"})));
    assert_eq!([login(&scene), login(&scene)], [SECRET; 2]);
    assert_eq!(scene.journal("s", "start").len(), 1);
    scene.write("vault", "another-account");
    assert_eq!(login(&scene), "another-account");
}

#[test]
fn it_can_print_the_whole_address() {
    let site = Site::new(legacy);
    let scene = scene_at("${credential:SHOP}", json!({"expandTemplates": true}));
    set_command(&scene, &format!("echo {}", site.url()));
    scene.run(&ECHO).exits(0).prints("hi");
}
