//! Crashes, restarts and the end of a host, on the real clock.

use cordis_mcp::{RowError, RowState};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::kit::{Live, calls_of, eager, eventually, fails, mentions, process_state};
use crate::support::{Running, Scene, logged, until};

#[test]
fn a_crash_fails_the_calls_in_flight_resends_none_and_heals() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], eager());
    let (before, first) = (live.tools(), live.pid("s"));
    let pending = live.begin("mcp__s__sleep", json!({"ms": 600_000}));
    eventually("the call arrives", || calls_of(&scene, "s", "sleep") == 1);
    fails(live.ask("mcp__s__exit", json!({"stderr": "out of cheese"})), "out of cheese");
    fails(live.end(pending), "status 3");
    assert_ne!(live.pid("s"), first);
    assert!(live.tools().is_same_as(&before) && process_state(first).is_none());
    assert_eq!([calls_of(&scene, "s", "sleep"), calls_of(&scene, "s", "exit")], [1, 1]);
    assert_eq!(live.until_state("row-s", RowState::Ready).restarts, 1);
}

#[test]
fn while_it_waits_to_restart_its_tools_are_listed_and_fail() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({"reconnect": {"initialDelayMs": 600_000, "maxDelayMs": 600_000}}));
    live.crash("s");
    let row = live.until_state("row-s", RowState::Retrying);
    assert!(row.tools > 0 && row.pid.is_none() && row.retry_in_ms.is_some_and(|delay| delay > 500_000), "{row:?}");
    fails(live.ask("mcp__s__echo", json!({})), "down");
}

#[test]
fn a_crash_is_seen_though_a_descendant_holds_the_pipes_open() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], eager());
    let first = live.pid("s");
    live.ask("mcp__s__spawn", json!({"script": "exec sleep 600"})).unwrap();
    live.crash("s");
    assert_ne!(live.pid("s"), first);
}

#[test]
fn without_reconnect_tools_stay_and_fail_until_the_row_is_restarted() {
    let scene = Scene::new();
    let live =
        Live::of(&scene, ["s", "other"].map(|name| scene.row(name, &[], json!({"reconnect": {"enabled": false}}))));
    let other = live.pid("other");
    live.crash("s");
    assert!(live.until_state("row-s", RowState::Failed).tools > 0);
    fails(live.ask("mcp__s__echo", json!({})), "down");
    assert_eq!(live.wait(live.restart_failed()), ["row-s"]);
    assert_eq!(live.ask("mcp__s__echo", json!({"text": "back"})).unwrap(), "back");
    assert_eq!((scene.journal("s", "start").len(), live.pid("other")), (2, other));
}

#[test]
fn a_server_that_never_starts_is_given_up_with_its_cause() {
    let scene = Scene::new();
    let config = json!({"reconnect": {"initialDelayMs": 5, "maxAttempts": 3}});
    let live = Live::single(&scene, &["--fault", "stillborn"], config);
    let error = live.until_state("row-s", RowState::Failed).error.unwrap();
    ["78", "no database"].into_iter().for_each(|words| mentions(&error, words));
    assert_eq!(scene.journal("s", "start").len(), 4);
}

#[test]
#[cfg(target_os = "linux")]
fn a_host_without_descriptors_spends_no_restarts() {
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({"reconnect": {"initialDelayMs": 1, "maxAttempts": 1}}))]);
    let host = Running::serve(&scene, &[]);
    let server: i32 = scene.run(&["call", "--attach", "mcp__s__pid"]).exits(0).out.trim().parse().unwrap();
    let allow_descriptors = |count: u32| {
        let options = [&format!("--nofile={count}:"), "--pid", &host.id().to_string()];
        assert!(scene.program("prlimit".as_ref(), &options).status().unwrap().success());
    };
    allow_descriptors(3);
    kill(Pid::from_raw(server), Signal::SIGKILL).unwrap();
    mentions(logged(&scene, "trying again in 400 ms"), "open files");
    allow_descriptors(256);
    eventually("it is back", || scene.run(&["call", "--attach", "mcp__s__pid"]).code == Some(0));
}

#[test]
fn a_command_that_appears_later_is_picked_up() {
    let scene = Scene::new();
    let mut config = eager();
    config["command"] = json!(scene.path("late"));
    let live = Live::single(&scene, &[], config);
    assert_eq!(live.row("row-s").state, RowState::Retrying);
    std::os::unix::fs::symlink(crate::support::fixture(), scene.path("late")).unwrap();
    live.until_listed("mcp__s__echo");
}

#[test]
fn an_essential_row_that_fails_is_told_without_waiting_for_the_others() {
    let scene = Scene::new();
    let config = scene.configure([
        scene.row("mute", &["--fault", "mute"], json!({"startupTimeoutMs": 600_000})),
        scene.row("s", &["--fault", "stillborn"], json!({"failOnStartupError": true})),
    ]);
    let live = Live::start(cordis_mcp::builder().config(config));
    assert!(matches!(live.wait(live.settled()), Err(RowError::Failed { row, .. }) if row == "row-s"));
}

#[test]
fn a_slow_call_holds_up_no_other() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let slow = live.begin("mcp__s__sleep", json!({"ms": 600_000}));
    let calls: Vec<_> = (0..300).map(|n| live.begin("mcp__s__echo", json!({"text": n.to_string()}))).collect();
    calls.into_iter().enumerate().for_each(|(n, call)| assert_eq!(live.end(call), Ok(n.to_string())));
    assert!(!slow.is_finished());
}

#[test]
fn a_call_that_times_out_is_dropped_or_meets_a_shutdown_is_cancelled_at_the_server() {
    for way in ["timeout", "drop", "shutdown"] {
        let scene = Scene::new();
        let live =
            Live::single(&scene, &[], json!({"toolCallTimeoutMs": if way == "timeout" { 300 } else { 600_000 }}));
        let call = live.begin("mcp__s__sleep", json!({"ms": 600_000}));
        let sent = until("the call arrives", || scene.journal("s", "tools/call").pop());
        match way {
            "timeout" => fails(live.end(call), "toolCallTimeoutMs"),
            "drop" => call.abort(),
            _ => {
                live.wait(live.shutdown());
                fails(live.end(call), "stopped");
            }
        }
        let cancelled = until("it is cancelled", || scene.journal("s", "notifications/cancelled").pop());
        assert_eq!(cancelled["message"]["params"]["requestId"], sent["message"]["id"]);
    }
}

#[test]
fn dropping_the_last_handle_stops_the_rows() {
    let scene = Scene::new();
    let idle = Live::start(cordis_mcp::builder());
    let config = scene.configure([scene.row("s", &[], json!({}))]);
    let host = idle.wait(async { cordis_mcp::builder().config(config).watch().start().unwrap() });
    idle.wait(host.settled()).unwrap();
    let (pid, mut changes) = (host.status()[0].pid.unwrap(), host.subscribe());
    drop(host);
    idle.wait(async { while changes.changed().await {} });
    assert_eq!((process_state(pid), scene.journal("s", "end").len()), (None, 1));
}
