//! `cordis-mcp config`.

use serde_json::json;

use super::{env_of, group, has_started, ids_in, include, row, rows_in, typed};
use crate::support::Scene;

#[test]
fn it_starts_nothing_evaluates_nothing_and_loads_again() {
    let mut scene = Scene::new();
    scene.set_env("MY_TOKEN", "planted");
    scene.write("sub/more.yml", typed("a", &["env:", "  API_KEY: !!js process.env.MY_TOKEN", "  V: 1.10"]));
    scene.configure([group("g", json!([include("more", "sub/more.yml")]))]);
    scene.write("extra.yml", json!([{"insert": [row(&scene, "b")]}]));
    let dump = scene.run(&["config", "--patch", "extra.yml"]).exits(0).hides("planted").hides("redacted").out;
    assert_eq!(ids_in(&dump), ["g", "row-b"]);
    assert!(!has_started(&scene, "a"));

    std::fs::remove_dir_all(scene.path("sub")).unwrap();
    scene.write("cordis.yml", &dump);
    assert_eq!(scene.run(&["config"]).exits(0).out, dump);
    let env = env_of(&scene, "a");
    assert_eq!([&env["API_KEY"], &env["V"]], ["planted", "1.10"]);
}

#[test]
fn secrets_are_masked_in_sound_rows_and_in_broken_ones() {
    let scene = Scene::new();
    let config = json!({
        "url": "https://me:planted-1@host/mcp?q=planted-2",
        "headers": {"X-Id": "planted-3"},
        "env": {"API_KEY": 123_456_789, "PORT": 80, "SENT": "Authorization: Bearer planted-5"},
        "args": ["--token", "planted-4"],
    });
    let sound = json!({"name": "mcp-client", "config": config});
    scene.configure([
        sound.clone(),
        json!({"name": "mcp-clint", "disabled": true, "config": config}),
        json!({"name": "mcp-client", "config": null, "headers": config["headers"]}),
        json!({"insert": [sound]}),
        json!({"name": "cordis:include", "disabled": true, "config": {"path": "x", "initial": [sound]}}),
    ]);
    let dump = scene.run(&["config"]).exits(0).hides("planted").hides("123456789").says("secrets are shown as").out;
    assert_eq!(
        rows_in(&dump)[0]["config"]["env"],
        json!({"API_KEY": "<redacted>", "PORT": 80, "SENT": "Authorization: Bearer <redacted>"})
    );
}

#[test]
fn secrets_that_an_expression_spells_out_are_masked() {
    let scene = Scene::new();
    let lines = [
        "env:",
        "  API_KEY: !!js process.env.A ?? 'planted-1'",
        "  B: !!js process.env.MY_TOKEN || \"planted-2\"",
        "  C: !!js '`pg://me:planted-3@${process.env.HOST}`'",
        "  D: !!js '`pg://me:${process.env.PW}@db`'",
        "  E: !!js process.env.PORT ?? '80'",
    ];
    scene.write("cordis.yml", typed("a", &lines));
    scene.run(&["config"]).exits(0).hides("planted").says("${process.env.PW}@db").says("?? '80'");
}

#[test]
fn a_secret_stays_hidden_after_a_typo_and_in_an_expression() {
    let fields = [
        "env: {API_KEY:hunter2xyz}",
        "env: {API_KEY=hunter2xyz}",
        "env: API_KEY:hunter2xyz",
        "headers: {Authorization:Bearer hunter2xyz}",
        "url: 127.0.0.1:1/mcp?k=hunter2xyz",
        "url: !!js '`http://127.0.0.1:1/?k=hunter2xyz`'",
        "headers: {A: !!js '`Bearer hunter2xyz`'}",
        "env: {API_KEY: !!js \"'hunter2xyz'\"}",
        "url: http://me:a#hunter2xyz@127.0.0.1:1/",
        "headers: !!js \"({'X-Id': 'hunter2xyz'})\"",
        "env: !!js \"({PORT: '80', API_KEY: 'hunter2xyz'})\"",
    ];
    for field in fields {
        let scene = Scene::new();
        scene.write(
            "cordis.yml",
            format!("- name: mcp-client\n  config:\n    serverName: s\n    transport: stdio\n    {field}\n"),
        );
        scene.run(&["config"]).exits(0).says("redacted").hides("hunter2xyz");
        scene.run(&["status"]).exits(2).hides("hunter2xyz");
    }
}

#[test]
fn what_only_resembles_a_secret_stays() {
    let scene = Scene::new();
    let mut row = scene.row(
        "a",
        &["--no-auth", "/srv/data", "http://host/@me", "run --token $T"],
        json!({"env": {"PWD": "/srv"}}),
    );
    row["id"] = "auth:files".into();
    scene.configure([row]);
    scene.run(&["config"]).exits(0).hides("redacted");
}

#[test]
fn a_secret_that_has_slipped_onto_a_group_is_masked() {
    let scene = Scene::new();
    scene.write("cordis.yml", "- {name: 'cordis:group', group: true, config: [], headers: {X-Id: zq1aaaaa}}");
    scene.run(&["config"]).exits(0).says("X-Id").hides("zq1");
}
