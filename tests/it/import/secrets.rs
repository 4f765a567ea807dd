//! A secret that was written into another client's config keeps working, and shows nowhere.

use serde_json::json;

use super::{USER_CONFIG, entry, env_of, mode, read, rows_in, set_mode};
use crate::secrets::{STORE, stored};
use crate::support::{Scene, kill_at_each_step};

fn with_secret() -> Scene {
    let scene = Scene::new();
    let servers = json!({"a": entry(json!({"env": {"API_KEY": "planted"}})), "open": entry(json!({}))});
    scene.write("mcp.json", json!({"mcpServers": servers}));
    scene
}

#[test]
fn none_is_printed_wherever_it_stands() {
    let scene = Scene::new();
    let env =
        json!({"TOKEN": "planted", "DB": "pg://me:planted@${HOST}/x", "H": "{\"Authorization\": \"Bearer planted\"}"});
    let servers = json!({
        "a": {"command": "x", "args": ["--token", "planted", "--api-key=planted", "-H", "X-Id: planted"], "env": env},
        "b": {"url": "https://host/mcp?key=planted", "headers": {"X-Id": "planted", "X-Key": "${KEY:-planted}"}},
        "c": {"url": "https://host/planted-9d4a-4b7e-a1c2-5e6f7a8b/mcp", "oauth": {"clientSecret": "planted"}},
        "d": {"command": "sh", "args": ["-c", "exec server --password planted"]},
    });
    scene.write("mcp.json", json!({"mcpServers": servers}));
    scene.run(&["-vv", "import", "mcp.json"]).exits(0).hides("planted").says("A_ARGS_1_SECRET");
    assert!(!scene.path(STORE).exists());
    scene.run(&["-vv", "import", "mcp.json", "--write"]).exits(0).hides("planted");
    assert!(!read(&scene.path(USER_CONFIG)).contains("planted"));
}

#[test]
fn printed_rows_read_each_secret_from_a_variable_of_its_own() {
    let mut scene = Scene::new();
    let server = |key| entry(json!({"env": {"API_KEY": key}}));
    scene.write("mcp.json", json!({"mcpServers": {"a": server("one"), "b": server("two"), "c": server("one")}}));
    scene.write("cordis.yml", scene.run(&["import", "mcp.json"]).exits(0).says("read from API_KEY_2").out);
    scene.set_env("API_KEY", "1");
    scene.set_env("API_KEY_2", "2");
    assert_eq!(["a", "b", "c"].map(|server| env_of(&scene, server)["API_KEY"].clone()), ["1", "2", "1"]);
}

#[test]
fn a_new_config_is_private_and_only_names_it() {
    let scene = with_secret();
    scene.run(&["import", "mcp.json", "--write"]).exits(0).hides("planted").says("A_API_KEY");
    assert_eq!((mode(&scene.path(USER_CONFIG)), mode(&scene.path(".config/cordis-mcp"))), (0o600, 0o700));
    assert_eq!(env_of(&scene, "a")["API_KEY"], "planted");
    scene.run(&["config"]).exits(0).says("${credential:A_API_KEY}").hides("planted");
}

#[test]
fn a_shared_config_tells_a_colleague_what_to_set_and_a_second_run_changes_nothing() {
    let scene = with_secret();
    let config = scene.write("cordis.yml", "# ours\n");
    set_mode(&config, 0o644);
    scene.run(&["import", "mcp.json", "--write"]).exits(0).hides("planted");
    let before = (read(&config), stored(&scene));
    scene.run(&["import", "mcp.json", "--write"]).exits(0).says("Skipped a, open").hides("another server");
    assert_eq!((read(&config), stored(&scene)), before);
    assert!(!read(&config).contains("planted") && mode(&config) == 0o644);

    std::fs::remove_file(scene.path(STORE)).unwrap();
    scene.run(&["tools"]).says("mcp__open__echo").hides("mcp__a__").says("secret set A_API_KEY");
}

