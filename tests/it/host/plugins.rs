//! Plugins named by path: their names, their panics, and new builds of them.

use std::fs;
use std::process::Command;

use cordis_mcp::{Arguments, RowState};
use futures_util::FutureExt;
use serde_json::json;

use super::kit::{Live, eager, eventually, fails, hello_row, library, mentions, unruly_row};
use crate::support::{Running, Scene, logged, until};

pub fn greeting(live: &Live) -> String {
    live.ask("greet", json!({"name": "Ada"})).unwrap()
}

#[test]
fn a_foreign_name_in_its_namespace_leaves_a_server_with_no_tools_until_it_goes() {
    let scene = Scene::new();
    let squatter = hello_row(library("hello"), "mcp__s__echo");
    let live = Live::of(&scene, [squatter.clone()]);
    live.edit(&scene, [squatter, scene.row("s", &[], eager())]);
    live.wait(live.settled()).unwrap();
    assert_eq!(live.names(), ["mcp__s__echo"]);
    assert_eq!(live.ask("mcp__s__echo", json!({"name": "Ada"})).unwrap(), "Hello, Ada!");
    fails(live.ask("mcp__s__pid", json!({})), "mcp__s__echo of row row-s belongs to row hello");

    live.edit(&scene, [scene.row("s", &[], eager())]);
    live.pid("s");
    live.edit(&scene, [scene.row("s", &[], eager()), hello_row(library("hello"), "mcp__s__echo")]);
    mentions(live.until_state("hello", RowState::Failed).error.unwrap(), "belongs to row row-s");
    assert_eq!(live.ask("mcp__s__echo", json!({"text": "mine"})).unwrap(), "mine");
}

#[test]
fn a_panic_in_a_call_fails_that_call() {
    let scene = Scene::new();
    let live = Live::of(&scene, [hello_row(library("hello"), "greet")]);
    fails(live.ask("greet", json!({"name": ""})), "nobody to greet");
    fails(live.ask("greet", json!({})), "missing field `name`");
    assert_eq!(greeting(&live), "Hello, Ada!");
}

#[test]
fn a_panic_in_run_or_inspect_fails_that_row() {
    let scene = Scene::new();
    let rows =
        [hello_row(library("hello"), ""), unruly_row(json!({"panic_in": "inspect"})), scene.row("s", &[], json!({}))];
    let live = Live::of(&scene, rows);
    let states: Vec<_> = live.status().iter().map(|row| row.state).collect();
    assert_eq!(states, [RowState::Failed, RowState::Invalid, RowState::Ready]);
    mentions(live.row("hello").error.unwrap(), "a tool needs a name");
    mentions(live.row("unruly").error.unwrap(), "in inspect");
}

#[test]
fn a_panic_in_a_task_fails_its_row_and_its_calls_before_the_clean_up_ends() {
    let scene = Scene::new();
    let live = Live::of(&scene, [unruly_row(json!({"panic_in": "task", "never_stops": true}))]);
    let mut hanging = Box::pin(live.call("unruly_hang", Arguments::default()));
    assert!(live.wait(async { (&mut hanging).now_or_never() }).is_none());
    live.ask("unruly_spawn", json!({})).unwrap();
    mentions(live.wait(hanging).unwrap_err().to_string(), "in task");
    assert!(live.tools().is_empty() && live.row("unruly").state == RowState::Failed);
    // A clean-up that never ends is cut short.
    live.edit(&scene, [unruly_row(json!({}))]);
    live.until_listed("unruly_answer");
}

#[test]
fn a_panic_in_a_destructor_a_projection_or_the_clean_up_spares_the_host() {
    let scene = Scene::new();
    let live = Live::of(&scene, []);
    for place in ["drop of tools", "drop of call", "drop of task", "drop of output", "project", "clean-up", "nowhere"] {
        live.edit(&scene, [unruly_row(json!({"panic_in": place}))]);
        live.wait(live.settled()).unwrap();
        assert!(live.wait(async { live.call("unruly_hang", Arguments::default()).now_or_never() }).is_none());
        match live.ask("unruly_spawn", json!({})) {
            outcome if place == "project" => fails(outcome, "in project"),
            outcome => assert_eq!(outcome.unwrap(), "42"),
        }
    }
}

#[test]
fn rows_move_to_a_new_build_and_stay_on_the_old_one_while_the_file_is_unfit() {
    let scene = Scene::new();
    let read = |name| fs::read(library(name)).unwrap();
    let (file, howdy) = (scene.path("libhello.so"), read("howdy"));
    fs::write(&file, read("hello")).unwrap();
    let config = scene.configure([hello_row("./libhello.so", "greet"), scene.row("s", &[], json!({}))]);
    let live = Live::settled(cordis_mcp::builder().config(config).watch());
    let (pid, mut changes) = (live.pid("s"), live.subscribe());

    // In place, as `cp` does, which would crash a host that had mapped the file itself.
    for (unfit, cause) in [
        (&howdy[..howdy.len() / 2], "not a whole one"),
        (&read("later_major"), "ABI 2.0.0"),
        (&howdy[..howdy.len() - 1], "not a whole one"),
        (&read("reshaped"), "types do not match"),
        (&[], "not a whole one"),
    ] {
        fs::write(&file, unfit).unwrap();
        until(cause, || live.row("hello").error.filter(|error| error.contains(cause)));
        assert_eq!(greeting(&live), "Hello, Ada!");
    }
    fs::write(&file, &howdy).unwrap();
    eventually("the new code runs", || greeting(&live) == "Howdy, Ada!");

    // By removing the file and making another, as a linker does.
    fs::remove_file(&file).unwrap();
    until("the file is missed", || live.row("hello").error);
    assert_eq!(greeting(&live), "Howdy, Ada!");
    fs::write(&file, read("hello")).unwrap();
    eventually("the first code runs again", || greeting(&live) == "Hello, Ada!");
    assert!(live.pid("s") == pid && changes.changed().now_or_never().is_none());
}

#[test]
fn a_library_that_met_a_shortage_of_memory_is_loaded_once_that_has_passed() {
    const MIB: u64 = 1 << 20;
    let scene = Scene::new();
    fs::copy(library("hello"), scene.path("large.so")).unwrap();
    fs::File::options().write(true).open(scene.path("large.so")).unwrap().set_len(24 * MIB).unwrap();
    scene.configure([hello_row(library("howdy"), "greet")]);
    let host = Running::serve(&scene, &[]);
    let limit_memory = |limit: &str| {
        let arguments = [format!("--pid={}", host.id()), format!("--data={limit}:")];
        assert!(Command::new("prlimit").args(arguments).status().unwrap().success());
    };
    let status = fs::read_to_string(format!("/proc/{}/status", host.id())).unwrap();
    let used_kib: u64 =
        status.split_whitespace().skip_while(|word| *word != "VmData:").nth(1).unwrap().parse().unwrap();

    limit_memory(&(used_kib * 1024 + 16 * MIB).to_string());
    scene.configure([hello_row("./large.so", "greet")]);
    logged(&scene, "short of resources");
    limit_memory("unlimited");
    // Only the config is written again. The library's file is as it was when the load failed.
    scene.configure([hello_row("./large.so", "greet")]);
    eventually("its code runs", || scene.run(&["call", "--attach", "greet", "name=Ada"]).out == "Hello, Ada!\n");
}
