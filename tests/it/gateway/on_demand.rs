//! `--on-demand`, `toolLoading: on-demand` and `tools --search`

use serde_json::{Value, json};

use super::client::{Client, Era, failure, text};
use super::served::{Served, Transport, arrival, every_way, scene_with};
use crate::support::{Scene, until};

const OWN_TOOLS: [&str; 3] = ["search_tools", "call_tool", "call_read_only_tool"];

pub fn catalogue(config: Value) -> Scene {
    let schema = json!({"type": "object", "properties": {"city": {"type": "string", "description": "Name of a town"}}});
    let tools = json!([
        {"name": "getForecast", "description": "Tomorrow's weather", "inputSchema": schema, "annotations": {"readOnlyHint": true}},
        {"name": "drop_table", "description": "Deletes a table from the database"},
        {"name": "list_tables", "description": "Shows what the database holds"},
        {"name": "it", "description": "Has a stop word for a name"},
    ]);
    scene_with(&["--define", &tools.to_string(), "--versioned", "1"], config)
}

#[track_caller]
pub fn search(client: &mut Client, arguments: Value) -> Value {
    let response = client.call("search_tools", arguments);
    let found = serde_json::from_str(text(&response)).unwrap();
    assert_eq!(response["result"]["structuredContent"], found);
    found
}

