//! What only HTTP adds to the relaying of clients' requests: responses that name the caller, headers, and large bodies.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::mcp::{self, except, legacy, modern};
use super::served::Served;
use super::site::{Reply, Request, Site, Switch};
use super::{ECHO, scene_at};
use crate::gateway::client::{Era, text};
use crate::gateway::served::{Served as Gateway, TOKEN, Transport};

#[test]
fn a_message_in_a_response_reaches_that_requests_client_among_several() {
    let both_have_called = Barrier::new(2);
    let site = except(legacy, "tools/call", move |request, reply| {
        both_have_called.wait();
        let params = json!({"level": "error", "data": request.message["params"]["arguments"]["value"]});
        reply.stream();
        reply.event(&json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params}));
        both_have_called.wait();
        reply.event(&mcp::answer(request));
    });
    let mut scene = scene_at(&site.url(), json!({}));
    scene.set_env("CORDIS_MCP_TOKEN", TOKEN);
    let mut gateway = Gateway::http(&scene, &[]);
    let calls = ["ann", "bob"].map(|name| {
        let mut client = gateway.connect(Era::Legacy);
        let id = client.begin_call("web__echo", json!({"value": name}));
        (name, client, id)
    });
    for (name, client, id) in calls {
        assert_eq!(text(&client.wait(&id)), name);
        let heard: Vec<_> =
            client.received("notifications/message").iter().map(|line| line["params"]["data"].clone()).collect();
        assert_eq!(heard, [name]);
    }
}

#[test]
fn a_server_that_refuses_modes_of_elicitation_is_offered_none() {
    let site = except(legacy, "initialize", |request, reply| {
        if request.message["params"]["capabilities"]["elicitation"] == json!({}) {
            return legacy(request, reply);
        }
        reply.json(500, &mcp::error(&request.message["id"], -32603, "Unrecognized field \"form\""));
    });
    let scene = scene_at(&site.url(), json!({}));
    let mut gateway = Gateway::start(&scene, Transport::Stdio, &[]);
    let mut client = gateway.connect_with(Era::Legacy, json!({"elicitation": {"form": {}}, "sampling": {}}));
    assert_eq!(text(&client.call("web__echo", json!({"value": "hi"}))), "hi");
    assert_eq!(
        site.seen("initialize")[1].message["params"]["capabilities"],
        json!({"elicitation": {}, "sampling": {}})
    );
}

#[test]
fn a_task_is_polled_under_its_id_and_survives_a_failed_poll() {
    let polls = AtomicUsize::new(0);
    let site = Site::new(move |request, reply| match request.kind() {
        "tools/call" => {
            let task = json!({"resultType": "task", "taskId": "t1", "status": "working"});
            reply.json(200, &mcp::result(request, task));
        }
        "tasks/get" if polls.fetch_add(1, SeqCst) == 0 => reply.send(502, &[], ""),
        "tasks/get" => {
            let task = json!({"taskId": "t1", "status": "completed", "result": mcp::text("finished")});
            reply.json(200, &mcp::result(request, task));
        }
        _ => modern(request, reply),
    });
    scene_at(&site.url(), json!({})).run(&ECHO).exits(0).prints("finished");
    assert_eq!(site.seen("tools/call").len(), 1);
    assert_eq!(site.seen("tasks/get")[0].header("mcp-name"), Some("t1"));
}

#[test]
fn a_task_is_cancelled_before_the_command_exits() {
    let site = Site::new(|request, reply| match request.kind() {
        "tools/call" => {
            let task = json!({"resultType": "task", "taskId": "t1", "status": "working", "pollIntervalMs": 60_000});
            reply.json(200, &mcp::result(request, task));
        }
        _ => modern(request, reply),
    });
    scene_at(&site.url(), json!({"toolCallTimeoutMs": 1000})).run(&ECHO).exits(1).says("toolCallTimeoutMs");
    assert_eq!(site.seen("tasks/cancel")[0].header("mcp-name"), Some("t1"));
    assert!(site.seen("tasks/get").is_empty());
}

