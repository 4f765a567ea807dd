//! The files of the clients that have a format of their own, or a plugin's.

use serde_json::{Value, json};

use super::imported::{Imported, sample};
use super::{ids_in, rows_in};
use crate::support::Scene;

#[test]
fn opencode_has_lists_for_commands_and_its_own_references() {
    let imported = Imported::new("opencode.jsonc", "app/opencode.jsonc");
    imported.gives("local", json!({"GIVEN": "t0ken", "EMPTY": "", "COPIED": "a n0te-n0te", "KEPT": "${HOME}"}));
    imported.reaches_the_remote_server();
    assert_eq!(imported.configs("toolCallTimeoutMs"), json!([120_000, 90_000]));
    assert_eq!(imported.configs("excludeTools"), json!([null, ["add"]]));
    assert_eq!(imported.configs("cwd")[0], imported.folder("app"));
    imported.scene.run(&["import", "app/opencode.jsonc"]).exits(0).says("elsewhere: skipped").hides("n0te");
}

#[test]
fn zed_has_two_forms_of_command_and_counts_in_seconds() {
    let imported = Imported::new("zed.json", "app/.zed/settings.json");
    imported.gives("local", json!({"CITY": "Zürich"}));
    imported.gives("older", json!({"KEPT": "$HOME"}));
    assert_eq!(imported.configs("toolCallTimeoutMs"), json!([120_000, 90_000]));
    assert!(imported.said.contains("packaged: skipped") && !imported.said.contains("not carried over"));
}

#[test]
fn cline_counts_in_seconds_and_takes_an_address_without_a_type_for_sse() {
    let imported = Imported::new("cline_mcp_settings.json", ".cline/data/settings/cline_mcp_settings.json");
    imported.gives("local", json!({"GIVEN": "t0ken"}));
    imported.reaches_the_remote_server();
    assert_eq!(imported.configs("toolCallTimeoutMs"), json!([1_800_000, 30_000, null]));
    assert_eq!(imported.configs("transport"), json!(["stdio", "streamable-http", "sse"]));
}

#[test]
fn roo_and_kilo_know_their_workspace_and_count_in_seconds() {
    for (place, client) in [("app/.roo/mcp.json", "Roo Code"), ("app/.kilocode/mcp.json", "Kilo Code")] {
        let imported = Imported::new("roo.json", place);
        imported.gives("local", json!({"GIVEN": "t0ken", "PLACE": imported.folder("app")}));
        assert_eq!(imported.configs("toolCallTimeoutMs"), json!([300_000, null]));
        assert_eq!(imported.configs("excludeTools"), json!([["echo"], null]));
        assert!(imported.said.contains(client));
    }
}

#[test]
fn windsurf_reads_variables_and_files() {
    let imported = Imported::new("windsurf.json", ".codeium/windsurf/mcp_config.json");
    imported.gives("local", json!({"GIVEN": "t0ken", "COPIED": "n0te-n0te"}));
    imported.reaches_the_remote_server();
}

#[test]
fn continue_finds_secrets_in_the_env_file_and_numbers_stay_as_typed() {
    let imported = Imported::new("continue.yaml", "app/.continue/mcpServers/tools.yaml");
    imported.gives("local", json!({"GIVEN": "t0ken", "COPIED": "pa$$ w0rd", "VERSION": "1.10"}));
    imported.reaches_the_remote_server();
    assert_eq!(imported.configs("startupTimeoutMs"), json!([90_000, null]));
    assert_eq!(imported.configs("headers")[1]["Authorization"], "js: 'Bearer ' + process.env.MY_TOKEN");
    imported.scene.run(&["import", "app/.continue/mcpServers/tools.yaml"]).exits(0).hides("w0rd");

    imported.scene.write("app/.continue/mcpServers/single.json", json!({"command": "x"}));
    assert_eq!(
        ids_in(&imported.scene.run(&["import", "app/.continue/mcpServers/single.json"]).exits(0).out),
        ["single"]
    );
    let twins = "mcpServers: [{name: a, command: x}, {name: a, command: y}, {uses: owner/block}]";
    let done = imported.scene.run_with_input(&["import", "-"], twins).exits(1).says("owner/block: not imported");
    assert_eq!(ids_in(&done.out), ["a", "a-2"]);
}

