//! Each client's file is read by that client's rules, and what comes of it runs.

use serde_json::{Value, json};

use super::imported::Imported;
use super::{USER_CONFIG, entry, env_of, ids_in, read, rows_in};
use crate::support::Scene;

#[test]
fn claude_desktop_expands_nothing() {
    let imported = Imported::new("claude_desktop_config.json", ".config/Claude/claude_desktop_config.json");
    imported.gives("My-Files", json!({"CITY": "Zürich", "KEPT": "${HOME}", "API_KEY": "planted-1"}));
    for words in ["Claude Desktop", "renamed from \"My Files\"", "stays text", USER_CONFIG, "cordis-mcp serve"] {
        assert!(imported.said.contains(words), "{words} in {}", imported.said);
    }
}

#[test]
fn claude_code_expands_braces_with_defaults() {
    let imported = Imported::new("claude-code.json", "app/.mcp.json");
    imported.gives("local", json!({"GIVEN": "a t0ken b", "FALLBACK": "it's on", "KEPT": "$MY_TOKEN"}));
    imported.reaches_the_remote_server();
    let rows = imported.rows();
    assert_eq!(rows[0]["config"]["cwd"], imported.folder("app"));
    assert_eq!(rows[0]["config"]["toolCallTimeoutMs"], 90000);
    assert_eq!(rows[1]["config"]["headers"], json!({"Authorization": "js: 'Bearer ' + process.env.MY_TOKEN"}));
}

#[test]
fn cursor_knows_its_workspace() {
    let imported = Imported::new("cursor.json", "app/.cursor/mcp.json");
    let places = format!("{}:{}:app", imported.scene.path("a").display(), imported.folder("app"));
    imported.gives("local", json!({"GIVEN": "t0ken", "PLACES": places}));
    imported.reaches_the_remote_server();
    assert_eq!(imported.rows()[2]["disabled"], true);
}

#[test]
fn vs_code_inputs_become_variables_and_its_env_file_is_copied() {
    let imported = Imported::new("vscode.json", "app/.vscode/mcp.json");
    let env = json!({"GIVEN": "l0gin", "REGION": "eu", "PORT": "8080", "FROM_FILE": "pa$$ w0rd"});
    imported.gives("io-example-local", env);
    imported.reaches_the_remote_server();
    assert!(
        imported.said.contains("MCP_IO_EXAMPLE_LOCAL_LOGIN_SECRET") && imported.said.contains("not carried over: dev")
    );
    imported.scene.run(&["import", "app/.vscode/mcp.json"]).exits(0).hides("w0rd");
}

#[test]
fn an_unset_variable_of_vs_code_is_empty_unless_it_is_a_credential() {
    let scene = Scene::new();
    let server = |reference| entry(json!({"env": {"GIVEN": reference}}));
    let servers = json!({"plain": server("${env:UNSET_LEVEL}"), "keyed": server("${env:UNSET_TOKEN}")});
    scene.write("mcp.json", json!({"servers": servers}));
    scene.run(&["import", "mcp.json", "--write"]).exits(0).says("UNSET_TOKEN is not set").hides("UNSET_LEVEL");
    assert_eq!(env_of(&scene, "plain")["GIVEN"], "");
}

#[test]
fn gemini_filters_are_names_and_not_globs() {
    let imported = Imported::new("gemini.json", "app/.gemini/settings.json");
    imported.gives("local", json!({"GIVEN": "t0ken/t0ken", "PRICE": "$5"}));
    let names = imported.scene.run(&["tools", "--json"]).exits(0).names();
    assert_eq!(names, ["mcp__local__env", "mcp__remote__add", "mcp__remote__count", "mcp__remote__echo"]);
    let rows = imported.rows();
    assert_eq!(rows[0]["config"]["cwd"], imported.folder("app/tools"));
    assert_eq!((&rows[2]["disabled"], &rows[2]["config"]["sseFallback"]), (&json!(true), &json!(true)));
    assert_eq!(rows[2]["config"]["toolCallTimeoutMs"], 600_000);
    assert!(imported.said.contains("not carried over: trust"));
}

#[test]
fn codex_counts_in_seconds_and_passes_on_the_variables_that_are_set() {
    let imported = Imported::new("codex.toml", ".codex/config.toml");
    imported.gives("local", json!({"MY_TOKEN": "t0ken", "UNSET_TOKEN": null, "KEPT": "${HOME}"}));
    assert_eq!(imported.scene.run(&["tools", "--json"]).exits(0).names(), ["mcp__local__env"]);
    let rows = imported.rows();
    let fields = ["startupTimeoutMs", "toolCallTimeoutMs", "failOnStartupError", "cwd"];
    assert_eq!(json!(fields.map(|field| &rows[0]["config"][field])), json!([90000, 45500, true, null]));
    let headers = json!({
        "User-Agent": "mine",
        "X-Team": "js: process.env.TEAM ?? undefined",
        "Authorization": "js: 'Bearer ' + process.env.MY_TOKEN",
    });
    assert_eq!((&rows[1]["disabled"], &rows[1]["config"]["headers"]), (&json!(true), &headers));
}

