//! `maxConcurrentCalls`, within a host and across hosts.

use serde_json::{Value, json};

use super::kit::{Live, calls_of, eventually, fails, is_running};
use crate::support::{Running, Scene, until};

fn limited(timeout_ms: u64) -> Value {
    json!({"maxConcurrentCalls": 1, "toolCallTimeoutMs": timeout_ms})
}

#[test]
fn an_embedded_host_and_a_command_with_another_environment_share_the_limit() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], limited(600_000));
    let slow = live.begin("mcp__s__sleep", json!({"ms": 600_000}));
    eventually("the call arrives", || calls_of(&scene, "s", "sleep") == 1);
    let mut elsewhere = Scene::new();
    elsewhere.set_env("TMPDIR", elsewhere.path("").display());
    elsewhere.configure([scene.row("s", &[], limited(300))]);
    elsewhere.run(&["call", "mcp__s__echo"]).exits(1).says("not sent");
    assert!(calls_of(&scene, "s", "echo") == 0 && !slow.is_finished());

    elsewhere.configure([scene.row("s", &[], json!({"maxConcurrentCalls": 1, "env": {"ANOTHER": "server"}}))]);
    elsewhere.run(&["call", "mcp__s__echo", "text=hi"]).exits(0).prints("hi");
}

#[test]
fn a_host_with_a_long_queue_does_not_starve_another() {
    let scene = Scene::new();
    let (busy, other) = (Live::single(&scene, &[], limited(600_000)), Live::single(&scene, &[], limited(600_000)));
    let queue: Vec<_> = (0..1000).map(|_| busy.begin("mcp__s__sleep", json!({"ms": 20}))).collect();
    eventually("the first call arrives", || calls_of(&scene, "s", "sleep") > 0);
    for _ in 0..5 {
        other.ask("mcp__s__echo", json!({})).unwrap();
    }
    assert!(calls_of(&scene, "s", "sleep") < queue.len() / 2);
}

#[test]
fn a_cancelled_call_keeps_its_place_until_it_is_answered_or_five_seconds_pass() {
    for (sleep_ms, held_ms) in [(500, 500), (600_000, 5_000)] {
        let scene = Scene::new();
        let live = Live::single(&scene, &[], limited(600_000));
        let began = std::time::Instant::now();
        let slow = live.begin("mcp__s__sleep", json!({"ms": sleep_ms}));
        eventually("the call arrives", || calls_of(&scene, "s", "sleep") == 1);
        slow.abort();
        assert_eq!(live.ask("mcp__s__echo", json!({"text": "next"})).unwrap(), "next");
        assert!(began.elapsed().as_millis() >= held_ms);
    }
}

#[test]
fn the_place_of_a_killed_host_is_free_once_its_server_has_ended() {
    let scene = Scene::new();
    let live = Live::single(&scene, &["--fault", "slow-to-close"], limited(600_000));
    let host = Running::spawn(&mut scene.command(&["call", "mcp__s__sleep", r#"{"ms":600000}"#]));
    let call = until("the call arrives", || scene.journal("s", "tools/call").pop());
    drop(host);
    live.ask("mcp__s__echo", json!({})).unwrap();
    assert!(!is_running(call["pid"].as_u64().unwrap() as u32));
}

#[test]
fn the_place_of_a_host_that_stops_in_mid_call_is_free_once_its_server_has_ended() {
    let scene = Scene::new();
    let [stopping, other] = [(); 2].map(|()| Live::single(&scene, &["--fault", "slow-to-close"], limited(600_000)));
    let pid = stopping.pid("s");
    let slow = stopping.begin("mcp__s__sleep", json!({"ms": 600_000}));
    eventually("the call arrives", || calls_of(&scene, "s", "sleep") == 1);
    let host = (*stopping).clone();
    stopping.runtime.spawn(async move { host.shutdown().await });
    other.ask("mcp__s__echo", json!({})).unwrap();
    assert!(!is_running(pid));
    fails(stopping.end(slow), "stopped");
}