#[track_caller]
pub fn names_for(client: &mut Client, query: &str) -> Vec<String> {
    let found = search(client, json!({"query": query}));
    found["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

#[test]
fn a_tool_is_found_with_its_schema_and_called_by_name() {
    every_way(|transport, era| {
        let scene = catalogue(json!({}));
        let mut served = Served::start(&scene, transport, &["--on-demand"]);
        let mut client = served.connect(era);
        assert_eq!(client.names(), OWN_TOOLS);
        let best = search(&mut client, json!({"query": "will the weather be fine?"}))["tools"][0].take();
        assert_eq!(best["inputSchema"]["properties"]["city"]["type"], "string");
        assert_eq!(text(&client.call("call_tool", json!({"name": best["name"]}))), "ran getForecast");
        for arguments in [json!({"text": "hi"}), json!(r#"{"text": "hi"}"#)] {
            assert_eq!(text(&client.call("call_tool", json!({"name": "s__echo", "arguments": arguments}))), "hi");
        }
    });
}

#[test]
fn names_descriptions_and_parameters_are_searched() {
    let scene = catalogue(json!({}));
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand"]);
    let mut client = served.connect(Era::Legacy);
    let best = [
        ("forecasts", "getForecast"),
        ("towns", "getForecast"),
        ("deleting tables", "drop_table"),
        ("forcast", "getForecast"),
        ("it", "it"),
    ];
    for (query, tool) in best {
        assert_eq!(names_for(&mut client, query)[0], format!("s__{tool}"));
    }
    assert_eq!(names_for(&mut client, "scripted").len(), 5);
    assert_eq!(search(&mut client, json!({"query": "scripted", "limit": 2}))["tools"].as_array().unwrap().len(), 2);
    for nothing in ["".into(), "zebra".into(), "é".repeat(5000)] {
        let servers = json!({"ranking": "words", "tools": [], "servers": [{"name": "s", "tools": 17}]});
        assert_eq!(search(&mut client, json!({"query": nothing})), servers);
    }
}

#[test]
fn a_filtered_tool_can_be_neither_found_nor_called() {
    let scene = catalogue(json!({"excludeTools": ["drop_*"]}));
    let mut served = Served::http(&scene, &["--on-demand"]);
    let mut client = served.connect(Era::Modern);
    assert_eq!(names_for(&mut client, "drop_table"), ["s__list_tables"]);
    for name in ["s__drop_table", "mcp__s__drop_table", "drop_table"] {
        assert!(failure(&client.call("call_tool", json!({"name": name}))).contains("unknown tool"));
        assert_eq!(client.call(name, json!({}))["error"]["code"], -32602);
    }
    assert!(scene.journal("s", "tools/call").is_empty());
}

#[test]
fn the_model_gets_to_read_what_is_wrong_with_its_request() {
    let scene = catalogue(json!({}));
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand"]);
    let mut client = served.connect(Era::Legacy);
    for (tool, arguments, words) in [
        ("call_tool", json!({}), "`name`"),
        ("call_tool", json!({"name": "s__ecoh"}), "did you mean s__echo?"),
        ("call_tool", json!({"name": "mcp__s__echo"}), "did you mean s__echo?"),
        ("call_tool", json!({"name": "s__echo", "args": {"text": "hi"}}), "nothing was run"),
        ("call_tool", json!({"name": "s__echo", "arguments": {}, "text": "hi"}), "nothing was run"),
        ("call_tool", json!({"name": "call_tool"}), "unknown tool"),
        ("call_tool", json!({"name": "s__echo", "arguments": [1]}), "object"),
        ("search_tools", json!({"query": 5}), "expected a string"),
    ] {
        assert!(failure(&client.call(tool, arguments)).contains(words), "{words}");
    }
}

#[test]
fn the_search_follows_changes_while_the_list_stays_as_it_is() {
    let scene = catalogue(json!({}));
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand"]);
    let mut client = served.connect(Era::Legacy);
    assert_eq!(names_for(&mut client, "v0"), ["s__v0_0"]);
    client.call("call_tool", json!({"name": "s__change"}));
    until("the new tool is found", || (names_for(&mut client, "v1") == ["s__v1_0"]).then_some(()));
    assert!(names_for(&mut client, "v0").is_empty());
    assert!(client.received("notifications/tools/list_changed").is_empty());
}

#[test]
fn progress_and_cancellation_work_through_call_tool() {
    every_way(|transport, era| {
        let scene = catalogue(json!({}));
        let mut served = Served::start(&scene, transport, &["--on-demand"]);
        let mut client = served.connect(era);
        let inner = json!({"name": "s__sleep", "arguments": {"ms": 600_000}});
        let id =
            client.begin("tools/call", json!({"name": "call_tool", "arguments": inner, "_meta": {"progressToken": 1}}));
        client.first("notifications/progress");
        client.cancel(&id);
        arrival(&scene, "notifications/cancelled", 1);
    });
}

fn description_of_search(client: &mut Client) -> String {
    let list = client.ask("tools/list", json!({}));
    let mut tools = list["result"]["tools"].as_array().unwrap().iter();
    tools.find(|tool| tool["name"] == "search_tools").unwrap()["description"].as_str().unwrap().into()
}

#[test]
fn the_read_only_caller_runs_no_other_tool() {
    every_way(|transport, era| {
        let scene = catalogue(json!({}));
        let mut served = Served::start(&scene, transport, &["--on-demand"]);
        let mut client = served.connect(era);
        assert!(failure(&client.call("call_read_only_tool", json!({"name": "s__drop_table"}))).contains("call_tool"));
        assert_eq!(text(&client.call("call_read_only_tool", json!({"name": "s__getForecast"}))), "ran getForecast");
        assert_eq!(scene.journal("s", "tools/call").len(), 1);
    });
}

#[test]
fn the_description_names_the_servers_of_the_view_and_what_they_are_for() {
    let scene = Scene::new();
    let script = json!({"instructions": "# Notes\n\nKeeps the notes of a team. Always search first."}).to_string();
    let rows = [scene.full_row("notes", &["--script", &script], json!({})), scene.row("other", &[], json!({}))];
    scene.configure(rows);
    scene.run(&["tools"]).exits(0);
    let description = |options: &[&str]| {
        description_of_search(&mut Served::start(&scene, Transport::Stdio, options).connect(Era::Legacy))
    };
    let all = description(&["--on-demand"]);
    assert!(all.contains("- notes: Keeps the notes of a team. (") && all.contains("- other: ("), "{all}");
    let narrowed = description(&["--on-demand", "--only", "other__echo"]);
    assert!(narrowed.ends_with("The servers:\n- other: (echo)"), "{narrowed}");
}

#[test]
fn a_tool_for_an_app_is_not_named_found_or_called() {
    let tools = json!([{"name": "confirm_order", "_meta": {"ui": {"visibility": ["app"]}}}]);
    let scene = scene_with(&["--define", &tools.to_string()], json!({"includeTools": ["confirm_order", "echo"]}));
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand"]);
    let mut client = served.connect(Era::Legacy);
    assert!(names_for(&mut client, "s__confirm_order").is_empty());
    assert!(!description_of_search(&mut client).contains("confirm"));
    assert!(failure(&client.call("call_tool", json!({"name": "s__confirm_order"}))).contains("app"));
    assert!(!failure(&client.call("call_tool", json!({"name": "s__confirm_ordr"}))).contains("confirm_order"));
    assert!(scene.run(&["tools", "--search", "confirm order", "--json"]).exits(0).names().is_empty());
    assert!(scene.journal("s", "tools/call").is_empty());
}

#[test]
fn long_definitions_are_shortened_and_a_name_gives_all_of_one() {
    let long = format!("Which one. {}", "More about it. ".repeat(40));
    let properties = json!({
        "description": {"type": "string", "description": long},
        "level": {"enum": [1, 18_446_744_073_709_551_615_u64], "description": long},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["description"]});
    let many: serde_json::Map<_, _> = (0..500).map(|n| (format!("p{n}"), json!({"type": "integer"}))).collect();
    let tools = json!([
        {"name": "invoice", "description": long, "inputSchema": schema, "outputSchema": {"type": "object"}},
        {"name": "old_invoice", "description": long, "inputSchema": schema},
        {"name": "huge", "description": "An invoice", "inputSchema": {"type": "object", "properties": many, "required": ["p499"]}},
    ]);
    let scene = scene_with(&["--define", &tools.to_string()], json!({}));
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand"]);
    let mut client = served.connect(Era::Legacy);
    let found = search(&mut client, json!({"query": "invoice"}))["tools"].take();
    let hit = |name: &str| found.as_array().unwrap().iter().find(|hit| hit["name"] == name).unwrap();

    assert_eq!(found[0], json!({"name": "s__invoice", "description": long, "inputSchema": schema}));
    let brief = json!({
        "description": {"type": "string", "description": "Which one."},
        "level": {"enum": properties["level"]["enum"]},
    });
    assert_eq!(hit("s__old_invoice")["inputSchema"]["properties"], brief);
    assert_eq!(hit("s__huge")["inputSchema"]["properties"]["p499"], json!({"type": "integer"}));
    assert!(hit("s__old_invoice")["shortened"] == true && hit("s__huge")["shortened"] == true);
    assert!(found.to_string().len() < 5000);

    let whole = search(&mut client, json!({"query": "s__huge"}))["tools"][0].take();
    assert_eq!(whole["inputSchema"], tools[2]["inputSchema"]);
}

#[test]
fn a_single_row_can_be_on_demand_and_a_reload_changes_that() {
    let scene = Scene::new();
    let tools = json!([{"name": "refund", "description": "Gives the money back"}]).to_string();
    let configure = |loading: &str| {
        let config = json!({"toolLoading": loading, "catalogDescriptionMaxLength": 10, "includeTools": ["refund"]});
        let plain = scene.row("plain", &[], json!({"includeTools": ["echo"]}));
        scene.configure([plain, scene.row("shop", &["--define", &tools], config)]);
    };
    configure("on-demand");
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let mut client = served.connect(Era::Legacy);
    assert_eq!(client.names(), [&["plain__echo"][..], &OWN_TOOLS].concat());
    assert!(description_of_search(&mut client).ends_with("- shop__refund: Gives the…"));
    assert_eq!(names_for(&mut client, "money echo"), ["shop__refund"]);
    assert_eq!(text(&client.call("call_tool", json!({"name": "shop__refund"}))), "ran refund");
    assert!(failure(&client.call("call_tool", json!({"name": "plain__echo"}))).contains("directly"));
    assert_eq!(Served::start(&scene, Transport::Stdio, &["shop"]).connect(Era::Legacy).names(), ["refund"]);

    configure("eager");
    client.first("notifications/tools/list_changed");
    until("the row is listed", || (client.names() == ["plain__echo", "shop__refund"]).then_some(()));
    assert_eq!(client.call("search_tools", json!({}))["error"]["code"], -32602);
}

#[test]
fn the_shell_ranks_as_the_gateway_does() {
    let scene = catalogue(json!({}));
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand"]);
    let mut client = served.connect(Era::Legacy);
    let found = names_for(&mut client, "scripted tables");
    let expected: Vec<_> = found.iter().map(|name| format!("mcp__{name}")).collect();
    for more in [&[][..], &["--attach"]] {
        let args = [&["tools", "--search", "scripted tables", "--json"], more].concat();
        assert_eq!(scene.run(&args).exits(0).names(), expected);
    }
    scene.run(&["tools", "--search", "zebra"]).exits(0).says("no tool matches");
}
