//! What a server gets when its agent starts the entry.

use std::fs;

use serde_json::json;

use super::kit::*;
use crate::support::{Scene, fixture};

#[test]
fn the_first_start_in_any_project_has_the_tools_before_the_server_answers() {
    let mut scene = Scene::new();
    for (name, folder) in [("XDG_CONFIG_HOME", "c"), ("XDG_STATE_HOME", "s"), ("XDG_CACHE_HOME", "k")] {
        scene.set_env(name, scene.path(folder).display());
    }
    let args = &wrapped("while [ -e \"$HOME/hold\" ]; do sleep 0.05; done")["args"];
    scene.write(CODEX, format!("[mcp_servers.slow]\ncommand = 'sh'\nargs = {args}\nenv = {{ A_TOKEN = '{SECRET}' }}"));
    scene.run(&["connect"]).exits(0);

    let hold = scene.write("hold", "");
    fs::create_dir(scene.path("project")).unwrap();
    let mut client = Client::start(&scene, &entries(&scene, CODEX)["slow"], &scene.path("project"), &[]);
    assert!(client.tools().contains(&"echo".into()));
    fs::remove_file(hold).unwrap();
    assert_eq!(client.env()["A_TOKEN"], SECRET);
}

#[test]
fn tools_that_depend_on_the_folder_are_not_stored_for_all_folders() {
    let scene = Scene::new();
    let script = format!("exec {} scripted --versioned $(cat count || echo 0)", fixture().display());
    write_servers(&scene, DESKTOP, json!({"tasks": {"command": "sh", "args": ["-c", script]}}));
    scene.write("count", 1);
    scene.write("project/count", 2);
    scene.run(&["connect"]).exits(0);
    let mut client = Client::start(&scene, &entries(&scene, DESKTOP)["tasks"], &scene.path("project"), &[]);
    assert_eq!(client.tools().iter().filter(|name| name.starts_with("v0_")).count(), 2);
}

#[test]
fn a_relative_folder_still_counts_from_where_the_agent_runs() {
    let scene = Scene::new();
    let mut entry = wrapped("export WHERE=\"$(cat where)\"");
    entry["cwd"] = "tools".into();
    write_servers(&scene, GEMINI, json!({"local": entry}));
    scene.write("tools/where", "home");
    scene.write("project/tools/where", "project");
    scene.run(&["connect"]).exits(0);
    let entry = &entries(&scene, GEMINI)["local"];
    assert_eq!(entry.get("cwd"), None);
    assert_eq!(Client::start(&scene, entry, &scene.path("project"), &[]).env()["WHERE"], "project");
}

#[test]
fn a_folder_that_the_agent_has_ignored_is_still_ignored() {
    let scene = Scene::new();
    let mut entry = wrapped("export WHERE=\"$(cat where)\"");
    entry["cwd"] = json!(scene.path("tools"));
    write_servers(&scene, CLAUDE, json!({"local": entry}));
    scene.write("tools/where", "tools");
    scene.write("project/where", "project");
    scene.run(&["connect"]).exits(0).says("Claude Code ignores it");
    let entry = &entries(&scene, CLAUDE)["local"];
    assert_eq!(Client::start(&scene, entry, &scene.path("project"), &[]).env()["WHERE"], "project");
}

#[test]
fn an_unset_variable_is_named_without_a_place_in_a_file_that_does_not_exist() {
    let scene = Scene::new();
    write_servers(&scene, CLAUDE, json!({"local": server(json!({"env": {"REGION": "${NOT_SET}"}}))}));
    scene.run(&["connect"]).exits(1).says("NOT_SET").hides("<new rows>");
}

#[test]
fn a_running_agent_loses_the_tools_of_a_row_that_is_disabled_or_removed() {
    let scene = Scene::new();
    write_servers(&scene, CLAUDE, json!({"local": server(json!({}))}));
    scene.run(&["connect"]).exits(0);
    let mut client = Client::start(&scene, &entries(&scene, CLAUDE)["local"], &scene.path(""), &[]);
    for (command, has_tools) in [("disable", false), ("enable", true), ("remove", false)] {
        scene.run(&[command, "local"]).exits(0);
        crate::support::until(command, || (client.tools().is_empty() != has_tools).then_some(()));
    }
}

