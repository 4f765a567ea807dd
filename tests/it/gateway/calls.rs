//! Handshakes, lists and calls.

use serde_json::{Value, json};

use super::client::{Era, MODERN, failure, initialize, modern, request, text};
use super::served::{Served, Transport, arrival, every_way, scene, scene_with};
use crate::support::until;

#[test]
fn the_handshake_agrees_on_a_revision_that_both_speak() {
    let (scene, proposals) = (scene(), ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]);
    let served = Served::http(&scene, &[]);
    for (proposed, agreed) in proposals.map(|same| (same, same)).into_iter().chain([("1999-01-01", "2025-11-25")]) {
        let result = served.port().post(&[], initialize(proposed, &json!({}))).json()["result"].take();
        assert_eq!(result["protocolVersion"], agreed);
        assert_eq!(result["capabilities"]["tools"], json!({"listChanged": true}));
        assert_eq!(result["capabilities"]["tasks"].is_object(), agreed == "2025-11-25");
    }
}

#[test]
fn each_era_has_its_own_methods() {
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        let [ping, discovery] = ["ping", "server/discover"].map(|method| client.ask(method, json!({})));
        if era == Era::Modern {
            assert_eq!(discovery["result"]["supportedVersions"][0], MODERN);
            assert_eq!(discovery["result"]["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "cordis-mcp");
            assert_eq!(ping["error"]["code"], -32601);
        } else {
            assert_eq!(ping["result"], json!({}));
            assert!(discovery["error"].is_object());
        }
        assert_eq!(client.ask("acme/unknown", json!({}))["error"]["code"], -32601);
    });
}

#[test]
fn definitions_pass_through_without_their_null_fields() {
    let schema = json!({"type": "object", "properties": {"z": {"default": null}, "a": {}}});
    let given =
        json!([{"name": "odd.name", "inputSchema": schema, "title": "Odd", "outputSchema": null, "future": [1]}]);
    every_way(|transport, era| {
        let scene = scene_with(&["--define", &given.to_string()], json!({"includeTools": ["odd*"]}));
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        let mut list = client.ask("tools/list", json!({}))["result"].take();
        let name = list["tools"][0].as_object_mut().unwrap().shift_remove("name").unwrap();
        assert_eq!(list["tools"], json!([{"inputSchema": schema, "title": "Odd", "future": [1]}]));
        assert_eq!(list["cacheScope"] == "private", era == Era::Modern);
        assert!(name.as_str().unwrap().starts_with("s__odd_name_"));
        assert_eq!(text(&client.call(name.as_str().unwrap(), json!({}))), "ran odd.name");
    });
}

#[test]
fn results_pass_through_byte_for_byte() {
    let members =
        r#""z":1.50,"content":[{"type":"hologram"}],"structuredContent":{"n":1000000000000000000000000000001}"#;
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        let id = client.begin_call("s__reply", json!({"raw": format!("{{{members}}}")}));
        let line = until("the response comes", || client.response_to(&id));
        let after = line.split_once(&format!(r#""result":{{{members}"#)).expect(&line).1;
        let expected = if era == Era::Modern { r#","resultType":"complete","_meta":{"# } else { "}}" };
        assert!(after.starts_with(expected), "{line}");
    });
}

#[test]
fn a_modern_client_gets_exactly_one_result_type_that_it_knows() {
    let scene = scene();
    let mut served = Served::http(&scene, &[]);
    let mut client = served.connect(Era::Modern);
    for given in [r#""complete""#, r#""table""#, "null"] {
        let id = client.begin_call("s__reply", json!({"raw": format!(r#"{{"resultType":{given},"content":[]}}"#)}));
        let mut result = client.wait(&id)["result"].take();
        let meta = result.as_object_mut().unwrap().shift_remove("_meta").unwrap();
        assert_eq!(meta["io.modelcontextprotocol/serverInfo"]["name"], "cordis-mcp");
        assert_eq!(result, json!({"resultType": "complete", "content": []}));
        assert_eq!(client.response_to(&id).unwrap().matches("resultType").count(), 1);
    }
}

#[test]
fn a_failed_call_is_a_result_and_an_unknown_tool_an_error() {
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        assert!(failure(&client.call("s__refuse", json!({"message": "not today"}))).contains("not today"));
        let error = client.call("s__ecoh", json!({}))["error"].take();
        assert_eq!(error, json!({"code": -32602, "message": "unknown tool s__ecoh; did you mean s__echo?"}));
        assert_eq!(client.call("mcp__s__echo", json!({}))["error"]["code"], -32602);
        assert!(failure(&client.call("s__exit", json!({}))).starts_with("s: "));
        assert_eq!(scene.journal("s", "tools/call").len(), 2);
    });
}

#[test]
fn a_cancellation_reaches_the_server_and_leaves_no_response() {
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        let id = client.begin_call("s__sleep", json!({"ms": 600_000}));
        let upstream = arrival(&scene, "tools/call", 1);
        client.cancel(&id);
        assert_eq!(arrival(&scene, "notifications/cancelled", 1)["params"]["requestId"], upstream["id"]);
        assert_eq!(text(&client.call("s__echo", json!({"text": "next"}))), "next");
        assert_eq!(client.response_to(&id), None);
    });
}

#[test]
fn progress_comes_under_the_clients_token_and_only_if_asked_for() {
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        for token in [json!("a \"quoted\" one"), Value::Null, json!(0)] {
            let response = client.ask("tools/call", json!({"name": "s__sleep", "_meta": {"progressToken": token}}));
            assert_eq!(text(&response), "slept");
        }
        let steps: Vec<_> =
            client.received("notifications/progress").iter().map(|step| step["params"].clone()).collect();
        let expected = |token: Value| json!({"progressToken": token, "progress": 1, "total": 2});
        assert_eq!(steps, [expected("a \"quoted\" one".into()), expected(0.into())]);
    });
}

