//! Event streams and bodies: reading, resuming, listening, and their limits.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::mcp::{self, except, legacy};
use super::served::Served;
use super::site::{Site, Switch};
use super::{ECHO, scene_at};
use crate::support::until;

#[test]
fn a_stream_in_scraps_is_read_without_waiting_for_its_end() {
    let site = except(legacy, "tools/call", |request, reply| {
        let lines: String =
            format!("{:#}", mcp::answer(request)).lines().map(|line| format!("data: {line}\r\n")).collect();
        let body = format!("id: 1\ndata:\n\n: keep-alive\n\nevent: other\ndata: x\n\nevent: message\r\n{lines}\r\n");
        reply.stream();
        body.chars().for_each(|character| reply.write(&character.to_string()));
        reply.linger();
    });
    scene_at(&site.url(), json!({})).run(&["call", "mcp__web__echo", "value=世界"]).exits(0).prints("世界");
}

#[test]
fn a_broken_stream_is_resumed_from_its_last_event() {
    let pending = Mutex::new(Value::Null);
    let site = Site::new(move |request, reply| match (request.kind(), request.header("last-event-id")) {
        ("tools/call", _) => {
            *pending.lock().unwrap() = mcp::answer(request);
            reply.stream();
            reply.write("id: a\nretry: 10\ndata:\n\nid: lost\ndata: {\"json");
        }
        ("GET", Some("a")) => {
            reply.stream();
            reply.write("id: b\ndata:\n\n");
        }
        ("GET", Some("b")) => {
            reply.stream();
            reply.event(&pending.lock().unwrap());
        }
        _ => legacy(request, reply),
    });
    scene_at(&site.url(), json!({})).run(&ECHO).exits(0).prints("hi");
    assert_eq!(site.seen("tools/call").len(), 1);
}

#[test]
fn an_answer_may_come_on_the_listening_stream() {
    let pending = Mutex::new(None);
    let (listen, is_listening) = Switch::pair();
    let site = Site::new(move |request, reply| match request.kind() {
        "GET" => {
            reply.stream();
            reply.event(&json!({"jsonrpc": "2.0", "id": "p", "method": "ping"}));
            reply.event(&until("a call", || pending.lock().unwrap().take()));
            reply.linger();
        }
        "POST" => {
            listen.set(true);
            legacy(request, reply);
        }
        "tools/call" => {
            *pending.lock().unwrap() = Some(mcp::answer(request));
            reply.send(202, &[], "");
        }
        _ => legacy(request, reply),
    });
    let scene = scene_at(&site.url(), json!({}));
    let mut host = Served::start(&scene);
    is_listening.wait();
    host.works();
}

#[test]
fn resuming_is_given_up_if_the_server_refuses_it() {
    let site = except(legacy, "tools/call", |_, reply| {
        reply.stream();
        reply.write("id: a\nretry: 10\ndata:\n\n");
    });
    scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says("may have run");
}

#[test]
fn the_timeout_covers_the_body_and_the_server_is_told() {
    for media_type in ["text/event-stream", "application/json"] {
        let site = except(legacy, "tools/call", move |_, reply| {
            reply.open(media_type);
            reply.linger();
        });
        scene_at(&site.url(), json!({"toolCallTimeoutMs": 500})).run(&ECHO).exits(1).says("toolCallTimeoutMs");
        let cancelled = until("it is cancelled", || site.seen("notifications/cancelled").pop());
        let call = until("it has arrived", || site.seen("tools/call").pop());
        assert_eq!(cancelled.message["params"]["requestId"], call.message["id"]);
    }
}

#[test]
fn a_body_past_the_limit_fails_before_it_ends_and_later_calls_work() {
    let site = except(legacy, "tools/call", |request, reply| {
        match request.message["params"]["arguments"]["value"].as_str().unwrap() {
            "hi" => return legacy(request, reply),
            "announced" => reply.write("HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n"),
            media_type => {
                reply.open(media_type);
                reply.write(&format!("data: {}", "x".repeat(20_000)));
            }
        }
        reply.linger();
    });
    let scene = scene_at(&site.url(), json!({"maxMessageBytes": 4096}));
    let mut host = Served::start(&scene);
    for way in ["announced", "application/json", "text/event-stream"] {
        assert!(host.echo(way).unwrap_err().contains("maxMessageBytes"), "{way}");
        host.works();
    }
}

#[test]
fn a_change_arrives_on_the_listening_stream_also_after_it_was_reopened() {
    let (change, changed) = Switch::pair();
    let site = Site::new(move |request, reply| match (request.kind(), request.header("last-event-id")) {
        ("GET", None) => {
            reply.stream();
            reply.write("id: 7\ndata:\n\n");
        }
        ("GET", Some("7")) => {
            reply.stream();
            changed.wait();
            reply.event(&mcp::tools_changed());
            reply.linger();
        }
        ("tools/list", _) if changed.is_on() => reply.json(200, &mcp::result(request, mcp::listing(&["added"]))),
        _ => legacy(request, reply),
    });
    let scene = scene_at(&site.url(), json!({}));
    let mut host = Served::start(&scene);
    until("the stream is reopened", || site.seen("GET").get(1).map(drop));
    change.set(true);
    host.await_tool("web__added");
}

#[test]
fn a_listening_stream_that_has_worked_is_not_given_up_for_one_error_page() {
    let openings = Mutex::new(0..);
    let site = except(legacy, "GET", move |_, reply| match openings.lock().unwrap().next() {
        Some(1) => reply.send(404, &[], "page not found"),
        _ => reply.stream(),
    });
    let scene = scene_at(&site.url(), json!({}));
    let _host = Served::start(&scene);
    until("it is opened a third time", || site.seen("GET").get(2).map(drop));
}

#[test]
fn a_listening_stream_that_closes_is_not_hammered() {
    let openings = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&openings);
    let site = except(legacy, "GET", move |_, reply| {
        noted.lock().unwrap().push(Instant::now());
        reply.stream();
        reply.write("retry: 0\n\n");
    });
    let scene = scene_at(&site.url(), json!({}));
    let _host = Served::start(&scene);
    let three = until("it is opened thrice", || openings.lock().unwrap().first_chunk::<3>().copied());
    assert!(three[2] - three[0] >= Duration::from_secs(1));
}

#[test]
fn a_listening_stream_that_never_opens_holds_nothing_up() {
    let site = except(legacy, "GET", |_, reply| reply.linger());
    scene_at(&site.url(), json!({})).run(&ECHO).exits(0).prints("hi");
}
