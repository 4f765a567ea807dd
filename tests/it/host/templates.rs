//! `expandTemplates`, and the other fields of newer dsh rows.

use serde_json::json;

use crate::remote::mcp::legacy;
use crate::remote::site::Site;
use crate::remote::{ECHO, scene_at};
use crate::support::Scene;
use crate::support::rows::env_of;

#[test]
fn a_credential_is_resolved_only_on_request_and_then_masked() {
    let mut scene = Scene::new();
    scene.set_env("MADE_UP", "plain-looking value");
    let env = json!({"GIVEN": "a ${credential:MADE_UP} b"});
    scene.configure([
        scene.row("s", &[], json!({"expandTemplates": true, "env": env})),
        scene.row("literal", &[], json!({"env": env})),
    ]);
    assert_eq!(env_of(&scene, "s")["GIVEN"], "a plain-looking value b");
    assert_eq!(env_of(&scene, "literal")["GIVEN"], env["GIVEN"]);
    let refusal = "message=bad: plain-looking value, plain-looking%20value";
    scene.run(&["call", "mcp__s__refuse", refusal]).exits(1).says("bad: ").hides("plain-looking");
}

#[test]
fn a_row_is_blocked_until_its_url_and_headers_have_their_values() {
    let site = Site::new(legacy);
    let fields = json!({"expandTemplates": true, "headers": {"X-Key": "Key ${credential:WORD}"}});
    let mut scene = scene_at("${credential:WHERE}", fields);
    scene.run(&["status"]).exits(1).says("blocked").says("WHERE, WORD");
    scene.run(&["login", "web"]).says("WHERE, WORD");
    scene.set_env("WORD", "open sesame");
    scene.set_env("WHERE", site.url());
    scene.run(&ECHO).exits(0).prints("hi");
    assert_eq!(site.seen("tools/call")[0].header("x-key"), Some("Key open sesame"));
}

#[test]
fn close_timeout_sets_how_long_a_server_may_take_to_exit() {
    for (close_timeout_ms, clean_exits) in [(5000, 1), (20, 0)] {
        let scene = Scene::new();
        scene.configure([scene.row("s", &["--fault", "slow-to-close"], json!({"closeTimeoutMs": close_timeout_ms}))]);
        scene.run(&["tools"]).exits(0);
        assert_eq!(scene.journal("s", "end").len(), clean_exits);
    }
}

#[test]
fn a_long_close_timeout_outlasts_the_usual_time_for_clean_up() {
    let scene = Scene::new();
    // The server is killed after 70% of this time, which is later than the usual 6 s.
    scene.configure([scene.row("s", &["--fault", "stubborn"], json!({"closeTimeoutMs": 9000}))]);
    scene.run(&["tools"]).exits(0).hides("cut short");
}

#[test]
fn the_newer_fields_are_checked() {
    let scene = Scene::new();
    let valid = json!({"closeTimeoutMs": 1000, "maxInstructionBytes": 1, "toolLoading": "on-demand", "catalogDescriptionMaxLength": 4, "roots": true});
    scene.configure([scene.row("s", &[], valid)]);
    scene.run(&["tools"]).exits(0).says("mcp__s__echo");
    for (field, value) in [
        ("closeTimeoutMs", json!(0)),
        ("maxInstructionBytes", json!(0)),
        ("toolLoading", json!("lazy")),
        ("catalogDescriptionMaxLength", json!(3)),
        ("cwd", json!("${credential:no name}")),
    ] {
        scene.configure([scene.row("s", &[], json!({"expandTemplates": true, field: value}))]);
        scene.run(&["tools"]).exits(2).says(field);
    }
}