#[test]
fn a_refused_handshake_is_not_repeated_before_the_server_allows_it() {
    let (is_overloaded, overload) = Switch::pair();
    let site = Site::new(move |request, reply| match request.kind() {
        "initialize" if is_overloaded.is_on() => reply.send(429, &[("retry-after", "60")], ""),
        _ if is_overloaded.is_on() => reply.send(404, &[], ""),
        _ => legacy(request, reply),
    });
    let scene = scene_at(&site.url(), json!({}));
    let mut served = Served::start(&scene);
    overload.set(true);
    (0..3).for_each(|_| served.fails_with("429"));
    assert_eq!(site.seen("initialize").len(), 2);
}

#[test]
fn a_response_in_an_unknown_compression_is_named_as_such() {
    let site = except(legacy, "tools/call", |_, reply| {
        reply.send(200, &[("content-type", "application/json"), ("content-encoding", "zstd")], "(?/");
    });
    scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says("compressed with zstd");
}

#[test]
fn a_server_of_the_draft_before_the_first_revision_works() {
    let site = except(legacy, "initialize", |request, reply| {
        let result = mcp::result(request, json!({"protocolVersion": "2024-10-07", "capabilities": {"tools": {}}}));
        reply.send(200, &[("content-type", "application/json"), ("mcp-session-id", "one")], &result.to_string());
    });
    scene_at(&site.url(), json!({})).run(&ECHO).exits(0).prints("hi");
}

/// Starts a response with a small result and a string beside it that is still open.
fn begin_large_result(request: &Request, reply: &mut Reply, is_stream: bool) {
    reply.open(if is_stream { "text/event-stream" } else { "application/json" });
    let prefix = if is_stream { "data: " } else { "" };
    let id = &request.message["id"];
    reply.write(&format!(
        r#"{prefix}{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"read"}}]}},"padding":""#
    ));
}

const END_OF_LARGE_RESULT: &str = "\"}\n\n";

#[test]
fn only_a_few_large_responses_are_read_at_a_time() {
    const CALLS: usize = 16;
    for is_stream in [false, true] {
        let (past_buffers, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        let (all_have_called, seen_most) = (Barrier::new(CALLS), Arc::clone(&most));
        let mebibyte = vec![b'x'; 1 << 20];
        let site = except(legacy, "tools/call", move |request, reply| {
            all_have_called.wait();
            begin_large_result(request, reply, is_stream);
            // More than the buffers of a connection hold, so that this returns only if the response is being read.
            (0..14).for_each(|_| reply.write_bytes(&mebibyte));
            most.fetch_max(past_buffers.fetch_add(1, SeqCst) + 1, SeqCst);
            (0..6).for_each(|_| reply.write_bytes(&mebibyte));
            past_buffers.fetch_sub(1, SeqCst);
            reply.write(END_OF_LARGE_RESULT);
        });
        let scene = scene_at(&site.url(), json!({}));
        let mut served = Served::start(&scene);
        let ids: Vec<Value> = (0..CALLS).map(|_| served.begin("hi")).collect();
        for id in ids {
            assert_eq!(served.outcome(id).as_deref(), Ok("read"));
        }
        assert!(seen_most.load(SeqCst) <= CALLS / 2, "{seen_most:?} responses were read at once");
    }
}

#[test]
fn large_responses_that_stall_do_not_hold_up_another() {
    const STALLED: usize = 4;
    let (may_end, ending) = Switch::pair();
    let have_stalled = Arc::new(Barrier::new(STALLED + 1));
    let stalling = Arc::clone(&have_stalled);
    let site = except(legacy, "tools/call", move |request, reply| {
        begin_large_result(request, reply, true);
        reply.write_bytes(&vec![b'x'; 3 << 20]);
        if request.message["params"]["arguments"]["value"] == "stall" {
            stalling.wait();
            may_end.wait();
        }
        reply.write(END_OF_LARGE_RESULT);
    });
    let scene = scene_at(&site.url(), json!({}));
    let mut served = Served::start(&scene);
    let stalled = [(); STALLED].map(|()| served.begin("stall"));
    have_stalled.wait();
    assert_eq!(served.echo("go").as_deref(), Ok("read"));
    ending.set(true);
    assert!(stalled.into_iter().all(|id| served.outcome(id).is_ok()));
}
