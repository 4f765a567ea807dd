//! The view of one server, in which a client sees what it would see direct.

use serde_json::{Value, json};

use super::client::{Client, Era, Profile, initialize, text};
use super::http::Response;
use super::served::{Served, Transport, arrival, both_eras, every_way};
use super::view::{PLAIN, View, Way, every_pairing, new_scene, row, scene_of};
use crate::support::{Running, fixture, until};

#[test]
fn each_answer_is_the_one_that_the_server_gives_direct() {
    let many: Vec<_> = (0..30).map(|number| json!({"name": format!("prompt-{number}"), "acme/rank": number})).collect();
    let script = json!({"prompts": many, "tools": [{"name": "a.b/ü", "inputSchema": {"type": "object"}}]});
    let argument = json!({"name": "who", "value": "A"});
    let requests = [
        ("prompts/list", json!({})),
        ("prompts/list", json!({"cursor": "20"})),
        ("resources/list", json!({})),
        ("resources/templates/list", json!({})),
        ("prompts/get", json!({"name": "greet", "arguments": {"who": "Ada"}})),
        ("resources/read", json!({"uri": "item://s/7"})),
        ("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "greet"}, "argument": argument})),
        ("tools/call", json!({"name": "echo", "arguments": {"text": "hi"}})),
        ("tools/call", json!({"name": "refuse", "arguments": {}})),
        ("prompts/get", json!({"name": "greet"})),
        ("resources/read", json!({"uri": "note://s/absent"})),
        ("acme/absent", json!({})),
    ];
    every_way(|transport, era| {
        let scene = scene_of(era, [("s", script.clone())]);
        let of_era: &[_] = if era == Era::Modern { &["--modern"] } else { &[] };
        let args = [&["full", "--script", &script.to_string()], of_era].concat().join("\n");
        let mut twin = Running::spawn(&mut scene.program(fixture().as_ref(), &Vec::from_iter(args.lines())));
        let mut direct = Client::on_stdio(&mut twin, era, json!({}));
        let mut view = View::of_one(&scene, Way { transport, era }, "s");

        let [ours, theirs] = [view.greeting(), direct.greeting()];
        for key in ["protocolVersion", "serverInfo", "instructions", "capabilities", "_meta"] {
            assert_eq!(ours["result"][key], theirs["result"][key], "{key}");
        }
        assert_eq!(
            view.result("tools/list", json!({}))["tools"],
            direct.ask("tools/list", json!({}))["result"]["tools"]
        );
        for (method, params) in &requests {
            assert_eq!(view.ask(method, params.clone()), direct.ask(method, params.clone()), "{method}");
        }
    });
}

#[test]
fn a_tool_is_called_by_its_own_name_however_odd() {
    let odd = ["a.b/ü", &"x".repeat(90), "mcp__s__echo"];
    let tools = odd.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    let scene = scene_of(Era::Legacy, [("s", json!({"tools": tools}))]);
    let mut view = View::of_one(&scene, PLAIN, "s");
    for name in odd {
        assert_eq!(view.run(name, json!({})), format!("ran {name}"));
    }
    assert_eq!(view.error("tools/call", json!({"name": "s__echo"}))["code"], -32602);
}

#[test]
fn a_client_and_a_server_of_any_two_eras_understand_each_other() {
    every_pairing(|way, of_server| {
        let scene = scene_of(of_server, [("s", json!({}))]);
        let mut view = View::of_one(&scene, way, "s");
        let greeting = view.greeting()["result"].take();
        let info = greeting.get("serverInfo").unwrap_or(&greeting["_meta"]["io.modelcontextprotocol/serverInfo"]);
        assert_eq!([&info["name"], &greeting["instructions"]], ["full-s", "Ask s politely."]);
        assert_eq!([view.prompts(), view.uris(), view.templates()], [["greet"], ["note://s/one"], ["item://s/{id}"]]);
        assert_eq!(view.greet("greet"), "s greets Ada");

        let read = view.result("resources/read", json!({"uri": "note://s/one"}));
        let is_modern = way.era == Era::Modern;
        assert_eq!(["resultType", "ttlMs", "cacheScope"].map(|key| read.get(key).is_some()), [is_modern; 3], "{read}");
        let absent = view.error("resources/read", json!({"uri": "note://s/absent"}));
        assert_eq!(absent["data"], json!({"uri": "note://s/absent"}));
        if is_modern {
            assert_eq!(absent["code"], -32602);
        }
        let refusal = json!({"code": 4711, "message": "Quota used up", "data": {"retryInDays": 3}});
        assert_eq!(view.error("tools/call", json!({"name": "refuse"})), refusal);
    });
}

#[test]
fn unknown_methods_and_members_reach_the_server() {
    every_pairing(|way, of_server| {
        let scene = scene_of(of_server, [("s", json!({}))]);
        let mut view = View::of_one(&scene, way, "s");
        let params = json!({"deep": {"none": null}, "_meta": {"traceparent": "00-ab-cd-01"}});
        let result = view.result("acme/status", params.clone());
        assert_eq!(result["got"]["deep"], params["deep"]);
        assert_eq!(result["got"]["_meta"]["traceparent"], "00-ab-cd-01");
        assert_eq!(result["_meta"]["acme/load"], 3);

        view.result("tools/call", json!({"name": "echo", "acme/hint": 1, "_meta": {"acme/tenant": "blue"}}));
        let params = &arrival(&scene, "tools/call", 1)["params"];
        assert_eq!((&params["acme/hint"], &params["_meta"]["acme/tenant"]), (&json!(1), &json!("blue")));
        if way.era == Era::Legacy {
            view.notify("notifications/acme/down", json!({"n": 3}));
            assert_eq!(arrival(&scene, "notifications/acme/down", 1)["params"]["n"], 3);
        }
    });
}

#[test]
fn a_server_of_an_older_revision_is_shown_with_that_revision() {
    let scene = scene_of(Era::Legacy, [("s", json!({"revision": "2025-03-26"}))]);
    assert_eq!(View::of_one(&scene, PLAIN, "s").greeting()["result"]["protocolVersion"], "2025-03-26");
}

#[test]
fn on_stdio_only_the_named_row_starts_and_sees_the_client() {
    let scene = scene_of(Era::Legacy, [("other", json!({})), ("s", json!({}))]);
    let capabilities = json!({"sampling": {"tools": {}}, "experimental": {"acme/x": {}}});
    for name in ["s", "row-s"] {
        let profile = Profile { capabilities: capabilities.clone(), ..Profile::default() };
        let seen: Value = View::open(&scene, PLAIN, Some(name), profile).run("client", json!({})).parse().unwrap();
        assert_eq!([&seen["clientInfo"]["name"], &seen["capabilities"]], [&json!("test"), &capabilities]);
    }
    scene.run(&["--config", "cordis.yml", "serve", "absent"]).exits(2).says("absent");
    assert!(scene.journal("other", "start").is_empty());
}

#[test]
fn over_http_each_row_has_a_path_and_one_server_for_all_views() {
    let scene = scene_of(Era::Legacy, [("a", json!({})), ("b", json!({}))]);
    let mut served = Served::http(&scene, &[]);
    let mut all = served.connect(Era::Legacy);
    for (path, tool) in [("/mcp/a", "a__pid"), ("/mcp/row-b", "b__pid")] {
        let mut one =
            Client::on_http_as(served.port(), Era::Legacy, Profile { path: path.into(), ..Profile::default() });
        assert_eq!(text(&one.call("pid", json!({}))), text(&all.call(tool, json!({}))));
    }
    let status = |path: &str, headers: &[(&str, &str)]| {
        let body = initialize("2025-11-25", &json!({})).to_string();
        Response::read(served.port().begin(&format!("POST {path}"), headers, body.as_bytes())).unwrap().status
    };
    assert_eq!([status("/mcp/absent", &[]), status("/mcp/a", &[("Authorization", "Bearer wrong")])], [404, 401]);
}

#[test]
fn a_neighbour_that_never_answers_holds_nothing_up() {
    let scene = new_scene();
    let mute = scene.row("mute", &["--fault", "mute"], json!({"startupTimeoutMs": 600_000}));
    scene.configure([mute, row(&scene, "s", Era::Legacy, json!({}), json!({}))]);
    let mut view = View::of_one(&scene, Way { transport: Transport::Http, era: Era::Legacy }, "s");
    assert!(view.names().contains(&"echo".into()));
    assert_eq!(view.prompts(), ["greet"]);
}

#[test]
fn a_row_that_cannot_start_fails_the_handshake_with_the_cause() {
    every_way(|transport, era| {
        let scene = new_scene();
        scene.configure([scene.row("s", &["--fault", "stillborn"], json!({}))]);
        let greeting = View::of_one(&scene, Way { transport, era }, "s").greeting();
        assert!(greeting["error"]["message"].as_str().is_some_and(|why| why.contains("no database")), "{greeting}");
    });
}

#[test]
fn while_the_server_is_down_requests_fail_with_the_cause() {
    let scene = new_scene();
    scene.configure([row(&scene, "s", Era::Legacy, json!({}), json!({"reconnect": {"enabled": false}}))]);
    let mut view = View::of_one(&scene, PLAIN, "s");
    view.call("exit", json!({}));
    let error = view.error("resources/read", json!({"uri": "note://s/one"}));
    assert!(error["code"] == -32603 && error["message"].as_str().unwrap().contains("status 3"), "{error}");
}

#[test]
fn a_request_that_gets_no_answer_times_out_and_is_cancelled() {
    let scene = new_scene();
    scene.configure([row(
        &scene,
        "s",
        Era::Legacy,
        json!({"ignored": ["prompts/get"]}),
        json!({"toolCallTimeoutMs": 300}),
    )]);
    let error = View::of_one(&scene, PLAIN, "s").error("prompts/get", json!({"name": "greet"}));
    assert!(error["message"].as_str().unwrap().contains("toolCallTimeoutMs"), "{error}");
    assert_eq!(
        arrival(&scene, "notifications/cancelled", 1)["params"]["requestId"],
        arrival(&scene, "prompts/get", 1)["id"]
    );
}

#[test]
fn no_request_or_notification_gets_past_a_filter() {
    let scene = new_scene();
    scene.configure([row(&scene, "s", Era::Legacy, json!({}), json!({"excludeTools": ["e*"]}))]);
    let mut view = View::of_one(&scene, PLAIN, "s");
    assert!(!view.names().contains(&"echo".into()));
    for method in ["tools/call", "Tools/Call", "tools/call ", "toolſ/call"] {
        view.error(method, json!({"name": "echo"}));
        view.notify(method, json!({"name": "echo"}));
    }
    view.error("TOOLS/LIST", json!({}));
    view.result("tools/call", json!({"name": "pid", "Name": "echo"}));
    let journal = std::fs::read_to_string(scene.path("s.journal")).unwrap();
    assert!(!journal.contains("\"echo\"") && !journal.contains("TOOLS/LIST"), "{journal}");
}

#[test]
fn an_edit_of_the_row_applies_and_is_announced() {
    every_way(|transport, era| {
        let scene = scene_of(Era::Legacy, [("s", json!({}))]);
        let mut view = View::of_one(&scene, Way { transport, era }, "s");
        view.listen(json!({"toolsListChanged": true, "promptsListChanged": true}));
        assert!(view.names().len() > 1 && view.prompts() == ["greet"]);
        let script = json!({"prompts": [{"name": "new"}]});
        scene.configure([row(&scene, "s", Era::Legacy, script, json!({"includeTools": ["echo"]}))]);
        view.first("notifications/tools/list_changed");
        view.first("notifications/prompts/list_changed");
        until("the new tools are listed", || (view.names() == ["echo"]).then_some(()));
        assert_eq!(view.prompts(), ["greet", "new"]);
        assert_eq!(view.error("tools/call", json!({"name": "pid"}))["code"], -32602);
    });
}

#[test]
fn a_list_right_after_the_call_that_changed_it_is_current() {
    both_eras(|of_server| {
        let scene = scene_of(of_server, [("s", json!({}))]);
        let mut view = View::of_one(&scene, PLAIN, "s");
        for round in 0..20 {
            let name = format!("tool-{round}");
            view.run("become", json!({"tools": [{"name": name, "inputSchema": {"type": "object"}}]}));
            assert!(view.names().contains(&name), "{name}");
        }
    });
}

#[test]
fn the_tools_for_resources_stay() {
    let scene = new_scene();
    scene.configure([row(&scene, "s", Era::Legacy, json!({}), json!({"resources": true}))]);
    let mut view = View::of_one(&scene, PLAIN, "s");
    assert!(view.run("list_resources", json!({})).contains("note://s/one"));
    let read = view.call("read_resource", json!({"uri": "note://s/one"}));
    assert_eq!(read["result"]["content"][0]["resource"]["text"], "s holds note://s/one");
}
