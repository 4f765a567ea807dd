//! What becomes of the agents' files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::kit::*;
use crate::support::{Scene, fixture};

/// A file for each agent, with the entry `My Notes`, a setting of the agent's own in it, and comments where allowed.
fn all_agents() -> Vec<(&'static str, String)> {
    let program = fixture().display();
    let local = format!(r#""command": "{program}", "args": ["scripted"], "env": {{"NOTES_TOKEN": "{SECRET}"}}"#);
    let usual =
        |setting: &str| format!("{{\n  \"z\": 1.50,\n  \"mcpServers\": {{\"My Notes\": {{{local}, {setting}}}}}\n}}\n");
    vec![
        (CLAUDE, usual(r#""kept": true"#)),
        (CURSOR, usual(r#""kept": true"#).replace('\n', "\r\n")),
        (DESKTOP, usual(r#""kept": true"#)),
        (GEMINI, usual("/* a comment */ \"kept\": true, \"trust\": true, \"excludeTools\": [\"exit\"]")),
        (
            VSCODE,
            format!(
                "{{\n\t// a comment\n\t\"servers\": {{\n\t\t\"My Notes\": {{\n\t\t\t{local},\n\t\t\t\"kept\": true,\n\t\t}},\n\t}},\n}}"
            ),
        ),
        (
            OPENCODE,
            format!(
                "{{\"mcp\": {{\"My Notes\": {{\n  \"type\": \"local\",\n  \"command\": [\"{program}\", \"scripted\"], // a comment\n  \"environment\": {{\"NOTES_TOKEN\": \"{SECRET}\"}},\n  \"kept\": true\n}}}}}}\n"
            ),
        ),
        (
            CODEX,
            codex_server(
                "\"My Notes\"",
                &format!("kept = true\n\n[mcp_servers.\"My Notes\".env]\n# a comment\nNOTES_TOKEN = '{SECRET}'\n\n[z]"),
            )
            .replace('\n', "\r\n"),
        ),
    ]
}

#[test]
fn all_seven_agents_share_one_row_and_get_their_files_back_to_the_byte() {
    let scene = Scene::new();
    let files = all_agents();
    for (file, text) in &files {
        scene.write(file, text);
    }
    scene.run(&["connect"]).exits(0).hides(SECRET);

    assert_eq!(rows(&scene).len(), 1);
    assert!(!text_of(&scene, CONFIG).contains(SECRET));
    for (file, before) in &files {
        let (entry, text) = (&entries(&scene, file)["My Notes"], text_of(&scene, file));
        assert_eq!(gateway_args(entry), ["serve", "My-Notes"]);
        assert_eq!(entry["kept"], true, "{text}");
        assert_eq!(env_behind(&scene, entry, &[])["NOTES_TOKEN"], SECRET);
        assert!(!text.contains(SECRET), "{text}");
        for mark in ["a comment", "1.50", "\r\n"] {
            assert_eq!(text.contains(mark), before.contains(mark), "{text}");
        }
    }
    assert_eq!(entries(&scene, GEMINI)["My Notes"]["excludeTools"], json!(["exit"]));

    let all_texts = || [CONFIG, RECORD].into_iter().chain(files.iter().map(|it| it.0)).map(|it| text_of(&scene, it));
    let connected: Vec<_> = all_texts().collect();
    scene.run(&["connect"]).exits(0).says("connected already");
    assert_eq!(all_texts().collect::<Vec<_>>(), connected);
    scene.run(&["doctor"]).exits(0).hides(SECRET);

    scene.run(&["disconnect"]).exits(0).hides(SECRET);
    for (file, before) in &files {
        assert_eq!(&text_of(&scene, file), before);
    }
    scene.run(&["connect", "codex", "gemini"]).exits(0);
    assert_eq!(rows(&scene).len(), 1);
}

#[test]
fn a_dry_run_starts_and_writes_nothing() {
    let scene = Scene::new();
    let mut entry = wrapped("touch \"$HOME/started\"");
    entry["env"] = json!({"API_TOKEN": SECRET});
    write_servers(&scene, DESKTOP, json!({"notes": entry}));
    let before = text_of(&scene, DESKTOP);
    scene.run(&["connect", "--dry-run"]).exits(0).says("serve notes").says("serverName: notes").hides(SECRET);
    assert_eq!(text_of(&scene, DESKTOP), before);
    assert!([CONFIG, ".local", "started"].iter().all(|name| !scene.path(name).exists()));
}

#[test]
fn a_link_a_mode_and_an_encoding_are_kept_and_the_backup_is_private() {
    let scene = Scene::new();
    let text = format!("\u{feff}{}", json!({"mcpServers": {"a": server(json!({}))}}));
    let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let target = scene.write("dotfiles/claude.json", "");
    fs::write(&target, &bytes).unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o664)).unwrap();
    symlink("dotfiles/claude.json", scene.path(CLAUDE)).unwrap();

    scene.run(&["connect"]).exits(0);
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert!(scene.path(CLAUDE).is_symlink());
    assert_eq!((mode(&target), &fs::read(&target).unwrap()[..2]), (0o664, &bytes[..2]));
    let backups = scene.path(RECORD).with_file_name("backups/claude-code");
    let backup = backups.read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read(&backup).unwrap(), bytes);
    assert_eq!([mode(&backup), mode(&backups), mode(&scene.path(RECORD))], [0o600, 0o700, 0o600]);
    scene.run(&["disconnect"]).exits(0);
    assert_eq!(fs::read(&target).unwrap(), bytes);
}

#[test]
fn a_file_that_cannot_be_edited_does_not_stop_the_others() {
    let scene = Scene::new();
    scene.write(CLAUDE, "{\"mcpServers\": {");
    write_servers(&scene, CURSOR, json!({"locked": server(json!({"env": {"A": "1"}}))}));
    fs::set_permissions(scene.path(CURSOR), Permissions::from_mode(0o444)).unwrap();
    write_servers(&scene, GEMINI, json!({"fine": server(json!({}))}));
    scene.run(&["connect"]).exits(1).says("not valid JSON").says("read-only");
    assert_eq!(rows(&scene).len(), 1);
    assert_eq!(gateway_args(&entries(&scene, GEMINI)["fine"]), ["serve", "fine"]);
    scene.run(&["connect", "codex"]).exits(2).says("config.toml");
}

#[test]
fn what_the_agent_saves_during_the_check_is_kept() {
    let scene = Scene::new();
    let saving = wrapped("cp \"$HOME/saved.json\" \"$HOME/.claude.json\"");
    let edited = server(json!({"env": {"NEW": "1"}}));
    write_servers(&scene, CLAUDE, json!({"saving": saving, "edited": server(json!({}))}));
    scene.write("saved.json", json!({"starts": 7, "mcpServers": {"saving": saving, "edited": edited}}));
    scene.run(&["connect"]).exits(1).says("edited: left as it is, because it was changed");
    assert!(text_of(&scene, CLAUDE).contains("\"starts\":7"));
    assert_eq!(gateway_args(&entries(&scene, CLAUDE)["saving"]), ["serve", "saving"]);
    assert_eq!(entries(&scene, CLAUDE)["edited"], edited);
}

#[test]
fn disconnect_keeps_what_has_changed_since() {
    let scene = Scene::new();
    let original = |name: &str| server(json!({"env": {"WHO": name}, "timeout": 5000}));
    let names = ["tuned", "renamed", "removed", "replaced"];
    write_servers(&scene, GEMINI, names.iter().map(|name| (*name, original(name))).collect());
    scene.run(&["connect"]).exits(0);

    let mut tuned = entries(&scene, GEMINI)["tuned"].clone();
    tuned["timeout"] = 9000.into();
    tuned["env"] = json!({"DEBUG": "1"});
    let (renamed, other) = (&entries(&scene, GEMINI)["renamed"], json!({"command": "other"}));
    let servers = json!({"new": other, "tuned": tuned, "new name": renamed, "replaced": other});
    scene.write(GEMINI, json!({"theme": "dark", "mcpServers": servers}));

    scene.run(&["disconnect", "gemini", "--dry-run"]).exits(0).says("tuned: would be restored");
    assert_eq!(entries(&scene, GEMINI), servers);
    scene.run(&["disconnect", "gemini"]).exits(0);
    let tuned = server(json!({"env": {"WHO": "tuned", "DEBUG": "1"}, "timeout": 9000}));
    let expected = json!({"new": other, "tuned": tuned, "new name": original("renamed"), "replaced": other});
    assert_eq!(entries(&scene, GEMINI), expected);
    assert!(text_of(&scene, GEMINI).contains("\"theme\":\"dark\""));
    scene.run(&["disconnect"]).exits(0).says("nothing to undo");
}

#[test]
fn entries_that_must_not_move_are_left_and_never_started() {
    let scene = Scene::new();
    let marking = |more| crate::remote::merged(wrapped("touch \"$HOME/started\""), more);
    let gateway = json!({"command": "cordis-mcp", "args": ["serve"]});
    let project =
        json!({scene.path("").to_str().unwrap().trim_end_matches('/'): {"mcpServers": {"p": marking(json!({}))}}});
    scene.write(CLAUDE, json!({"mcpServers": {"all": gateway}, "projects": project}));
    write_servers(&scene, CURSOR, json!({"off": marking(json!({"disabled": true}))}));
    scene.write(GEMINI, json!({"mcp": {"excluded": ["out"]}, "mcpServers": {"out": marking(json!({}))}}));
    scene.run(&["connect"]).exits(0).says("runs cordis-mcp already").says("turned off");

    let helped = json!({"type": "http", "url": "http://127.0.0.1:1/mcp", "headersHelper": "get-token"});
    write_servers(&scene, CLAUDE, json!({"helped": helped}));
    let boxed = marking(json!({"sandboxEnabled": true}));
    scene.write(VSCODE, json!({"servers": {"boxed": boxed, "per-project": marking(json!({"envFile": ".env"}))}}));
    scene.run(&["connect"]).exits(1).says("headersHelper").says("sandboxEnabled").says("envFile");
    assert!(!scene.path("started").exists() && !scene.path(CONFIG).exists());
}

#[test]
fn a_record_of_another_version_is_never_overwritten() {
    let scene = Scene::new();
    write_servers(&scene, CLAUDE, json!({"a": server(json!({}))}));
    for (record, cause) in [(r#"{"version": 2}"#, "version 2"), (r#"{"version": 1, "conn"#, "damaged")] {
        scene.write(RECORD, record);
        scene.run(&["connect"]).exits(2).says(cause);
        scene.run(&["disconnect"]).exits(2).says(cause);
        scene.run(&["doctor"]).exits(1).says(cause);
        assert_eq!(text_of(&scene, RECORD), record);
    }
}
