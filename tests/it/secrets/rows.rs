//! Rows that read a stored value.

use cordis_mcp::RowState;
use cordis_os::Environment;
use serde_json::json;

use super::{SECRET, STORE, login, needy, set};
use crate::host::kit::{Live, is_running};
use crate::support::{Scene, SharedScene, until};

#[test]
fn the_store_comes_before_the_environment() {
    let mut scene = Scene::new();
    scene.configure([needy(&scene, json!({}))]);
    scene.run(&["status"]).exits(1).says("blocked").says("secret set SHOP");
    scene.set_env("SHOP", "variable");
    set(&scene, "SHOP", SECRET);
    assert_eq!(login(&scene), SECRET);
    scene.run(&["secret", "remove", "SHOP"]).exits(0);
    assert_eq!(login(&scene), "variable");
}

#[test]
fn a_value_is_masked_and_so_is_the_password_in_it() {
    let scene = Scene::new();
    scene.configure([needy(&scene, json!({}))]);
    set(&scene, "SHOP", "postgres://me:planted@db/shop");
    for repeated in ["postgres://me:planted@db/shop", "planted"] {
        scene.run(&["call", "mcp__s__refuse", &format!("message=bad: {repeated}")]).says("bad: ").hides("planted");
    }
}

#[test]
fn a_program_that_watches_follows_the_store() {
    let scene = Scene::new();
    let config = scene.configure([needy(&scene, json!({})), scene.row("other", &[], json!({}))]);
    let environment = Environment::new(scene.path(""), [("HOME", scene.path(""))]);
    let live = Live::settled(cordis_mcp::builder().environment(environment).config(config).watch());
    let has_value = |value: &str| live.ask("mcp__s__env", json!({})).is_ok_and(|env| env.contains(value));
    assert_eq!(live.row("row-s").state, RowState::Blocked);

    set(&scene, "SHOP", "first-value");
    until("it starts", || has_value("first-value").then_some(()));
    set(&scene, "UNRELATED", "a");
    set(&scene, "SHOP", "second-value");
    until("it restarts", || has_value("second-value").then_some(()));

    // A fault of the store stops nothing that runs.
    let whole = std::fs::read_to_string(scene.path(STORE)).unwrap();
    scene.write(STORE, "{");
    assert_eq!(live.wait(live.reload()).unwrap().len(), 1);
    assert!(has_value("second-value"));
    scene.write(STORE, whole);

    scene.run(&["secret", "remove", "SHOP"]).exits(0);
    live.until_state("row-s", RowState::Blocked);
    until("its tools are gone", || (!live.names().contains(&"mcp__s__env".into())).then_some(()));
    assert_eq!(["s", "other"].map(|row| scene.journal(row, "start").len()), [2, 1]);
}

#[test]
fn a_shared_server_with_the_old_value_ends_when_a_running_host_gets_the_new_one() {
    let scene = SharedScene::new();
    scene.configure([needy(&scene, json!({"scope": "user"}))]);
    set(&scene, "SHOP", "first-value");
    let _host = crate::support::Running::serve(&scene, &[]);
    let old = scene.run(&["call", "--attach", "mcp__s__pid"]).exits(0).out.trim().parse().unwrap();
    set(&scene, "SHOP", "second-value");
    until("it has ended", || (!is_running(old)).then_some(()));
    assert_eq!(login(&scene), "second-value");
}

#[test]
fn a_value_that_comes_back_as_a_number_is_masked() {
    let scene = Scene::new();
    scene.configure([needy(&scene, json!({}))]);
    set(&scene, "SHOP", "48151623");
    let failed = json!({"isError": true, "content": [], "structuredContent": {"pin": 48151623, "left": 2}});
    let done = scene
        .run(&["call", "--json", "mcp__s__reply", &json!({"raw": failed.to_string()}).to_string()])
        .exits(1)
        .hides("48151623");
    assert_eq!(done.json()["value"]["structuredContent"], json!({"pin": "<redacted>", "left": 2}));
}

#[test]
fn a_command_that_ends_at_once_tells_the_cause_and_no_plan_to_retry() {
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({"command": "no-such-program"}))]);
    for command in [&["tools"][..], &["call", "mcp__s__echo"]] {
        scene.run(command).says("no-such-program").hides("attempt");
    }
}

#[test]
fn a_password_that_looks_like_the_start_of_a_url_is_masked() {
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({"env": {"DB": "postgres://me:zq://planted@db/shop"}}))]);
    scene.run(&["config"]).exits(0).says("postgres://me:<redacted>@db/shop");
    scene.run(&["call", "mcp__s__refuse", "message=bad: zq://planted"]).says("bad: ").hides("planted");
}
