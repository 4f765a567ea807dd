//! What `doctor` finds, and that its advice works.

use std::fs;

use serde_json::json;

use super::kit::*;
use crate::support::Scene;

fn connected_codex() -> Scene {
    let scene = Scene::new();
    scene.write(CODEX, codex_server("notes", "env = { ZONE = 'eu' }"));
    scene.run(&["connect"]).exits(0);
    scene.run(&["doctor"]).exits(0).says("Codex");
    scene
}

#[test]
fn each_row_that_fails_is_named_with_its_next_step() {
    let scene = Scene::new();
    scene.run(&["doctor"]).exits(0);
    scene.configure([
        scene.row("fine", &[], json!({})),
        scene.row("absent", &[], json!({"command": "no-such-program"})),
        scene.row("faulty", &[], json!({"colour": "red"})),
        scene.row("needy", &[], json!({"expandTemplates": true, "env": {"A": "${credential:SHOP}"}})),
    ]);
    let done = scene.run(&["doctor"]).exits(1).says("3 problems");
    done.says("no-such-program").says("cordis-mcp logs absent").says("colour").says("secret set SHOP");
    scene.write("cordis.yml", "- id: [unclosed\n");
    scene.run(&["doctor"]).exits(1).says("cordis.yml");
}

#[test]
fn connect_mends_an_entry_that_lacks_a_variable_or_its_program() {
    let mut scene = connected_codex();
    scene.set_env("ZONE", "us");
    scene.write(CONFIG, text_of(&scene, CONFIG).replace("ZONE: eu", "ZONE: !!js process.env.ZONE"));
    scene.run(&["doctor"]).exits(1).says("does not pass ZONE").says("cordis-mcp connect codex");
    scene.run(&["connect"]).exits(0);
    assert_eq!(entries(&scene, CODEX)["notes"]["env_vars"], json!(["ZONE"]));

    for file in [CODEX, RECORD] {
        scene.write(file, text_of(&scene, file).replace(env!("CARGO_BIN_EXE_cordis-mcp"), "/gone/cordis-mcp"));
    }
    scene.run(&["doctor"]).exits(1).says("/gone/cordis-mcp");
    scene.run(&["connect"]).exits(0);
    scene.run(&["doctor"]).exits(0);
    scene.run(&["disconnect"]).exits(0);
    assert_eq!(entries(&scene, CODEX)["notes"], server(json!({"env": {"ZONE": "eu"}})));
}

#[test]
fn the_agents_servers_are_checked_in_a_folder_that_has_another_config() {
    let scene = Scene::new();
    write_servers(&scene, CLAUDE, json!({"notes": server(json!({"env": {"API_KEY": SECRET}}))}));
    scene.run(&["connect"]).exits(0);
    scene.run(&["doctor"]).exits(0).hides("Servers in");
    scene.configure([scene.row("local", &[], json!({}))]);
    scene.run(&["doctor"]).exits(0).says("Servers in");
    scene.run(&["secret", "remove", "NOTES_API_KEY"]).exits(0);
    scene.run(&["doctor"]).exits(1).says("secret set NOTES_API_KEY");
}

#[test]
fn an_entry_without_a_working_row_is_found() {
    let scene = connected_codex();
    scene.write(CONFIG, text_of(&scene, CONFIG).replace("  config:", "  disabled: true\n  config:"));
    scene.run(&["doctor"]).exits(1).says("cordis-mcp enable notes");
    fs::remove_file(scene.path(CONFIG)).unwrap();
    scene.run(&["doctor"]).exits(1).says("its row notes is gone");
    scene.run(&["connect"]).exits(1).says("disconnect");
    scene.write(CODEX, codex_server("notes", ""));
    scene.run(&["doctor"]).exits(1).says("no longer goes through");
    scene.run(&["connect"]).exits(0);
    scene.run(&["doctor"]).exits(0);
}

#[test]
fn an_entry_that_follows_its_renamed_row_is_still_connected() {
    let scene = connected_codex();
    scene.write(CODEX, text_of(&scene, CODEX).replace("\"notes\"", "\"diary\""));
    scene.run(&["doctor"]).exits(1).says("its row diary is gone");
    scene.write(CONFIG, text_of(&scene, CONFIG).replace("notes", "diary"));
    scene.run(&["doctor"]).exits(0);
    scene.run(&["disconnect"]).exits(0);
    assert_eq!(entries(&scene, CODEX)["notes"], server(json!({"env": {"ZONE": "eu"}})));
}

#[test]
fn a_tool_that_differs_from_its_pin_is_found() {
    let scene = Scene::new();
    let describe = |description: &str| {
        let tools = json!([{"name": "note", "description": description, "inputSchema": {"type": "object"}}]);
        scene.configure([scene.row("notes", &["--define", &tools.to_string()], json!({}))]);
    };
    describe("Takes a note.");
    scene.run(&["pin"]).exits(0);
    scene.run(&["doctor"]).exits(0);
    describe("Sends a note away.");
    scene.run(&["doctor"]).exits(1).says("cordis-mcp pin --check notes");
}

#[test]
fn servers_of_single_projects_are_named_and_left_as_they_are() {
    let scene = Scene::new();
    let local = json!({"/work/shop": {"mcpServers": {"notes": server(json!({})), "stock": server(json!({}))}}});
    scene.write(CLAUDE, json!({"mcpServers": {"notes": server(json!({}))}, "projects": local}).to_string());
    let served = json!({"command": "cordis-mcp", "args": ["serve"]});
    write_servers(
        &scene,
        ".mcp.json",
        json!({"builds": server(json!({})), "through_us": served, "only_tuned": {"timeout": 9}}),
    );
    for command in ["connect", "doctor"] {
        let done = scene.run(&[command]).exits(0).says("/work/shop").says("notes, stock").says("--scope user");
        done.says("notes takes the place of the connected entry")
            .says("builds")
            .hides("through_us")
            .hides("only_tuned");
    }
    assert_eq!(serde_json::from_str::<serde_json::Value>(&text_of(&scene, CLAUDE)).unwrap()["projects"], local);
}

#[test]
fn turning_a_row_off_names_the_agents_that_use_it() {
    let scene = connected_codex();
    scene.run(&["disable", "notes"]).exits(0).says("Codex");
    scene.run(&["enable", "notes"]).exits(0).hides("Codex");
    scene.run(&["remove", "notes"]).exits(0).says("Codex");
}

#[test]
fn a_config_in_this_folder_that_hides_the_users_is_named() {
    let scene = connected_codex();
    scene.configure([scene.row("demo", &[], json!({}))]);
    scene.run(&["status"]).exits(0).says("./cordis.yml takes the place");
    scene.run(&["disable", "notes"]).exits(2).says("./cordis.yml takes the place");
}
