//! `add` and `import --write` in and for projects.

use std::fs;

use serde_json::{Value, json};

use super::{SHOP_CONFIG, USER_CONFIG, include, row, run_in, servers, trust, user_and_shop};
use crate::support::Scene;
use crate::support::rows::rows_in;

fn rows_of(scene: &Scene, file: &str) -> Value {
    rows_in(&fs::read_to_string(scene.path(file)).unwrap())
}

#[test]
fn our_edits_keep_the_trust_only_if_it_held_before() {
    let scene = user_and_shop();
    scene.write(SHOP_CONFIG, json!([row(&scene, "theirs"), include("local.yml")]));
    trust(&scene);
    run_in(&scene, "shop/src", &["add", "a", "-e", "API_KEY=planted", "--", "x"]).exits(0).says("still trusted");
    scene.run(&["-c", "shop/local.yml", "add", "b", "--", "x"]).exits(0).says("stored catalogue");
    assert_eq!(servers(&scene), ["mine", "theirs", "b", "a"]);

    scene.write("shop/local.yml", json!([row(&scene, "pulled")]));
    run_in(&scene, "shop", &["add", "c", "--", "x"]).exits(0);
    scene.run(&["-c", "shop/local.yml", "add", "d", "--", "x"]).exits(0);
    assert_eq!(servers(&scene), ["mine"]);
}

#[test]
fn writers_at_once_keep_the_trust_and_never_undo_a_revocation() {
    let scene = user_and_shop();
    trust(&scene);
    let add = |name| scene.command(&["add", name, "--", "x"]).current_dir(scene.path("shop")).spawn().unwrap();
    for writer in ["a", "b", "c", "d", "e", "f"].map(add) {
        assert!(writer.wait_with_output().unwrap().status.success());
    }
    assert_eq!(servers(&scene).len(), 8);

    let writers = ["g", "h", "i", "j"].map(add);
    scene.run(&["trust", "--revoke", "shop"]).exits(0);
    for writer in writers {
        assert!(writer.wait_with_output().unwrap().status.success());
    }
    assert_eq!(servers(&scene), ["mine"]);
}

#[test]
fn a_projects_file_goes_to_the_root_of_its_project_without_its_secrets() {
    let scene = user_and_shop();
    fs::remove_file(scene.path(SHOP_CONFIG)).unwrap();
    let entries = json!({"open": {"command": "x"}, "keyed": {"command": "x", "env": {"API_KEY": "planted"}}});
    scene.write("shop/src/.mcp.json", json!({"mcpServers": entries}));
    scene.run(&["import", "shop/src/.mcp.json", "--write"]).exits(0).says("cordis-mcp trust").says("stored catalogue");
    assert!(!rows_of(&scene, SHOP_CONFIG).to_string().contains("planted"));
    assert_eq!(servers(&scene), ["mine"]);
    trust(&scene);
    assert_eq!(servers(&scene), ["mine", "open", "keyed"]);

    scene.write("shop/.cursor/mcp.json", json!({"mcpServers": {"more": {"command": "x"}}}));
    scene.run(&["import", "shop/.cursor/mcp.json", "--write"]).exits(0).says("still trusted");
    assert_eq!(servers(&scene), ["mine", "open", "keyed", "more"]);
}

#[test]
fn claude_codes_user_file_is_split_between_the_user_and_the_project() {
    let scene = user_and_shop();
    let shop = scene.path("shop").canonicalize().unwrap();
    let section = json!({"mcpServers": {"both": {"command": "of-shop"}}, "disabledMcpServers": ["off"]});
    let users = json!({"all": {"command": "u"}, "both": {"command": "u"}, "off": {"command": "u"}});
    let projects =
        json!({shop.to_str().unwrap(): section, "/no/such/project": {"mcpServers": {"x": {"command": "x"}}}});
    scene.write(".claude.json", json!({"mcpServers": users, "projects": projects}));
    run_in(&scene, "shop", &["import", "../.claude.json", "--write"]).exits(0).says("cordis-mcp trust");

    let added = |file| -> Value {
        let summary = |row: &Value| json!([row["id"], row["config"]["command"], row["disabled"]]);
        rows_of(&scene, file).as_array().unwrap()[1..].iter().map(summary).collect()
    };
    assert_eq!(added(USER_CONFIG), json!([["all", "u", null], ["both", "u", null], ["off", "u", null]]));
    assert_eq!(added(SHOP_CONFIG), json!([["both", "of-shop", null], ["off", "u", true]]));
    scene.run(&["import", ".claude.json", "--write", "--project", "/no/such/project"]).exits(2).says("is not there");
}

#[test]
fn roots_are_set_for_the_clients_that_send_them() {
    let scene = Scene::new();
    let json = json!({"mcpServers": {"s": {"command": "x"}}}).to_string();
    let files = [
        ("app/.mcp.json", &*json, true),
        (".cursor/mcp.json", &json, true),
        (".gemini/settings.json", &json, true),
        ("app/.vscode/mcp.json", r#"{"servers": {"s": {"command": "x"}}}"#, true),
        ("claude_desktop_config.json", &json, false),
        (".codex/config.toml", "[mcp_servers.s]\ncommand = 'x'", false),
        ("unknown.json", &json, false),
    ];
    let has_roots = |args: &[&str]| rows_in(&scene.run(args).exits(0).out)[0]["config"]["roots"] == true;
    for (file, text, expected) in files {
        scene.write(file, text);
        assert_eq!(has_roots(&["import", file]), expected, "{file}");
    }
    assert!(has_roots(&["import", "unknown.json", "--from", "claude-code"]));
}
