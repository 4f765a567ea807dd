//! A host that is paused, or that one of its servers floods.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::mcp::{self, except, legacy};
use super::scene_at;
use super::served::Served;
use super::site::{Site, Switch};
use crate::gateway::client::Era;
use crate::gateway::served::{Served as Gateway, Transport};
use crate::support::{Scene, until};

const TIMEOUT_MS: u64 = 1500;
/// Far more than a pipe or a socket holds, so that the server cannot finish writing during the pause.
const LARGE: usize = 4 << 20;

/// Keeps the host stopped past its calls' time limit. `answer` lets the server answer meanwhile.
fn pause(host: &Served, answer: impl FnOnce()) {
    host.signal(Signal::SIGSTOP);
    answer();
    std::thread::sleep(Duration::from_millis(TIMEOUT_MS + 200));
    host.signal(Signal::SIGCONT);
}

#[test]
fn an_answer_on_stdio_during_a_pause_is_no_timeout() {
    for bytes in [5, LARGE] {
        let scene = Scene::new();
        scene.configure([scene.row("s", &[], json!({"toolCallTimeoutMs": TIMEOUT_MS}))]);
        let mut host = Served::start(&scene);
        let call = host.client.begin_call("s__sleep", json!({"ms": 300, "bytes": bytes}));
        until("the call arrives", || scene.journal("s", "tools/call").pop());
        pause(&host, || {});
        assert_eq!(host.outcome(call).map(|text| text.len()), Ok(bytes));
    }
}

#[test]
fn an_answer_over_http_during_a_pause_is_no_timeout() {
    for bytes in [5, LARGE] {
        let (answer, may_answer) = Switch::pair();
        let site = except(legacy, "tools/call", move |request, reply| {
            may_answer.wait();
            reply.json(200, &mcp::result(request, mcp::text(&"x".repeat(bytes))));
        });
        let scene = scene_at(&site.url(), json!({"toolCallTimeoutMs": TIMEOUT_MS}));
        let mut host = Served::start(&scene);
        let call = host.begin("hi");
        until("the call arrives", || site.seen("tools/call").pop());
        pause(&host, || answer.set(true));
        assert_eq!(host.outcome(call).map(|text| text.len()), Ok(bytes));
    }
}

#[test]
fn a_call_without_an_answer_still_times_out_after_a_pause() {
    let site = except(legacy, "tools/call", |_, reply| reply.linger());
    let scene = scene_at(&site.url(), json!({"toolCallTimeoutMs": TIMEOUT_MS}));
    let mut host = Served::start(&scene);
    let call = host.begin("hi");
    until("the call arrives", || site.seen("tools/call").pop());
    pause(&host, || {});
    assert!(host.outcome(call).unwrap_err().contains("toolCallTimeoutMs"));
}

#[test]
fn endless_floods_hold_up_no_other_row() {
    let site = Site::new(legacy);
    let events = Site::new(|_, reply| {
        reply.stream();
        let flood = ":\n\ndata: y\n\n".repeat(10_000);
        while reply.try_write(flood.as_bytes()).is_ok() {}
    });
    let scripts = [
        "exec yes",
        "yes >&2",
        "exec yes {}",
        r#"exec yes '{"jsonrpc":"2.0","method":"notifications/message"}'"#,
        r#"yes '{"jsonrpc":"2.0","id":1,"method":"ping"}' & cat >/dev/null"#,
    ];
    let mut configs = vec![
        json!({"serverName": "web", "transport": "streamable-http", "url": site.url()}),
        json!({"serverName": "events", "transport": "streamable-http", "url": events.url()}),
        json!({"serverName": "sse", "transport": "sse", "url": events.url()}),
    ];
    for (index, script) in scripts.iter().enumerate() {
        let name = format!("flood{index}");
        configs.push(json!({"serverName": name, "transport": "stdio", "command": "sh", "args": ["-c", script]}));
    }
    let scene = Scene::new();
    scene.configure(configs.into_iter().map(|config| json!({"name": "mcp-client", "config": config})));
    let mut gateway = Gateway::start(&scene, Transport::Stdio, &[]);
    let mut client = gateway.connect(Era::Legacy);
    until("the floods have begun", || events.requests().get(1).map(drop));
    for _ in 0..20 {
        let call = client.begin_call("web__echo", json!({"value": "hi"}));
        assert_eq!(client.wait(&call)["result"]["content"][0]["text"], "hi");
    }
}
