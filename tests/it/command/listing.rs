//! `tools` and `status`, and where the config is found.

use serde_json::{Value, json};

use super::single;
use crate::host::kit::mentions;
use crate::support::{Scene, fixture};

fn echo_only(scene: &Scene, name: &str) -> Value {
    scene.row(name, &[], json!({"includeTools": ["echo"]}))
}

#[test]
fn the_config_is_the_named_one_or_the_local_one_or_the_users_or_empty() {
    let scene = Scene::new();
    let names = |options: &[&str]| scene.run(&[&["tools", "--json"], options].concat()).exits(0).names();
    assert!(names(&[]).is_empty());
    for (file, name) in [(".config/cordis-mcp/cordis.yml", "user"), ("cordis.yml", "local")] {
        scene.write(file, json!([echo_only(&scene, name)]));
        assert_eq!(names(&[]), [format!("mcp__{name}__echo")]);
    }
    scene.write("named.yml", json!([echo_only(&scene, "named")]));
    assert_eq!(names(&["-c", "named.yml"]), ["mcp__named__echo"]);
    for option in ["--config", "--patch"] {
        scene.run(&[option, "missing.yml", "tools"]).exits(2).says("missing.yml");
    }
}

#[test]
fn patches_work_alone_and_in_order_on_both_sides_of_the_command() {
    let scene = Scene::new();
    scene.write("one.yml", json!([{"insert": [echo_only(&scene, "a"), echo_only(&scene, "b")]}]));
    scene.write("two.yml", json!([{"id": "row-a", "disabled": true}]));
    let done = scene.run(&["--patch", "one.yml", "tools", "--json", "--patch", "two.yml"]).exits(0);
    assert_eq!(done.names(), ["mcp__b__echo"]);
}

#[test]
fn tools_prints_all_fields_as_json_and_a_table_that_no_definition_upsets() {
    let odd =
        json!({"name": "odd", "description": "\u{1b}[2JFirst\nSecond", "annotations": {"x": 1}, "inputSchema": true});
    let defined = json!([odd, {"name": "odder", "description": {"not": "text"}}]);
    let scene = single(&["--define", &defined.to_string()], json!({"includeTools": ["odd*"]}));
    let mut expected = odd;
    expected["name"] = "mcp__s__odd".into();
    assert_eq!(scene.run(&["tools", "--json"]).exits(0).json()[0], expected);
    scene.run(&["tools"]).exits(0).says("First").says("mcp__s__odder").hides("Second").hides("\u{1b}");
    scene.run(&["tools", "mcp__s__odd"]).exits(0).says("Second").hides("\u{1b}");
}

#[test]
fn tools_shows_the_parameters_of_one() {
    let scene = single(&[], json!({"args": []}));
    let done = scene.run(&["tools", "mcp__s__add"]).exits(0).says("Adds two numbers.");
    let words: Vec<_> = done.out.split_whitespace().collect();
    mentions(words.join(" "), "a number yes The first number.");
    scene.run(&["tools", "mcp__s__ad"]).exits(2).says("mcp__s__add");
}