#[test]
fn claude_code_gives_one_project_at_a_time() {
    let scene = Scene::new();
    let server = |command| json!({"command": command});
    let projects = json!({
        "/work/a": {"mcpServers": {"both": server("of-a")}, "disabledMcpServers": ["user"]},
        "/work/b": {"mcpServers": {"only-b": server("of-b")}},
    });
    scene
        .write(".claude.json", json!({"mcpServers": {"user": server("u"), "both": server("u")}, "projects": projects}));
    let outside = scene.run(&["import", ".claude.json"]).exits(0).says("only-b; use --project /work/b");
    assert_eq!(rows_in(&outside.out)[1]["config"]["command"], "u");
    let rows = rows_in(&scene.run(&["import", ".claude.json", "--project", "/work/a"]).exits(0).out);
    assert_eq!((&rows[0]["disabled"], &rows[1]["config"]["command"]), (&json!(true), &json!("of-a")));
    assert_eq!((&rows[1]["config"]["cwd"], &rows[2]), (&json!("/work/a"), &Value::Null));
}

#[test]
fn a_server_that_was_off_is_disabled() {
    let scene = Scene::new();
    let servers = json!({"mcpServers": {"Off": {"command": "x"}, "on": {"command": "x"}}});
    scene.write("app/.mcp.json", &servers);
    scene.write("app/.claude/settings.local.json", json!({"disabledMcpjsonServers": ["Off"]}));
    scene.write(".gemini/settings.json", &servers);
    scene.write(".gemini/mcp-server-enablement.json", json!({"off": {"enabled": false}}));
    for file in ["app/.mcp.json", ".gemini/settings.json"] {
        let rows = rows_in(&scene.run(&["import", file]).exits(0).out);
        assert_eq!((&rows[0]["disabled"], &rows[1]["disabled"]), (&json!(true), &Value::Null), "{file}");
    }
}

#[test]
fn oauth_settings_carry_over_and_load() {
    let scene = Scene::new();
    let url = "http://127.0.0.1:1/mcp";
    let servers = json!({
        "code": {"url": url, "oauth": {"clientId": "a", "callbackPort": 8123, "scopes": "read write"}},
        "cursor": {"url": url, "auth": {"CLIENT_ID": "b", "CLIENT_SECRET": "planted", "scopes": ["read"]}},
        "other": {"url": url, "oauth": {"enabled": true, "tokenUrl": url}},
    });
    scene.write("mcp.json", json!({"mcpServers": servers}));
    scene.run(&["import", "mcp.json", "--write"]).exits(0).says("oauth.tokenUrl").hides("planted").hides("error");
    let rows = rows_in(&read(&scene.path(USER_CONFIG)));
    let expected =
        json!({"clientId": "a", "scopes": ["read", "write"], "callbackPort": 8123, "callbackHost": "localhost"});
    assert_eq!(rows[0]["config"]["oauth"], expected);
    let any_port = "http://localhost/callback";
    let stored = "${credential:CURSOR_CLIENT_SECRET}";
    let expected = json!({"clientId": "b", "clientSecret": stored, "scopes": ["read"], "redirectUri": any_port});
    assert_eq!(rows[1]["config"]["oauth"], expected);
}

#[test]
fn imported_text_never_becomes_code() {
    let mut scene = Scene::new();
    scene.set_env("V", "v");
    let texts = ["' + (1 + 1) + '", "`${1 + 1}`", "\\", "\\'\"\n\u{2028}🙂 #: ", "!!js 1 + 1", "*a", "null", "007"];
    for (index, text) in texts.iter().enumerate() {
        let fallback = text.replace('}', "");
        let env = json!({"ALONE": text, "JOINED": format!("${{V}}{text}"), "FALLBACK": format!("${{U:-{fallback}}}"), "<<": "x"});
        scene.write("mcp.json", json!({"mcpServers": {format!("s{index}"): entry(json!({"env": env}))}}));
        scene.run(&["import", "mcp.json", "--write"]).exits(0);
        let env = env_of(&scene, &format!("s{index}"));
        assert_eq!(json!([env["ALONE"], env["JOINED"], env["FALLBACK"]]), json!([text, format!("v{text}"), fallback]));
    }
}

