//! The transport of revision 2024-11-05.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use serde_json::{Value, json};

use super::errors::error_of;
use super::served::Served;
use super::site::{Reply, Site};
use super::{ECHO, mcp, merged, scene_at};
use crate::support::{Scene, until};

/// Its stream ends when `echo` is called with "quit". Calls with "forget" are turned away on its first stream.
fn server(endpoint: String) -> Site {
    refusing_server(endpoint, |reply| reply.send(405, &[], ""))
}

/// `refuse` answers a POST to the stream's own address.
fn refusing_server(endpoint: String, refuse: fn(&mut Reply)) -> Site {
    let stream: Mutex<Option<Sender<Value>>> = Mutex::default();
    let (streams, refusals) = (AtomicUsize::new(0), AtomicU64::new(0));
    Site::new(move |request, reply| {
        if request.verb == "GET" {
            let (sender, messages) = channel();
            streams.fetch_add(1, Relaxed);
            *stream.lock().unwrap() = Some(sender);
            reply.stream();
            reply.write(&format!("event: endpoint\r\ndata: {endpoint}\r\n\r\n"));
            return messages.iter().for_each(|message| reply.event(&message));
        }
        if request.path() == "/mcp" {
            return refuse(reply);
        }
        if request.message["params"]["arguments"]["value"] == "forget" && streams.load(Relaxed) == 1 {
            // One after the other, while the later ones are under way.
            std::thread::sleep(Duration::from_millis(50 * (1 + refusals.fetch_add(1, Relaxed))));
            return reply.send(400, &[], "Unknown session");
        }
        reply.send(202, &[], "Accepted");
        let mut stream = stream.lock().unwrap();
        if request.message["params"]["arguments"]["value"] == "quit" {
            stream.take();
        } else if !request.message["id"].is_null() {
            stream.iter().for_each(|sender| drop(sender.send(mcp::answer(request))));
        }
    })
}

fn scene_of(site: &Site, more: Value) -> Scene {
    scene_at(&site.url(), merged(json!({"transport": "sse"}), more))
}

#[test]
fn messages_go_to_the_named_endpoint_with_the_headers() {
    let site = server("/messages?session=1".into());
    scene_of(&site, json!({"headers": {"X-Key": "s3cret"}})).run(&ECHO).exits(0).prints("hi");
    assert_eq!(site.seen("tools/call")[0].target, "/messages?session=1");
    assert!(site.requests().iter().all(|request| request.header("x-key") == Some("s3cret")));
}

#[test]
fn an_endpoint_at_another_origin_is_refused() {
    let elsewhere = Site::new(mcp::legacy);
    let site = server(elsewhere.url());
    assert!(error_of(&scene_of(&site, json!({}))).contains("another origin") && elsewhere.requests().is_empty());
}

#[test]
fn a_lost_stream_fails_its_calls_and_the_next_call_opens_it_again() {
    let site = server("/messages".into());
    let scene = scene_of(&site, json!({"reconnect": {"initialDelayMs": 600_000, "maxDelayMs": 600_000}}));
    let mut host = Served::start(&scene);
    assert!(host.echo("quit").unwrap_err().contains("closed its event stream"));
    assert_eq!(host.tools(), ["web__echo"]);
    until("it works again", || host.echo("hi").ok());
    assert_eq!(site.seen("tools/call").iter().filter(|call| call.body.contains("quit")).count(), 1);
}

#[test]
fn a_call_that_is_refused_for_its_session_is_sent_again_on_a_new_stream() {
    let site = server("/messages".into());
    scene_of(&site, json!({})).run(&["call", "mcp__web__echo", "value=forget"]).exits(0).prints("forget");
    assert_eq!([site.seen("GET").len(), site.seen("tools/call").len()], [2, 2]);
}

#[test]
fn each_of_several_refused_calls_is_sent_again() {
    let site = server("/messages".into());
    let scene = scene_of(&site, json!({}));
    let mut host = Served::start(&scene);
    for call in ["forget"; 4].map(|value| host.begin(value)) {
        assert_eq!(host.outcome(call).as_deref(), Ok("forget"));
    }
    assert_eq!(site.seen("GET").len(), 2);
}

#[test]
fn an_event_past_the_limit_costs_only_its_call() {
    let site = server("/messages".into());
    let scene = scene_of(&site, json!({"maxMessageBytes": 4096}));
    let mut host = Served::start(&scene);
    for size in [4100, 200_000] {
        assert!(host.echo(&"x".repeat(size)).unwrap_err().contains("maxMessageBytes"));
        host.works();
    }
    assert_eq!(site.seen("GET").len(), 1);
}

fn scene_with_fallback(site: &Site) -> Scene {
    let reconnect = json!({"initialDelayMs": 600_000, "maxDelayMs": 600_000});
    scene_at(&site.url(), json!({"sseFallback": true, "reconnect": reconnect}))
}

#[test]
fn a_row_falls_back_only_if_it_asks_to() {
    let refusals: [fn(&mut Reply); 4] = [
        |reply| reply.send(405, &[], ""),
        |reply| reply.send(404, &[], "Cannot POST"),
        |reply| reply.send(400, &[], "session_id is required"),
        |reply| {
            reply.stream();
            reply.write("event: endpoint\ndata: /messages\n\n");
        },
    ];
    for refuse in refusals {
        let site = refusing_server("/messages".into(), refuse);
        assert!(!error_of(&scene_at(&site.url(), json!({}))).is_empty() && site.seen("GET").is_empty());
        scene_with_fallback(&site).run(&ECHO).exits(0).prints("hi");
        assert_eq!(site.seen("tools/call").len(), 1);
    }
}

#[test]
fn a_refusal_of_the_credentials_or_an_outage_is_no_reason_to_fall_back() {
    let refusals: [fn(&mut Reply); 3] =
        [|reply| reply.send(401, &[], ""), |reply| reply.send(429, &[], ""), |reply| reply.send(500, &[], "")];
    for refuse in refusals {
        let site = refusing_server("/messages".into(), refuse);
        assert!(!error_of(&scene_with_fallback(&site)).is_empty() && site.seen("GET").is_empty());
    }
}

#[test]
fn the_first_refusal_is_the_cause_if_neither_transport_works() {
    let site = Site::new(|request, reply| reply.send(404, &[], &format!("nothing to {}", request.verb)));
    assert!(error_of(&scene_with_fallback(&site)).contains("nothing to POST"));
}

#[test]
fn a_refused_call_does_not_make_a_row_fall_back() {
    let site = Site::new(|request, reply| match request.kind() {
        "tools/call" => reply.send(405, &[], ""),
        _ => mcp::legacy(request, reply),
    });
    scene_with_fallback(&site).run(&ECHO).says("405");
    assert_eq!([site.seen("initialize").len(), site.seen("tools/call").len()], [1, 1]);
}

#[test]
fn after_a_fallback_the_next_call_opens_a_lost_stream_again() {
    let site = server("/messages".into());
    let scene = scene_with_fallback(&site);
    let mut host = Served::start(&scene);
    assert!(host.echo("quit").unwrap_err().contains("closed its event stream"));
    until("it works again", || host.echo("hi").ok());
    assert_eq!(site.seen("tools/call").iter().filter(|call| call.body.contains("quit")).count(), 1);
}