#[test]
fn goose_passes_its_keys_and_an_empty_list_of_tools_means_all() {
    let imported = Imported::new("goose.yaml", ".config/goose/config.yaml");
    imported.gives("local", json!({"CITY": "Zürich", "MY_TOKEN": "t0ken"}));
    imported.reaches_the_remote_server();
    assert_eq!(imported.configs("toolCallTimeoutMs"), json!([600_000, 300_000]));
    assert_eq!(imported.configs("includeTools"), json!([["env"], null]));
}

#[test]
fn mcporter_starts_a_program_in_the_folder_of_its_config() {
    let imported = Imported::new("mcporter.json", "app/config/mcporter.json");
    imported.gives("local", json!({"GIVEN": "t0ken", "FALLBACK": "eu"}));
    imported.reaches_the_remote_server();
    assert_eq!(imported.configs("cwd")[0], imported.folder("app/config"));
}

#[test]
fn a_claude_plugin_knows_its_folder_and_belongs_to_no_project() {
    let imported = Imported::new("claude-plugin.json", "app/.mcp.json");
    let root = imported.folder("app");
    imported.gives("local", json!({"DATA": format!("{root}/tools"), "CLAUDE_PLUGIN_ROOT": root, "GIVEN": "t0ken"}));
    imported.reaches_the_remote_server();
    assert_eq!(imported.configs("cwd"), json!([null, null]));
}

#[test]
fn a_claude_plugins_manifest_holds_or_names_its_servers() {
    let scene = Scene::new();
    let root = ".claude/plugins/cache/shop/notes/1.0.0";
    let inline = json!({"b": {"command": "x", "args": ["${CLAUDE_PLUGIN_DATA}", "${user_config.region}"]}});
    let manifest = format!("{root}/.claude-plugin/plugin.json");
    let options = json!({"region": {"default": "eu"}});
    scene.write(&manifest, json!({"name": "notes", "mcpServers": ["./more.json", inline], "userConfig": options}));
    scene.write(&manifest.replace(".claude-plugin/plugin", "more"), json!({"mcpServers": {"a": {"command": "x"}}}));
    let list = json!({"plugins": {"notes@shop": [{"installPath": scene.path(root)}]}});
    scene.write(".claude/plugins/installed_plugins.json", list);
    scene.run(&["import"]).exits(0).says("a, b");

    scene.write(".claude/settings.json", json!({"enabledPlugins": {"notes@shop": false}}));
    let rows = rows_in(&scene.run(&["import", &manifest]).exits(0).says("after an update").out);
    let region = "js: (process.env.MCP_B_REGION ?? 'eu')";
    assert_eq!(rows[1]["config"]["args"], json!([scene.path(".claude/plugins/data/notes-shop"), region]));
    assert_eq!(rows[1]["disabled"], true);
}

#[test]
fn a_gemini_extension_knows_its_folder_and_its_settings() {
    let imported = Imported::new("gemini-extension.json", "app/gemini-extension.json");
    imported.gives("local", json!({"DATA": imported.folder("app/tools"), "FROM_FILE": "pa$$ w0rd"}));
    imported.reaches_the_remote_server();
    assert_eq!(imported.configs("includeTools")[1], json!(["echo"]));
}