#[test]
fn a_name_is_never_taken_from_another_value_a_variable_or_a_row_that_waits_for_it() {
    let mut scene = with_secret();
    scene.run_with_input(&["secret", "set", "A_API_KEY"], "mine").exits(0);
    scene.set_env("A_API_KEY_2", "a variable");
    scene.run(&["add", "waits", "-e", "KEY=${credential:A_API_KEY_3}", "--", "x"]).exits(0);
    scene.run(&["import", "mcp.json", "--write"]).exits(0);
    let expected = json!({"A_API_KEY": {"value": "mine"}, "A_API_KEY_4": {"value": "planted"}});
    assert_eq!(stored(&scene), expected);
    scene.run(&["-c", "other.yml", "import", "mcp.json", "--write"]).exits(0);
    assert_eq!(stored(&scene)["A_API_KEY"], expected["A_API_KEY"]);
}

#[test]
fn the_server_gets_each_text_as_it_was_written() {
    let mut scene = Scene::new();
    scene.set_env("HOST", "db");
    let env =
        json!({"DB": "pg://me:p@ss@${HOST}/x", "PEM_KEY": "a\nb\n", "A": "${A_TOKEN:-abc}", "B": "${credential:"});
    scene.write(".mcp.json", json!({"mcpServers": {"a": entry(json!({"env": env}))}}));
    scene.run(&["-c", "cordis.yml", "import", ".mcp.json", "--write"]).exits(0);
    let got = env_of(&scene, "a");
    assert_eq!(
        ["DB", "PEM_KEY", "A", "B"].map(|name| &got[name]),
        ["pg://me:p@ss@db/x", "a\nb\n", "abc", "${credential:"]
    );
}

#[test]
fn harmless_values_stay_in_the_config() {
    let scene = Scene::new();
    let env = json!({"MAX_TOKENS": "4096", "AUTH_MODE": "oauth", "GOOGLE_APPLICATION_CREDENTIALS": "/keys/shop.json"});
    let headers = json!({"X-MCP-Toolsets": "repos,issues", "X-Api-Version": "2026-01-01", "Accept-Language": "en"});
    let servers = json!({
        "a": {"command": "x", "args": ["--token-file", "/run/token", "--max-tokens", "8000"], "env": env},
        "b": {"url": "https://host/mcp?features=database,docs", "headers": headers},
    });
    scene.write("mcp.json", json!({"mcpServers": servers}));
    scene.run(&["import", "mcp.json", "--write"]).exits(0);
    let rows = rows_in(&read(&scene.path(USER_CONFIG)));
    assert_eq!([&rows[0]["config"]["env"], &rows[1]["config"]["headers"]], [&env, &headers]);
    assert!(!scene.path(STORE).exists());
}

#[test]
fn after_a_kill_at_any_step_no_row_lacks_its_secret() {
    let scene = Scene::new();
    let reset = || {
        scene.write("cordis.yml", "[]");
        let _ = std::fs::remove_file(scene.path(STORE));
    };
    let check = || {
        if rows_in(&read(&scene.path("cordis.yml"))) != json!([]) {
            assert_eq!(stored(&scene), json!({"A_API_KEY": {"value": "planted"}}));
        }
    };
    kill_at_each_step(|| scene.command(&["add", "a", "-e", "API_KEY=planted", "--", "x"]), reset, check);
}

#[test]
fn an_unset_variable_is_told_at_once() {
    let scene = Scene::new();
    scene.write("mcp.json", json!({"mcpServers": {"a": entry(json!({"env": {"A": "${UNSET_ONE}"}}))}}));
    scene.run(&["import", "mcp.json", "--write"]).exits(0).says("UNSET_ONE is not set");
}

#[test]
fn a_token_without_digits_in_an_address_is_a_secret_and_a_long_name_is_not() {
    let scene = Scene::new();
    let token = "qWnRTbzKpLxeGHmvYsDjUcaF";
    let env =
        json!({"HOOK": format!("https://hooks.example/services/{token}"), "TASK": "GetAllOpenPullRequestsForUser"});
    scene.write("mcp.json", json!({"mcpServers": {"a": {"command": "x", "env": env}}}));
    scene.run(&["import", "mcp.json"]).exits(0).hides(token).says("GetAllOpenPullRequestsForUser");
}