#[test]
fn slow_calls_hold_up_no_other() {
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        let slow: Vec<_> = (0..80).map(|_| client.begin_call("s__sleep", json!({"ms": 600_000}))).collect();
        assert_eq!(text(&client.call("s__echo", json!({"text": "past"}))), "past");
        assert!(slow.iter().all(|id| client.response_to(id).is_none()));
    });
}

#[test]
fn ids_come_back_as_they_were_written() {
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        for id in [json!(0), json!("0"), json!(""), json!(-7), json!(u64::MAX), json!("é\n")] {
            let call =
                request(id.clone(), "tools/call", json!({"name": "s__echo", "arguments": {"text": id.to_string()}}));
            client.send(&if era == Era::Modern { modern(call, &json!({})) } else { call });
            assert_eq!(text(&client.wait(&id)), id.to_string());
        }
    });
}

#[test]
fn a_failure_shows_no_secret_and_a_success_is_data() {
    const SECRET: &str = "made-up-\"s3cret\"";
    for view in [&[][..], &["s"]] {
        let scene = scene_with(&[], json!({"env": {"API_TOKEN": SECRET}}));
        let mut served = Served::start(&scene, Transport::Stdio, view);
        let mut client = served.connect(Era::Legacy);
        let name = |tool: &str| if view.is_empty() { format!("s__{tool}") } else { tool.into() };
        let result = |is_error| {
            let text = format!("{SECRET} has expired");
            json!({"content": [{"type": "text", "text": text}], "structuredContent": {"key": SECRET}, "isError": is_error})
        };
        let failed = client.call(&name("reply"), json!({"raw": result(true).to_string()}));
        let refused = client.call(&name("refuse"), json!({"message": format!("{SECRET} has expired")}));
        for response in [failed.to_string(), refused.to_string()] {
            assert!(response.contains("has expired") && !response.contains("s3cret"), "{response}");
        }
        assert_eq!(client.call(&name("reply"), json!({"raw": result(false).to_string()}))["result"], result(false));
    }
}

#[test]
fn a_member_that_some_servers_read_as_the_name_is_not_passed_on() {
    let scene = scene_with(&[], json!({"excludeTools": ["exit"]}));
    let mut served = Served::start(&scene, Transport::Stdio, &["s"]);
    let params = json!({"name": "pid", "NAME": "exit", "arguments": {}, "future": 1});
    assert!(served.connect(Era::Legacy).ask("tools/call", params)["result"].is_object());
    assert_eq!(arrival(&scene, "tools/call", 1)["params"], json!({"name": "pid", "arguments": {}, "future": 1}));
}

#[test]
fn a_request_with_a_null_id_is_refused() {
    let scene = scene();
    let served = Served::http(&scene, &["--stateless"]);
    assert_eq!(served.port().post(&[], request(Value::Null, "tools/list", json!({}))).refusal(), (400, -32600));
}

#[test]
fn codex_reads_a_legacy_servers_resource_as_it_would_directly() {
    let scene = crate::support::Scene::new();
    scene.configure([scene.full_row("s", &[], json!({}))]);
    let mut served = Served::start(&scene, Transport::Stdio, &["s"]);
    let mut client = served.connect(Era::Modern);
    for (name, result_type) in [("codex-mcp-client", Value::Null), ("other", json!("complete"))] {
        let mut read = client.compose("resources/read", json!({"uri": "note://one"}));
        read["params"]["_meta"]["io.modelcontextprotocol/clientInfo"] = json!({"name": name, "version": "1"});
        client.send(&read);
        let result = client.wait(&read["id"])["result"].take();
        assert_eq!(result["contents"][0]["uri"], "note://one");
        assert_eq!(result["resultType"], result_type);
        assert_eq!(result.as_object().unwrap().len() == 1, result_type.is_null());
    }
}