#[test]
fn references_are_passed_on_as_each_agent_writes_them() {
    let mut scene = Scene::new();
    scene.set_env("SHOP_TOKEN", SECRET);
    let gemini = server(json!({"env": {"LOGIN": "$SHOP_TOKEN", "ZONE": "${ZONE:-eu}"}}));
    write_servers(&scene, GEMINI, json!({"shop": gemini}));
    let editor = server(json!({"env": {"ROOT": "${workspaceFolder}/src", "USER_KEY": "${input:key}"}}));
    let inputs = json!([{"id": "key", "type": "promptString", "password": true}]);
    scene.write(VSCODE, json!({"inputs": inputs, "servers": {"code": editor}}));
    scene.run(&["connect"]).exits(1).says("MCP_CODE_KEY");
    let passed = json!({"SHOP_TOKEN": "${SHOP_TOKEN}", "ZONE": "${ZONE:-eu}"});
    assert_eq!(entries(&scene, GEMINI)["shop"]["env"], passed);

    let with_key = scene.command(&["connect"]).env("MCP_CODE_KEY", "for the check").output().unwrap();
    crate::support::Done::from(with_key).exits(0);
    let entry = &entries(&scene, VSCODE)["code"];
    assert_eq!(entry["env"], json!({"MCP_CODE_KEY": "${input:key}", "MCP_WORKSPACE_FOLDER": "${workspaceFolder}"}));
    let seen = env_behind(&scene, entry, &[("MCP_CODE_KEY", "typed"), ("MCP_WORKSPACE_FOLDER", "/open")]);
    assert_eq!([&seen["ROOT"], &seen["USER_KEY"]], ["/open/src", "typed"]);
    scene.run(&["doctor"]).exits(0).says("only its agent has MCP_CODE_KEY");
}

#[test]
fn a_server_is_checked_with_no_more_variables_than_its_agent_passes() {
    let mut scene = Scene::new();
    scene.set_env("ONLY_IN_THE_SHELL", "1");
    scene.set_env("SHOP_TOKEN", SECRET);
    write_servers(&scene, DESKTOP, json!({"needy": wrapped("[ -n \"$ONLY_IN_THE_SHELL\" ] || exit 9")}));
    let row = scene.row("shop", &[], json!({"expandTemplates": true, "env": {"A": "${credential:SHOP_TOKEN}"}}));
    scene.write(CONFIG, json!([row]));
    let done = scene.run(&["connect", "--all"]).exits(1).says("needy: left").says("secret set SHOP_TOKEN");
    done.hides(SECRET);
    assert!(!text_of(&scene, DESKTOP).contains("\"serve\""));
}

#[test]
fn credentials_that_are_no_longer_inherited_are_named() {
    let mut scene = Scene::new();
    scene.set_env("CLOUD_TOKEN", SECRET);
    write_servers(&scene, CLAUDE, json!({"a": server(json!({}))}));
    scene.write(CODEX, codex_server("a", ""));
    scene.run(&["connect", "codex"]).exits(0).hides("CLOUD_TOKEN");
    scene.run(&["connect"]).exits(0).says("CLOUD_TOKEN: !!js process.env.CLOUD_TOKEN").hides(SECRET);

    let mut needy = wrapped("[ -n \"$CLOUD_TOKEN\" ] || exit 9");
    write_servers(&scene, CLAUDE, json!({"needy": needy}));
    scene.run(&["connect"]).exits(1).says(r#""CLOUD_TOKEN": "${CLOUD_TOKEN}""#);
    needy["env"] = json!({"CLOUD_TOKEN": "${CLOUD_TOKEN}"});
    write_servers(&scene, CLAUDE, json!({"needy": needy}));
    scene.run(&["connect"]).exits(0);
}

#[test]
fn a_named_config_and_a_name_like_an_option_reach_the_gateway() {
    let scene = Scene::new();
    write_servers(&scene, CLAUDE, json!({"-x": server(json!({"env": {"N": "1"}}))}));
    scene.run(&["connect", "--config", "team/rows.yml"]).exits(0);
    assert_eq!(Client::start(&scene, &entries(&scene, CLAUDE)["-x"], "/".as_ref(), &[]).env()["N"], "1");
    scene.run(&["doctor"]).exits(0);
}
