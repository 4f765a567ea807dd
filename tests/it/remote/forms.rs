//! A server's questions, and its resources, in both eras.

use std::sync::Mutex;
use std::sync::mpsc::channel;

use serde_json::{Value, json};

use super::mcp::{self, except, legacy, modern};
use super::served::Served;
use super::site::Site;
use super::{ECHO, scene_at};

fn form() -> Value {
    let fields = json!({"name": {"type": "string"}, "age": {"type": "integer", "default": 30}});
    json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": {"type": "object", "properties": fields}}})
}

/// Its tool asks, and returns the answer as text.
fn asks_by_request(question: Value) -> Site {
    let (answers, answered) = channel();
    let answered = Mutex::new(answered);
    Site::new(move |request, reply| match request.kind() {
        "tools/call" => {
            reply.stream();
            reply.event(&super::merged(json!({"jsonrpc": "2.0", "id": 0}), question.clone()));
            let answer: Value = answered.lock().unwrap().recv().unwrap();
            let said = answer.get("result").unwrap_or(&answer["error"]["code"]);
            reply.event(&mcp::result(request, mcp::text(&said.to_string())));
        }
        "POST" => {
            answers.send(request.message.clone()).unwrap();
            legacy(request, reply);
        }
        _ => legacy(request, reply),
    })
}

fn asks_by_result(question: Value) -> Site {
    except(modern, "tools/call", move |request, reply| {
        let params = &request.message["params"];
        let outcome = match params["requestState"].as_str() {
            Some("é state") => mcp::text(&params["inputResponses"]["who"].to_string()),
            _ => json!({"resultType": "input_required", "requestState": "é state", "inputRequests": {"who": question}}),
        };
        reply.json(200, &mcp::result(request, outcome));
    })
}

#[test]
fn a_form_reaches_the_caller_and_is_cancelled_if_nobody_is_there() {
    for site in [asks_by_request(form()), asks_by_result(form())] {
        let scene = scene_at(&site.url(), json!({}));
        scene.run(&ECHO).exits(0).prints(r#"{"action":"cancel"}"#);
        let mut host = Served::start(&scene);
        let (call, accepted) = (host.begin("hi"), json!({"action": "accept", "content": {"name": "Ada"}}));
        let form = host.client.first("elicitation/create");
        host.client.send(&json!({"jsonrpc": "2.0", "id": form["id"], "result": accepted}));
        assert_eq!(host.outcome(call).as_deref(), Ok(r#"{"action":"accept","content":{"name":"Ada"}}"#));
    }
}

#[test]
fn only_forms_are_offered() {
    let site = asks_by_request(json!({"method": "roots/list"}));
    scene_at(&site.url(), json!({})).run(&ECHO).exits(0).prints("-32601");
    assert_eq!(site.seen("initialize")[0].message["params"]["capabilities"], json!({"elicitation": {}}));
    let site = asks_by_result(json!({"method": "sampling/createMessage"}));
    scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says("sampling/createMessage");
}

#[test]
fn round_trips_are_bounded_and_each_has_its_own_id() {
    let site = except(modern, "tools/call", |request, reply| {
        reply.json(200, &mcp::result(request, json!({"resultType": "input_required", "inputRequests": {"q": form()}})));
    });
    scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says("32 round trips");
    let mut ids: Vec<_> = site.seen("tools/call").iter().map(|call| call.message["id"].clone()).collect();
    ids.dedup();
    assert_eq!(ids.len(), 32);
}

#[test]
fn a_result_type_means_nothing_in_the_legacy_era() {
    for result_type in [json!("input_required"), json!("receipt"), json!(7)] {
        let site = except(legacy, "tools/call", move |request, reply| {
            let result = super::merged(mcp::text("sent"), json!({"resultType": result_type, "requestState": "x"}));
            reply.json(200, &mcp::result(request, result));
        });
        scene_at(&site.url(), json!({})).run(&ECHO).exits(0).prints("sent");
        assert_eq!(site.seen("tools/call").len(), 1);
    }
}

#[test]
fn a_modern_result_that_is_not_complete_is_no_success_and_no_reason_to_repeat() {
    let cases = [
        ("tools/call", json!({"resultType": "task"}), "no taskId"),
        ("tools/call", json!({"resultType": 7}), "unknown type"),
        ("tools/call", json!({"resultType": "input_required"}), "does not say which"),
        ("tools/call", json!({"resultType": "input_required", "inputRequests": {}}), "does not say which"),
        ("tools/list", json!({"resultType": "input_required", "requestState": "x"}), "takes none"),
    ];
    for (method, members, cause) in cases {
        let site = except(modern, method, move |request, reply| {
            reply.json(200, &mcp::result(request, super::merged(mcp::text("sent"), members.clone())));
        });
        scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says(cause);
        assert_eq!(site.seen("tools/call").len(), usize::from(method == "tools/call"));
    }
}

#[test]
fn resources_are_two_tools_if_asked_for() {
    for (site, name_header) in [(Site::new(legacy), None), (Site::new(modern), Some("=?base64?bm90ZTovL8Op?="))] {
        assert_eq!(scene_at(&site.url(), json!({})).run(&["tools", "--json"]).names(), ["mcp__web__echo"]);
        let scene = scene_at(&site.url(), json!({"resources": true}));
        scene.run(&["call", "mcp__web__list_resources", "cursor=page-2"]).exits(0).says("note://é").says("page-2");
        scene.run(&["call", "mcp__web__read_resource", "uri=note://é"]).exits(0).says("the note's text");
        scene.run(&["call", "mcp__web__read_resource"]).exits(1).says("`uri` is required");
        assert_eq!(site.seen("resources/read")[0].header("mcp-name"), name_header);
    }
}

#[test]
fn a_tool_of_the_server_keeps_its_name_from_the_resource_tools() {
    let site = except(legacy, "tools/list", |request, reply| {
        reply.json(200, &mcp::result(request, mcp::listing(&["read_resource"])));
    });
    let names = scene_at(&site.url(), json!({"resources": true})).run(&["tools", "--json"]).names();
    assert_eq!(names, ["list_resources", "mcp_read_resource", "read_resource"].map(|name| format!("mcp__web__{name}")));
}