/// Each sample at its place in the home folder, and the client that it is of.
const USER_FILES: [(&str, &str, &str); 11] = [
    ("opencode.jsonc", ".config/opencode/opencode.jsonc", "opencode"),
    ("opencode.jsonc", ".config/kilo/kilo.jsonc", "Kilo CLI"),
    ("zed.json", ".config/zed/settings.json", "Zed"),
    ("cline_mcp_settings.json", ".cline/data/settings/cline_mcp_settings.json", "Cline"),
    ("roo.json", ".config/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json", "Roo Code"),
    ("roo.json", ".config/Cursor/User/globalStorage/kilocode.kilo-code/settings/mcp_settings.json", "Kilo Code"),
    ("windsurf.json", ".codeium/windsurf/mcp_config.json", "Windsurf"),
    ("continue.yaml", ".continue/mcpServers/tools.yaml", "Continue"),
    ("goose.yaml", ".config/goose/config.yaml", "Goose"),
    ("mcporter.json", ".mcporter/mcporter.json", "mcporter"),
    ("gemini-extension.json", ".gemini/extensions/tools/gemini-extension.json", "Gemini CLI extension"),
];

#[test]
fn a_users_file_is_discovered_and_belongs_to_no_project() {
    let scene = Scene::new();
    for (name, place, _) in USER_FILES {
        scene.write(place, sample(name));
    }
    let listing = scene.run(&["import"]).exits(0).out;
    for (_, place, client) in USER_FILES {
        assert!(listing.lines().any(|line| line.contains(place) && line.contains(client)), "{place}: {listing}");
    }
    assert_eq!(rows_in(&scene.run(&["import", USER_FILES[0].1]).exits(0).out)[0]["config"]["cwd"], Value::Null);
}

#[test]
fn a_file_gives_the_same_rows_however_it_was_saved() {
    let scene = Scene::new();
    for (name, place, _) in USER_FILES {
        let import = |bytes: Vec<u8>| {
            scene.write(place, "");
            std::fs::write(scene.path(place), bytes).unwrap();
            scene.run(&["import", place]).exits(0).out
        };
        let from_windows = format!("\u{feff}{}", sample(name).replace('\n', "\r\n"));
        let expected = import(sample(name).into());
        assert_eq!(import(from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect()), expected, "{place}");
        assert_eq!(import(from_windows.into()), expected, "{place}");
    }
}

#[test]
fn a_fault_in_yaml_is_named_by_its_line() {
    let scene = Scene::new();
    for text in ["name: a\nmcpServers: [planted}\n", "name: a\nmcpServers: !!js planted\n"] {
        scene.run_with_input(&["import", "-"], text).exits(2).says("line 2 is not valid YAML").hides("planted");
    }
}

#[test]
fn a_file_beside_a_manifest_is_the_plugins_unless_that_folder_is_a_repository() {
    let scene = Scene::new();
    scene.write("app/.claude-plugin/plugin.json", json!({"name": "notes"}));
    scene.write("app/.mcp.json", json!({"mcpServers": {"a": {"command": "x"}, "later": {"type": "http", "url": ""}}}));
    let cwd = || {
        rows_in(&scene.run(&["import", "app/.mcp.json"]).exits(0).says("later: skipped").out)[0]["config"]["cwd"]
            .clone()
    };
    assert_eq!(cwd(), Value::Null);
    scene.write("app/.git/HEAD", "");
    assert_eq!(cwd(), json!(scene.path("app")));
}

#[test]
fn only_a_short_regular_file_is_copied_into_a_row() {
    let scene = Scene::new();
    scene.write("app/long", "x".repeat(70_000));
    let write = |argument: &str| {
        scene.write("app/opencode.json", json!({"mcp": {"a": {"type": "local", "command": ["x", argument]}}}));
    };
    for reference in ["{file:long}", "{file:/dev/zero}", "{file:absent}"] {
        write(reference);
        scene.run(&["import", "app/opencode.json"]).exits(0).says("could not be copied").says("MCP_A_");
    }
    write(&"{file:long}".repeat(1001));
    scene.run(&["import", "app/opencode.json"]).exits(2).says("1000 references to files");
}