#[test]
fn tools_shows_nested_parameters_and_a_raw_name_leads_to_its_tool() {
    let node = json!({"type": "object", "properties": {"kind": {"enum": ["a"]}, "next": {"$ref": "#/$defs/node"}}});
    let either = json!({"anyOf": [{"enum": ["auto"]}, {"type": "integer"}]});
    let nodes = json!({"type": "array", "items": {"$ref": "#/$defs/node"}});
    let defined = json!([{"name": "add.nodes", "inputSchema": {"$defs": {"node": node}, "properties": {"nodes": nodes, "n": either}}}]);
    let scene = single(&["--define", &defined.to_string()], json!({}));
    let name = scene.run(&["tools", "--json"]).names().remove(0);
    scene.run(&["tools", "mcp__s__add.nodes"]).exits(2).says(&format!("did you mean {name}?"));
    scene
        .run(&["tools", &name])
        .exits(0)
        .says("array of object")
        .says("nodes[].next.kind")
        .says(r#"One of: ["a"]"#)
        .hides("auto");
}

#[test]
fn settings_that_do_not_do_what_they_seem_to_are_warned_of() {
    let scene = single(&[], json!({"excludeTools": ["mcp__s__exit", "slepe"], "env": {"A": "${B}"}}));
    let done = scene.run(&["tools"]).exits(0).hides("mcp__s__exit").says("mcp__s__sleep");
    done.says("slepe in excludeTools matches none").says("!!js process.env");
    single(&[], json!({"command": "python3 ~/server.py"})).run(&["status"]).exits(1).says("no shell is used");
}

#[test]
fn a_tool_that_a_filter_leaves_out_is_not_taken_for_a_typo() {
    let odd = json!([{"name": "odd.name"}]).to_string();
    let scene = single(&["--define", &odd], json!({"excludeTools": ["exit", "odd.name"]}));
    for command in [["call", "s.exit"], ["tools", "mcp__s__exit"], ["call", "s.odd.name"]] {
        scene.run(&command).exits(2).says("excludeTools of s leaves it out").hides("did you mean");
    }
    scene.run(&["call", "s.ecko"]).exits(2).says("did you mean mcp__s__echo?");
}

#[test]
fn each_kind_of_fault_has_its_exit_status_and_spares_the_other_rows() {
    let stillborn = &["--fault", "stillborn"][..];
    for (options, config, cause, [tools, status]) in [
        (stillborn, json!({}), "no database", [0, 1]),
        (&[], json!({"command": "no-such-server"}), "no-such-server", [0, 1]),
        (&["--fault", "mute"], json!({"startupTimeoutMs": 200}), "startupTimeoutMs", [0, 1]),
        (&["--define", r#"[{"name":"echo"}]"#], json!({}), "twice", [0, 1]),
        (&[], json!({"toolCallTimeoutMs": "soon"}), "toolCallTimeoutMs", [2, 2]),
        (&[], json!({"serverName": "good"}), "already taken", [2, 2]),
    ] {
        let scene = Scene::new();
        scene.configure([echo_only(&scene, "good"), scene.row("bad", options, config)]);
        assert_eq!(scene.run(&["tools", "--json"]).exits(tools).says(cause).names(), ["mcp__good__echo"]);
        let rows = scene.run(&["status", "--json"]).exits(status).json();
        assert_eq!((&rows[0]["state"], &rows[1]["tools"]), (&json!("ready"), &json!(0)));
        mentions(rows[1]["error"].as_str().unwrap(), cause);
    }
    let essential = single(stillborn, json!({"failOnStartupError": true}));
    for command in ["tools", "status"] {
        essential.run(&[command]).exits(2).says("no database");
    }
}

#[test]
fn status_shows_every_row() {
    let scene = Scene::new();
    scene.configure([echo_only(&scene, "s"), json!({"id": "off", "name": "mcp-client", "disabled": true})]);
    let rows = scene.run(&["status", "--json"]).exits(0).json();
    let expected = json!({
        "id": "row-s", "name": "mcp-client", "label": "s", "state": "ready", "protocol": "2025-06-18",
        "pid": scene.journal("s", "start")[0]["pid"], "tools": 1, "restarts": 0, "retryInMs": null, "error": null,
        "scope": "client", "clients": 1, "backgroundHost": null, "memoryBytes": rows[0]["memoryBytes"].as_u64().unwrap(),
    });
    assert_eq!((&rows[0], &rows[1]["state"]), (&expected, &json!("disabled")));
    scene.run(&["status"]).exits(0).says("row-s").says("2025-06-18").says("disabled");
}

#[test]
fn rows_start_side_by_side() {
    let scene = Scene::new();
    let row = |name: &str, other: &str| {
        let script = format!("touch {name}; until [ -e {other} ]; do sleep 0.01; done; exec \"$0\"");
        scene.row(name, &[], json!({"command": "sh", "args": ["-c", script, fixture()]}))
    };
    scene.configure([row("a", "b"), row("b", "a")]);
    scene.run(&["status"]).exits(0);
}

#[test]
fn status_waits_for_healthy_rows_when_an_essential_one_fails() {
    let scene = Scene::new();
    scene.configure([
        scene.row("x", &[], json!({"command": "absent", "failOnStartupError": true})),
        scene.row("b", &[], json!({})),
    ]);
    assert_eq!(scene.run(&["status", "--json"]).exits(2).json()[1]["state"], "ready");
}
