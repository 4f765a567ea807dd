//! Which rows the entries get.

use serde_json::json;

use super::kit::*;
use crate::remote::mcp::legacy;
use crate::remote::site::Site;
use crate::support::{Scene, fixture};

#[test]
fn different_servers_of_one_name_never_share_a_row() {
    let scene = Scene::new();
    let account = |token: &str| json!({"mail": server(json!({"env": {"MAIL_TOKEN": token}}))});
    write_servers(&scene, CLAUDE, account("first-a1B2c3D4"));
    write_servers(&scene, CURSOR, account("second-a1B2c3D4"));
    for agent in ["claude-code", "cursor"] {
        scene.run(&["connect", agent]).exits(0);
    }
    assert_eq!(gateway_args(&entries(&scene, CURSOR)["mail"]), ["serve", "mail-cursor"]);
    for (file, token) in [(CLAUDE, "first-a1B2c3D4"), (CURSOR, "second-a1B2c3D4")] {
        assert_eq!(env_behind(&scene, &entries(&scene, file)["mail"], &[])["MAIL_TOKEN"], token);
    }
}

#[test]
fn one_agents_filters_and_limits_do_not_bind_another() {
    let scene = Scene::new();
    let settings = "disabled_tools = ['exit']\ntool_timeout_sec = 2\nrequired = true";
    scene.write(CODEX, codex_server("notes", settings));
    write_servers(&scene, CLAUDE, json!({"same": server(json!({}))}));
    scene.run(&["connect", "codex"]).exits(0);
    assert_eq!(rows(&scene)[0].get("roots"), None);
    scene.run(&["connect", "claude-code"]).exits(0).says("roots: true");

    let expected = json!({"serverName": "notes", "transport": "stdio", "command": fixture(), "args": ["scripted"],
        "roots": true, "toolCallTimeoutMs": 100_000_000});
    assert_eq!(rows(&scene), [expected]);
    assert!(text_of(&scene, CODEX).contains(settings));
    assert_eq!(gateway_args(&entries(&scene, CLAUDE)["same"]), ["serve", "notes"]);
}

#[test]
fn a_row_of_the_users_is_shared_only_if_the_agent_loses_nothing() {
    let scene = Scene::new();
    let row = |name: &str, more: &str| {
        let fields = format!("serverName: {name}, transport: stdio, command: {:?}, args: [scripted]", fixture());
        format!("- name: mcp-client # mine\n  config: {{{fields}, env: {{WHO: {name}}}{more}}}\n")
    };
    scene.write(CONFIG, row("plain", "") + &row("narrow", ", excludeTools: [exit]") + &row("rootless", ""));
    let codex_entry = |name: &str| codex_server(name, &format!("env = {{ WHO = '{name}' }}"));
    scene.write(CODEX, codex_entry("plain") + &codex_entry("narrow"));
    write_servers(&scene, CLAUDE, json!({"rootless": server(json!({"env": {"WHO": "rootless"}}))}));
    scene.run(&["connect"]).exits(0);

    assert_eq!(gateway_args(&entries(&scene, CODEX)["plain"]), ["serve", "plain"]);
    assert_eq!(rows(&scene)[0]["toolCallTimeoutMs"], 300_000);
    assert_eq!(gateway_args(&entries(&scene, CODEX)["narrow"]), ["serve", "narrow-codex"]);
    assert_eq!(gateway_args(&entries(&scene, CLAUDE)["rootless"]), ["serve", "rootless-claude-code"]);
    assert_eq!(text_of(&scene, CONFIG).matches("# mine").count(), 3);
}

#[test]
fn a_server_that_fails_is_left_and_gets_no_row() {
    let scene = Scene::new();
    let broken = server(json!({"args": ["scripted", "--fault", "stillborn"], "env": {"API_TOKEN": SECRET}}));
    let unset = server(json!({"env": {"API_TOKEN": "${NOT_SET_TOKEN}"}}));
    write_servers(&scene, CLAUDE, json!({"broken": broken, "unset": unset, "fine": server(json!({}))}));
    scene.run(&["connect"]).exits(1).says("no database").says("NOT_SET_TOKEN").says("connect again").hides(SECRET);
    assert_eq!([&entries(&scene, CLAUDE)["broken"], &entries(&scene, CLAUDE)["unset"]], [&broken, &unset]);
    assert_eq!(rows(&scene).len(), 1);
    scene.run(&["secret", "list"]).hides("API_TOKEN");
}

