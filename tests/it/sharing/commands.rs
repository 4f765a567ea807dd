//! `stop`, `reload` and `status`.

use std::io::{BufRead, BufReader};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Agent, parent_of, printed_pid, run_in, server_pid, shared, signal, starts};
use crate::gateway::client::{failure, text};
use crate::gateway::served::arrival;
use crate::host::kit::{eventually, is_running, mentions};
use crate::remote::served::await_state;
use crate::support::{Running, SharedScene};

#[test]
fn stop_ends_shared_servers_by_name_or_id_or_all_and_no_others() {
    let scene = SharedScene::new();
    let scopes = [("a", "user"), ("b", "project"), ("c", "user"), ("s", "client")];
    scene.configure(scopes.map(|(name, scope)| scene.row(name, &[], json!({"scope": scope}))));
    let [a, b, c] = ["a.pid", "b.pid", "c.pid"].map(|tool| printed_pid(run_in(&scene, "shop", &["call", tool])));
    let mut agent = Agent::start(&scene);
    let own = agent.server_pid();
    let of_another_home = shared(&[], json!({}));
    let foreign = server_pid(&of_another_home);

    scene.run(&["stop", "unknown"]).exits(0).prints("no shared server to stop");
    scene.run(&["stop", "a"]).exits(0).prints("stopped a");
    assert_eq!([a, b, c].map(is_running), [false, true, true]);
    scene.run(&["stop", "row-c"]).exits(0).prints("stopped c");
    scene.run(&["stop"]).exits(0).prints("stopped b");
    assert_eq!([b, c, own, foreign].map(is_running), [false, false, true, true]);
    scene.run(&["stop"]).exits(0).prints("no shared server to stop");
}

#[test]
fn after_stop_a_connected_client_sleeps_until_its_next_request() {
    let scene = shared(&[], json!({"reconnect": {"enabled": false}}));
    let mut agent = Agent::start(&scene);
    let call = agent.client.begin_call("sleep", json!({"ms": 60_000}));
    arrival(&scene, "tools/call", 1);
    scene.run(&["stop"]).exits(0);
    mentions(failure(&agent.client.wait(&call)), "stopped");
    assert_eq!(await_state(&scene, "sleeping")["restarts"], 0);
    assert_eq!(starts(&scene).len(), 1);
    assert_eq!(agent.server_pid(), starts(&scene)[1]);
}

#[test]
fn stop_kills_a_host_that_does_not_answer() {
    let scene = shared(&[], json!({}));
    let server = server_pid(&scene);
    signal(parent_of(server), Signal::SIGSTOP);
    scene.run(&["stop"]).exits(0).prints("stopped s");
    eventually("the server ends", || !is_running(server));
}

#[test]
fn reload_restarts_the_server_once_for_all_clients_and_loses_no_call() {
    let scene = shared(&[], json!({}));
    let mut agents = [Agent::start(&scene), Agent::start(&scene)];
    let slow = agents[0].client.begin_call("sleep", json!({"ms": 500}));
    arrival(&scene, "tools/call", 1);
    let mut reload = Running::spawn(&mut scene.command(&["reload", "s"]));
    while reload.try_wait().unwrap().is_none() {
        for agent in &mut agents {
            assert_eq!(text(&agent.client.call("echo", json!({"text": "hi"}))), "hi");
        }
    }
    assert_eq!((reload.exit_code(), text(&agents[0].client.wait(&slow))), (Some(0), "slept"));
    let [_, new] = starts(&scene)[..] else { panic!("{:?}", starts(&scene)) };
    assert_eq!(agents.each_mut().map(Agent::server_pid), [new; 2]);
}

#[test]
fn reload_restarts_a_server_that_only_calls_use() {
    let scene = shared(&[], json!({}));
    scene.run(&["reload", "s"]).exits(2).says("no host is running");
    let old = server_pid(&scene);
    scene.run(&["reload", "row-s"]).exits(0).prints("restarted row-s, which is ready");
    assert_eq!([old, server_pid(&scene)], starts(&scene)[..]);
}

#[test]
fn status_shows_the_scope_the_clients_and_the_memory_of_the_whole_tree() {
    let scene = shared(&[], json!({}));
    let mut agents = [Agent::start(&scene), Agent::start(&scene)];
    let [server, _] = agents.each_mut().map(Agent::server_pid);
    let row = || scene.run(&["status", "--json"]).exits(0).json()[0].take();
    let before = row();
    let shown = ["scope", "clients", "pid", "backgroundHost"].map(|key| before[key].clone());
    assert_eq!(shown, [json!("user"), json!(3), json!(server), json!(parent_of(server))]);
    scene.run(&["status"]).exits(0).says("SCOPE").says("CLIENTS").says(" MiB");

    let hoard = "hoard=$(head -c 30000000 /dev/zero | tr '\\0' x); sleep 60; echo $hoard";
    agents[0].client.call("spawn", json!({"script": hoard, "group": true}));
    let memory = |row: &Value| row["memoryBytes"].as_u64().unwrap();
    eventually("the descendant counts", || memory(&row()) > memory(&before) + 25_000_000);
    let [_staying, leaving] = agents;
    drop(leaving);
    eventually("one client is left", || scene.run(&["status", "--attach", "--json"]).json()[0]["clients"] == 1);
}

#[test]
fn status_watch_reports_each_change_until_it_is_interrupted() {
    let scene = shared(&[], json!({}));
    let mut watch = Running::spawn(&mut scene.command(&["status", "--watch", "--json"]));
    let mut reports = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut await_clients = |count: u32| {
        let has_count = |line: &String| line.parse::<Value>().unwrap()[0]["clients"] == count;
        reports.by_ref().map(Result::unwrap).find(has_count).unwrap();
    };
    await_clients(1);
    let agent = Agent::start(&scene);
    await_clients(2);
    drop(agent);
    await_clients(1);
    watch.signal(Signal::SIGINT);
    assert_eq!(watch.exit_code(), Some(130));
}

#[test]
fn tools_and_status_ask_a_server_that_is_running() {
    let scene = shared(&[], json!({}));
    server_pid(&scene);
    for command in ["tools", "status"] {
        let before = scene.journal("s", "tools/list").len();
        scene.run(&[command]).exits(0);
        assert!(scene.journal("s", "tools/list").len() > before, "{command}");
    }
    assert_eq!(starts(&scene).len(), 1);
}
