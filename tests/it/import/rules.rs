//! What a row keeps of the way in which its client runs a server.

use serde_json::{Value, json};

use super::{env_of, rows_in};
use crate::support::{Scene, fixture};

/// The row of a file with one server.
fn row_of(scene: &Scene, file: &str, document: Value) -> Value {
    scene.write(file, document);
    rows_in(&scene.run(&["import", file]).exits(0).out)[0].clone()
}

/// A JSON file of a client, with one entry.
fn config_of(file: &str, entry: Value) -> Value {
    let section = match file {
        "opencode.json" => "mcp",
        ".vscode/mcp.json" => "servers",
        ".zed/settings.json" => "context_servers",
        _ => "mcpServers",
    };
    row_of(&Scene::new(), &format!("app/{file}"), json!({section: {"s": entry}}))["config"].clone()
}

#[test]
fn a_row_keeps_its_clients_limit_on_a_call() {
    let limits = [
        (".mcp.json", json!(100_000_000)),
        (".vscode/mcp.json", json!(100_000_000)),
        (".gemini/settings.json", json!(600_000)),
        (".roo/mcp.json", Value::Null),
    ];
    for (file, limit) in limits {
        assert_eq!(config_of(file, json!({"command": "x"}))["toolCallTimeoutMs"], limit, "{file}");
    }
}

#[test]
fn a_row_falls_back_where_its_client_does_whatever_its_address() {
    let cases = [
        (".gemini/settings.json", Value::Null, "streamable-http", true),
        (".gemini/settings.json", json!("http"), "streamable-http", false),
        (".gemini/settings.json", json!("sse"), "sse", false),
        (".vscode/mcp.json", json!("http"), "streamable-http", true),
        (".vscode/mcp.json", json!("sse"), "streamable-http", true),
        ("opencode.json", json!("remote"), "streamable-http", true),
        (".mcp.json", json!("http"), "streamable-http", false),
        (".zed/settings.json", Value::Null, "streamable-http", false),
    ];
    for (file, kind, transport, falls_back) in cases {
        let config = config_of(file, json!({"type": kind, "url": "http://127.0.0.1:1/sse"}));
        assert_eq!((&config["transport"], config["sseFallback"] == true), (&json!(transport), falls_back), "{file}");
    }
}

#[test]
fn a_client_id_keeps_the_redirect_address_that_it_was_registered_with() {
    let url = "http://127.0.0.1:1/mcp";
    let usual = [
        ("opencode.json", "http://127.0.0.1:19876/mcp/oauth/callback"),
        (".vscode/mcp.json", "http://127.0.0.1:33418/"),
        (".gemini/settings.json", "http://localhost/oauth/callback"),
    ];
    for (file, address) in usual {
        assert_eq!(config_of(file, json!({"url": url, "oauth": {"clientId": "a"}}))["oauth"]["redirectUri"], address);
    }
    let mut oauth =
        json!({"clientId": "a", "redirectUri": "http://localhost:7777/back", "authorizationUrl": url, "tokenUrl": url});
    let mut given = oauth.clone();
    given["audiences"] = json!(["api"]);
    oauth["authorizationParams"] = json!({"audience": "api"});
    assert_eq!(config_of(".gemini/settings.json", json!({"httpUrl": url, "oauth": given}))["oauth"], oauth);
}

#[test]
fn a_command_line_is_split_and_a_path_with_spaces_is_not() {
    let scene = Scene::new();
    scene.write("my app/tools/README", "");
    std::os::unix::fs::symlink(fixture(), scene.path("my app/tools/my server")).unwrap();
    let servers = json!({
        "line": {"command": format!("{} scripted", fixture().display())},
        "quoted": {"command": "'${workspaceFolder}/tools/my server' scripted"},
        "path": {"command": "tools/my server", "args": ["scripted"]},
        "script": {"command": "cd tools && ./run", "disabled": true},
    });
    scene.write("my app/.cursor/mcp.json", json!({"mcpServers": servers}));
    let done = scene.run(&["-c", "cordis.yml", "import", "my app/.cursor/mcp.json", "--write"]).exits(0);
    done.says("script: its `command` is a line for a shell").hides("path: its");
    for server in ["line", "quoted", "path"] {
        assert!(env_of(&scene, server).is_object());
    }
}

#[test]
fn a_sandbox_carries_over_and_one_that_would_be_wider_is_disabled() {
    let scene = Scene::new();
    let row = |own: Value, shared: Value| {
        let entry = json!({"command": "x", "sandboxEnabled": true, "sandbox": own});
        row_of(&scene, "app/.vscode/mcp.json", json!({"servers": {"s": entry}, "sandbox": shared}))
    };
    let writes = json!({"filesystem": {"allowWrite": ["${workspaceFolder}/out"]}});
    let kept = row(writes.clone(), json!({"filesystem": {"denyRead": ["${userHome}/.ssh"]}}));
    let expected = json!({"read": [scene.path("app")], "write": [scene.path("app/out")], "network": false});
    assert_eq!((&kept["config"]["sandbox"], &kept["disabled"]), (&expected, &Value::Null));

    let denials = json!({"filesystem": {"denyRead": [".env"]}});
    let section = json!({"servers": {"s": {"command": "x", "sandboxEnabled": true}}, "sandbox": denials});
    assert_eq!(row_of(&scene, "app/.vscode/settings.json", json!({"mcp": section}))["disabled"], true);

    let wider = [
        (json!({"network": {"allowedDomains": ["api.test"]}}), Value::Null),
        (Value::Null, json!({"filesystem": {"denyRead": [".env"]}})),
        (Value::Null, json!({"filesystem": {"denyRead": ["/etc/hosts"]}})),
        (writes, json!({"filesystem": {"denyWrite": ["out/*.lock"]}})),
    ];
    for (own, shared) in wider {
        let row = row(own, shared);
        assert!(row["disabled"] == true && row["config"]["sandbox"].is_object(), "{row}");
    }
}

#[test]
fn a_tool_that_is_denied_outside_the_entry_is_excluded() {
    let scene = Scene::new();
    let servers = json!({"s": {"command": "x"}});
    scene.write("app/.claude/settings.json", json!({"permissions": {"deny": ["mcp__s__drop", "mcp__other__add"]}}));
    assert_eq!(
        row_of(&scene, "app/.mcp.json", json!({"mcpServers": servers}))["config"]["excludeTools"],
        json!(["drop"])
    );
    let settings = json!({"mcpServers": servers, "tools": {"exclude": ["mcp_s_drop", "run_shell_command(rm)"]}});
    assert_eq!(row_of(&scene, ".gemini/settings.json", settings)["config"]["excludeTools"], json!(["drop"]));
}

#[test]
fn gemini_leaves_an_unset_variable_empty_only_in_env_and_headers() {
    let config = config_of(".gemini/settings.json", json!({"command": "x", "args": ["$A"], "env": {"B": "$A"}}));
    assert_eq!(
        json!([config["args"][0], config["env"]["B"]]),
        json!(["js: process.env.A", "js: (process.env.A ?? '')"])
    );
}