#[test]
fn a_remote_entry_becomes_a_local_one() {
    let site = Site::new(legacy);
    let mut scene = Scene::new();
    scene.set_env("WEB_TOKEN", SECRET);
    scene.set_env("NO_PROXY", "127.0.0.1");
    let url = site.url();
    let original = format!(
        "[mcp_servers.web]\nurl = '{url}'\nbearer_token_env_var = 'WEB_TOKEN'\nhttp_headers = {{ X-Team = 'blue' }}\nenabled = true\n"
    );
    scene.write(CODEX, &original);
    scene.write(OPENCODE, json!({"mcp": {"web": {"type": "remote", "url": url, "oauth": false, "enabled": true}}}));
    scene.run(&["connect"]).exits(0).hides(SECRET);

    let program = env!("CARGO_BIN_EXE_cordis-mcp");
    let local = json!({"type": "local", "command": [program, "serve", "web"], "enabled": true});
    assert_eq!(entries(&scene, OPENCODE)["web"], local);
    let entry = &entries(&scene, CODEX)["web"];
    let passed = ["NO_PROXY", "WEB_TOKEN"];
    assert_eq!(
        *entry,
        json!({"command": program, "args": ["serve", "web-codex"], "env_vars": passed, "enabled": true})
    );
    Client::start(&scene, entry, &scene.path(""), &[("WEB_TOKEN", SECRET)]).call("echo", json!({"value": "hi"}));
    let call = &site.seen("tools/call")[0];
    assert_eq!(
        [call.header("authorization"), call.header("x-team")],
        [Some(&*format!("Bearer {SECRET}")), Some("blue")]
    );

    // With another layout, the fields are put back one by one.
    scene.write(CODEX, text_of(&scene, CODEX).replace(" = ", "="));
    scene.run(&["disconnect"]).exits(0);
    assert_eq!(entries(&scene, CODEX), toml::from_str::<serde_json::Value>(&original).unwrap()["mcp_servers"]);
}

#[test]
fn a_server_that_needs_a_login_is_left_but_gets_a_row_to_log_in_to() {
    let site = Site::new(|_, reply| reply.send(401, &[("www-authenticate", "Bearer")], ""));
    let scene = Scene::new();
    write_servers(&scene, CLAUDE, json!({"web": {"type": "http", "url": site.url()}}));
    let before = text_of(&scene, CLAUDE);
    for _ in 0..2 {
        scene.run(&["connect"]).exits(1).says("cordis-mcp login web");
        assert_eq!((text_of(&scene, CLAUDE), rows(&scene).len()), (before.clone(), 1));
    }
}

#[test]
fn added_rows_are_given_once_and_taken_away_again() {
    let scene = Scene::new();
    scene.write(CONFIG, json!([scene.row("own", &[], json!({}))]));
    write_servers(&scene, CLAUDE, json!({"first": server(json!({"env": {"N": "1"}}))}));
    let before = "# mine\n".to_owned() + &codex_server("second", "");
    scene.write(CODEX, &before);
    scene.run(&["connect", "--add", "absent"]).exits(2).says("absent");
    assert_eq!(text_of(&scene, CODEX), before);

    scene.run(&["connect", "--all"]).exits(0);
    scene.run(&["connect", "--all"]).exits(0).says("No agent's file has changed");
    for file in [CLAUDE, CODEX] {
        for name in ["own", "first", "second"] {
            assert_eq!(gateway_args(&entries(&scene, file)[name]), ["serve", name]);
        }
    }
    scene.run(&["connect", "vscode", "--add", "row-own"]).exits(0);
    assert_eq!(entries(&scene, VSCODE)["own"]["type"], "stdio");
    scene.run(&["disconnect"]).exits(0);
    assert_eq!(text_of(&scene, CODEX), before);
    serde_json::from_str::<serde_json::Value>(&text_of(&scene, VSCODE)).unwrap();
    assert!(!text_of(&scene, VSCODE).contains("own"));
}