#[test]
fn names_are_made_valid_and_distinct_and_are_found_again() {
    let scene = Scene::new();
    let names = ["a.b", "a-b", "a b", "文件", "网页", "", &"x".repeat(40), &"x".repeat(41)];
    let servers: Value = names.iter().map(|name| (*name, json!({"command": "x"}))).collect();
    scene.write("mcp.json", json!({"mcpServers": servers}));
    scene.run(&["import", "mcp.json", "--write"]).exits(0).hides("error");
    scene.run(&["import", "mcp.json", "--write"]).exits(0).says("Skipped").hides("Added");
    let ids = ids_in(&read(&scene.path(USER_CONFIG)));
    assert_eq!((ids.len(), &*ids[1]), (names.len(), "a-b"));
}

#[test]
fn a_bad_entry_is_named_and_the_others_are_imported() {
    let scene = Scene::new();
    let servers = json!({
        "socket": {"type": "ws", "url": "wss://host"},
        "words": {"command": "x", "args": "--token planted"},
        "pipe": {"url": "unix:///run/x"},
        "own": {"command": "/bin/cordis-mcp", "args": ["serve"]},
        "good": {"command": "x", "timeout": 60},
    });
    scene.write("mcp.json", json!({"mcpServers": servers}));
    let done = scene.run(&["import", "mcp.json"]).exits(1).says("transport ws").says("`args` must be a list");
    let done = done.says("http://").says("cordis-mcp itself").says("not carried over: timeout").hides("planted");
    assert_eq!(ids_in(&done.out), ["good"]);
}

#[test]
fn a_bad_file_is_refused_by_its_line() {
    let scene = Scene::new();
    let many: Value = (0..1001).map(|index| (index.to_string(), json!({"command": "x"}))).collect();
    let files = [
        ("many.json", &*json!({"mcpServers": many}).to_string(), "1000 servers"),
        ("a.json", "{\"mcpServers\": {\n\"a\": \"planted\" \"b\"}}", "line 2"),
        ("a.toml", "[mcp_servers.a]\n\ntoken = planted\n", "line 3"),
        ("b.json", "{\"mcpServers\": []}", "must map names"),
        ("e.json", "```json\n{}\n```", "Markdown"),
        ("c.json", "{}", "no server"),
        ("d.json", &"[".repeat(100_000), "line 1"),
    ];
    for (file, text, cause) in files {
        scene.write(file, text);
        scene.run(&["import", file, "--write"]).exits(2).says(file).says(cause).hides("planted");
    }
    scene.run(&["import", "absent.json"]).exits(2).says("absent.json");
    assert!(!scene.path(USER_CONFIG).exists());
}

#[test]
fn without_a_file_the_usual_places_are_listed() {
    let scene = Scene::new();
    scene.run(&["import"]).exits(0).says("No other client");
    scene.write(".codex/config.toml", "[mcp_servers.first]\ncommand = 'x'\nenv = {API_KEY = 'planted'}");
    scene.write(".config/Code/User/mcp.json", json!({"servers": {"second": {"command": "x"}}}));
    scene.write(".config/Code/User/settings.json", "{}");
    scene.write(".mcp.json", "{");
    let done = scene.run(&["import"]).exits(0).says("second").says("unreadable").hides("planted").hides("settings");
    assert_eq!(done.out.matches("first").count(), 1);
}

#[test]
fn no_server_is_left_behind_without_a_word() {
    let scene = Scene::new();
    let import = |text: &str| scene.run_with_input(&["import", "-", "--write"], text);
    let (a, b) = (r#""a": {"command": "one"}"#, r#""b": {"command": "two"}"#);
    import(&format!(r#"{{"mcpServers": {{{a}}}, "mcpServers": {{{b}}}}}"#)).exits(2).says("twice");
    import(&format!(r#"{{"mcpServers": {{{a}}}, {b}}}"#)).exits(0).says("outside `mcpServers`: b");
    import(&format!(r#"{{"mcpServers": {{{a}}}, "servers": {{{b}}}}}"#)).says(": servers").hides("another server");
    import(r#"{"mcpServers": {"a": {"command": "other"}}}"#).exits(0).says("another server of this name");
}

#[test]
fn a_workspace_file_names_its_project_and_a_tilde_the_home() {
    let scene = Scene::new();
    let servers = json!({"a": {"command": "x"}});
    scene.write("w/w.code-workspace", json!({"folders": [{"path": "app"}], "settings": {"mcp": {"servers": servers}}}));
    let rows = rows_in(&scene.run(&["import", "w/w.code-workspace"]).exits(0).out);
    assert_eq!(rows[0]["config"]["cwd"], json!(scene.path("w/app")));
    scene.write("app/.cursor/mcp.json", json!({"mcpServers": {"a": {"command": "x", "cwd": "~/w"}}}));
    scene.run(&["import", "app/.cursor/mcp.json"]).exits(0).says("homedir() + '/w'");
}
