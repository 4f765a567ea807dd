//! The editors of the agents' files, on the ways in which people lay those out.

use std::fs;

use cordis_agents::connect::{Agent, AgentFile, Gateway, LockedRecord, Planner, Rows, connect, disconnect};
use cordis_os::Environment;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::kit::{CODEX, CURSOR, GEMINI, RECORD, entries, env_behind, server, text_of, write_servers};
use crate::support::Scene;

/// Each has the entries `a` and `b`, the comments `one` to `three`, and a number with a spelling of its own.
const FILES: [&str; 6] = [
    "{\n\t\"mcpServers\": {\n\t\t\"a\": {\n\t\t\t// one\n\t\t\t\"url\": \"http://u\", // two\n\t\t\t\"headers\": {/* three */\"K\": WORD},\n\t\t},\n\t\t\"b\": {\"command\": \"b\"}\n\t},\n\t\"n\": 1.50\n}",
    r#"/* one */{"mcpServers":{"a":{"url":"x","url":"http://u"/* two */},"b":{"command":"b","args":[/* three */WORD]}},"n":1.50}"#,
    "n = 1.50\n[mcp_servers.a]\n# one\ncommand = 'a' # two\n\n[mcp_servers.b]\nurl = 'http://u'\n\n# three\n[mcp_servers.a.env]\nK = WORD",
    "n = 1.50\n[mcp_servers] # one\na = { url = 'http://u' } # two\nb = { command = 'b', args = [WORD] } # three\n",
    "n = 1.50\n# one\nmcp_servers.a.url = 'http://u' # two\nmcp_servers.b.command = 'b'\nmcp_servers.b.args = [\n  WORD, # three\n]\n",
    "mcp_servers = { a = { url = 'http://u' }, b = { command = 'b', args = [WORD] } } # one\n# two\nn = 1.50 # three\n",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_edit_keeps_all_else_and_can_be_undone(
        layout in prop::sample::select(FILES.to_vec()),
        has_crlf in any::<bool>(),
        is_text_on_record in any::<bool>(),
        word in r#"[a "'\\#/*é]{0,6}"#,
    ) {
        let text = layout.replace("WORD", &json!(word).to_string()).replace('\n', if has_crlf { "\r\n" } else { "\n" });
        let (id, name) = if text.contains("mcpServers") { ("cursor", CURSOR) } else { ("codex", CODEX) };
        let agent = Agent::with_id(id).unwrap();
        let scene = Scene::new();
        let path = scene.write(name, &text);
        let original = entries(&scene, name);
        let environment = Environment::new(scene.path(""), [("HOME", scene.path(""))]);
        let program = format!("/{word}/cordis-mcp");
        let gateway = Gateway { program: program.clone().into(), config: None, environment: environment.clone() };

        let mut locked = LockedRecord::open(&environment).unwrap();
        let mut rows = Rows::new(Vec::new(), Default::default());
        let mut planner = Planner { gateway: &gateway, record: &locked.record, rows: &mut rows };
        let plan = planner.moves(&AgentFile::read(agent, &path).unwrap(), &[]).unwrap();
        connect(&mut locked, agent, &path, None, &plan.changes).unwrap();
        drop(locked);
        let entry = |row: &str| json!({"command": program, "args": ["serve", row]});
        assert_eq!(entries(&scene, name), json!({"a": entry("a"), "b": entry("b")}));
        assert_keeps_the_rest(&text, &text_of(&scene, name));

        if !is_text_on_record {
            let mut record: Value = serde_json::from_str(&text_of(&scene, RECORD)).unwrap();
            for connection in record["connections"].as_array_mut().unwrap() {
                connection["hunk"] = Value::Null;
            }
            fs::write(scene.path(RECORD), record.to_string()).unwrap();
        }
        disconnect(&mut LockedRecord::open(&environment).unwrap(), agent, &path).unwrap();
        assert_eq!(entries(&scene, name), original);
        assert_keeps_the_rest(&text, &text_of(&scene, name));
        if is_text_on_record {
            assert_eq!(text_of(&scene, name), text);
        }
    }
}

#[track_caller]
fn assert_keeps_the_rest(before: &str, after: &str) {
    for kept in ["one", "two", "three", "1.50"] {
        assert_eq!(after.matches(kept).count(), 1, "{after}");
    }
    let with_crlf = if before.contains('\r') { after.matches('\n').count() } else { 0 };
    assert_eq!(after.matches("\r\n").count(), with_crlf, "{after:?}");
}

#[test]
fn many_entries_that_are_alike_come_back_byte_for_byte() {
    let scene = Scene::new();
    let entry = |number| format!("    \"s{number}\":  {}", server(json!({})));
    let text = format!("{{\"mcpServers\": {{\n{}\n}}}}\n", Vec::from_iter((0..20).map(entry)).join(",\n"));
    scene.write(CURSOR, &text);
    scene.run(&["connect"]).exits(0);
    scene.run(&["disconnect"]).exits(0);
    assert_eq!(text_of(&scene, CURSOR), text);
}

#[test]
fn a_file_that_the_edit_would_take_past_its_limit_is_left_as_it_is() {
    let scene = Scene::new();
    let with_padding = |length| json!({"mcpServers": {"a": server(json!({}))}, "more": "x".repeat(length)}).to_string();
    let text = with_padding((16 << 20) - with_padding(0).len());
    scene.write(CURSOR, &text);
    scene.run(&["connect", "--config", &format!("{}.yml", "long".repeat(60))]).exits(1).says("16 MiB");
    assert!(text_of(&scene, CURSOR) == text);
}

#[test]
fn a_variable_with_two_defaults_keeps_both() {
    let scene = Scene::new();
    write_servers(&scene, GEMINI, json!({"a": server(json!({"env": {"A": "${ZONE:-eu}", "B": "${ZONE:-us}"}}))}));
    scene.run(&["connect"]).exits(0);
    let entry = &entries(&scene, GEMINI)["a"];
    assert_eq!(entry["env"], Value::Null);
    let variables = env_behind(&scene, entry, &[]);
    assert_eq!((&variables["A"], &variables["B"]), (&json!("eu"), &json!("us")));

    let withheld = json!({"env": {"A": "${AUTH_HOST:-eu}", "B": "${AUTH_HOST:-us}"}});
    write_servers(&scene, GEMINI, json!({"b": server(withheld)}));
    scene.run(&["connect"]).exits(1).says("AUTH_HOST two different defaults");
}
