//! How a background host starts and ends.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Agent, lock_file_of, parent_of, printed_pid, server_pid, shared, signal, starts, stat};
use crate::gateway::client::{Client, Era, failure, text};
use crate::gateway::served::arrival;
use crate::host::kit::{eager, eventually, is_running, mentions};
use crate::support::{Done, Running, until};

#[test]
fn racing_clients_start_one_server() {
    let scene = shared(&[], json!({}));
    let racers: Vec<_> = (0..20).map(|_| scene.command(&["call", "s.pid"]).spawn().unwrap()).collect();
    let pids: Vec<_> = racers.into_iter().map(|racer| printed_pid(racer.wait_with_output().unwrap().into())).collect();
    assert_eq!(pids, starts(&scene).repeat(20));
}

#[test]
fn a_client_that_arrives_while_the_host_exits_waits_for_it_and_starts_another() {
    let scene = shared(&["--fault", "slow-to-close"], json!({"idleTimeoutMs": 1}));
    for number in 0..5 {
        scene.run(&["call", "s.echo", &format!("text={number}")]).exits(0).prints(&number.to_string());
    }
    assert_eq!(scene.journal("s", "tools/call").len(), 5);
    eventually("all servers have ended", || scene.journal("s", "end").len() == starts(&scene).len());
    let journal = fs::read_to_string(scene.path("s.journal")).unwrap();
    let is_start =
        |line: &str| ["start", "end"].iter().position(|event| line.contains(&format!(r#""event":"{event}""#)));
    let events: Vec<_> = journal.lines().filter_map(is_start).collect();
    assert!(events.len() > 2 && events.chunks(2).all(|pair| pair == [0, 1]), "two servers ran at once: {journal}");
}

#[test]
fn the_host_is_detached_from_the_client_that_has_started_it() {
    let scene = shared(&[], json!({}));
    // The pipe to `cat` is left open as one more descriptor, so this ends only if the host does not keep it.
    let script = r#""$0" call s.pid 7>&1 | cat"#;
    let shell = scene.program("sh".as_ref(), &["-c", script, env!("CARGO_BIN_EXE_cordis-mcp")]).output().unwrap();
    printed_pid(Done::from(shell));
    scene.run(&["stop"]).exits(0);

    let mut agent = Agent::start(&scene);
    let server = agent.server_pid();
    let host = parent_of(server);
    assert_ne!(parent_of(host), agent.served.child.id());
    assert_eq!(stat(host).unwrap()[3], host.to_string());
    drop(agent);
    assert_eq!(server_pid(&scene), server);
}

#[test]
fn an_idle_host_exits_and_removes_its_files() {
    let scene = shared(&[], json!({"idleTimeoutMs": 1000}));
    let mut agent = Agent::start(&scene);
    let server = agent.server_pid();
    agent.client.begin_call("sleep", json!({"ms": 2000}));
    let host = parent_of(server);
    let lock = lock_file_of(host);
    eventually("the host exits", || !is_running(host));
    assert!(!is_running(server) && !lock.exists() && !lock.with_extension("sock").exists());
    assert_eq!(agent.client.wait(&2.into())["result"]["content"][0]["text"], "slept");
    assert_ne!(agent.server_pid(), server);
}

#[test]
fn a_killed_host_takes_its_server_along_and_its_clients_start_one_other() {
    let scene = shared(&["--fault", "stubborn"], eager());
    let (mut one, mut two) = (Agent::start(&scene), Agent::start(&scene));
    let old = two.server_pid();
    let call = one.client.begin_call("sleep", json!({"ms": 60_000}));
    arrival(&scene, "tools/call", 2);
    signal(parent_of(old), Signal::SIGKILL);
    mentions(failure(&one.client.wait(&call)), "its background host has died");
    eventually("the server ends", || !is_running(old));
    let new = until("one recovers", || one.try_server_pid());
    assert_eq!(until("the other recovers", || two.try_server_pid()), new);
    assert_eq!(starts(&scene), [old, new]);
    assert_eq!(crate::host::kit::calls_of(&scene, "s", "sleep"), 1);
}

#[test]
fn the_files_of_a_killed_host_are_cleared_away() {
    let scene = shared(&[], json!({}));
    let host = parent_of(server_pid(&scene));
    let lock = lock_file_of(host);
    signal(host, Signal::SIGKILL);
    eventually("it is gone", || !is_running(host));
    scene.run(&["stop"]).exits(0);
    assert!(!lock.exists() && !lock.with_extension("sock").exists());
}

#[test]
fn a_host_whose_files_are_removed_makes_them_again() {
    let scene = shared(&[], json!({}));
    let server = server_pid(&scene);
    let lock = lock_file_of(parent_of(server));
    let socket = lock.with_extension("sock");
    for removed in [vec![&socket], vec![&socket, &lock]] {
        removed.into_iter().for_each(|file| fs::remove_file(file).unwrap());
        eventually("the socket is back", || socket.exists());
        assert_eq!(server_pid(&scene), server);
    }
}

#[test]
fn a_server_that_cannot_start_says_why_and_costs_its_client_the_usual_budget() {
    let scene = shared(&["--fault", "stillborn"], json!({"reconnect": {"initialDelayMs": 1, "maxAttempts": 2}}));
    let served = crate::support::Running::serve(&scene, &[]);
    let row = crate::remote::served::await_state(&scene, "failed");
    mentions(row["error"].as_str().unwrap(), "exited with status 78; its last lines on stderr: fatal: no database");
    assert_eq!((&row["restarts"], starts(&scene).len()), (&json!(2), 3));
    // One client's giving up does not keep another from trying.
    scene.run(&["call", "s.pid"]).exits(1).says("fatal: no database");
    assert!(starts(&scene).len() > 3);
    drop(served);

    shared(&[], json!({"command": "no-such-program"})).run(&["status"]).exits(1).says("it is not on the PATH");
    let mute = shared(&["--fault", "mute"], json!({"startupTimeoutMs": 200}));
    mute.run(&["status"]).exits(1).says("startupTimeoutMs (200 ms)");
}

#[test]
fn a_row_that_runs_a_gateway_of_itself_does_not_serve_itself() {
    let command = env!("CARGO_BIN_EXE_cordis-mcp");
    let scene = shared(&[], json!({"command": command, "args": ["serve", "--config", "cordis.yml", "s"]}));
    scene.run(&["status"]).exits(1).says("a gateway that has this very row");
}

#[test]
fn an_edit_ends_the_old_server_and_leaving_does_not() {
    let scene = shared(&[], json!({}));
    let first = Agent::start(&scene).server_pid();
    let mut agent = Agent::start(&scene);
    assert_eq!(agent.server_pid(), first);
    scene.configure([scene.row("s", &[], json!({"scope": "user", "toolCallTimeoutMs": 9000}))]);
    eventually("the old server ends", || !is_running(first));
    assert_ne!(agent.server_pid(), first);
}

#[test]
fn a_projects_server_ends_with_its_trust() {
    let scene = shared(&[], json!({"scope": "project"}));
    scene.run(&["trust"]).exits(0);
    let mut serve = Running::spawn(&mut scene.command(&["serve"]));
    let mut client = Client::on_stdio(&mut serve, Era::Legacy, json!({}));
    let server: u32 = text(&client.call("s__pid", json!({}))).parse().unwrap();
    scene.run(&["trust", "--revoke"]).exits(0);
    eventually("the server ends", || !is_running(server));
}
