//! Each call is in the record once, and the record never costs a call.

use std::fs::{self, File};
use std::io::Write;
use std::time::Instant;

use cordis_mcp::record::{CallReader, CallRecord, Outcome};
use cordis_mcp::{Arguments, Layer, Next, Request, RequestError, Response};
use nix::sys::signal::Signal;
use serde_json::json;

use super::kit::{Follower, STATE, outcomes, private_files, record};
use crate::gateway::client::{Era, text};
use crate::gateway::served::{Served, Transport, arrival, every_way, scene};
use crate::support::{PATIENCE, Running, Scene, SharedScene, until};

#[test]
fn each_way_to_end_has_its_outcome() {
    every_way(|transport, era| {
        let scene = scene();
        scene.configure([scene.row("s", &[], json!({})), scene.row("hasty", &[], json!({"toolCallTimeoutMs": 300}))]);
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        client.call("s__echo", json!({"text": "the diagnosis".repeat(400)}));
        client.call("s__refuse", json!({"message": "the diagnosis"}));
        client.call("s__reply", json!({"raw": r#"{"isError":true,"content":[]}"#}));
        client.call("hasty__sleep", json!({"ms": 60_000}));
        let id = client.begin_call("s__sleep", json!({"ms": 60_000}));
        arrival(&scene, "tools/call", 4);
        client.cancel(&id);

        let expected = ["s echo ok", "s refuse error", "s reply error", "hasty sleep timeout", "s sleep cancelled"];
        assert_eq!(outcomes(&scene, 5), expected);
        let calls = record(&scene);
        assert!((5200..5300).contains(&calls[0]["resultBytes"].as_u64().unwrap()));
        assert!(calls[3]["durationMs"].as_f64().unwrap() >= 300.0);
        assert_eq!(calls[0]["client"], if era == Era::Legacy { json!("test") } else { json!(null) });
        for file in private_files(&scene.path(STATE)) {
            assert!(!fs::read_to_string(file).unwrap().contains("diagnosis"));
        }
    });
}

#[test]
fn a_call_appears_once_by_any_route() {
    let scene = SharedScene::new();
    scene.configure([scene.row("s", &[], json!({"scope": "user"}))]);
    scene.run(&["call", "s.pid"]).exits(0);
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand"]);
    let mut client = served.connect(Era::Legacy);
    client.call("search_tools", json!({"query": "echo"}));
    assert_eq!(text(&client.call("call_tool", json!({"name": "s__echo", "arguments": {"text": "hi"}}))), "hi");
    scene.run(&["call", "--attach", "s.large"]).exits(0);
    client.hang_up(&json!(null));
    served.child.exit_code();
    scene.run(&["stop"]).exits(0);

    assert_eq!(outcomes(&scene, 0), ["s pid ok", "s echo ok", "s large ok"]);
    let clients: Vec<_> = record(&scene).iter().map(|call| call["client"].clone()).collect();
    assert_eq!(clients, ["cordis-mcp", "test", "cordis-mcp"]);
}

#[test]
fn hosts_that_write_at_once_and_are_terminated_lose_nothing() {
    let scene = scene();
    let mut hosts: Vec<_> = (0..4).map(|_| Served::start(&scene, Transport::Stdio, &[])).collect();
    std::thread::scope(|scope| {
        for host in &mut hosts {
            scope.spawn(move || {
                let mut client = host.connect(Era::Legacy);
                client.names();
                client.begin_call("s__sleep", json!({"ms": 60_000}));
                let ids: Vec<_> = (0..200).map(|_| client.begin_call("s__echo", json!({}))).collect();
                ids.iter().for_each(|id| drop(client.wait(id)));
                host.child.signal(Signal::SIGTERM);
                host.child.exit_code();
            });
        }
    });
    let calls = outcomes(&scene, 0);
    let count = |wanted: &str| calls.iter().filter(|call| *call == wanted).count();
    assert_eq!((count("s echo ok"), count("s sleep cancelled"), calls.len()), (800, 4, 804));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_costs_the_record_and_no_call() {
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({"start": "eager"}))]);
    scene.run(&["tools"]).exits(0);
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let mut client = served.connect(Era::Legacy);
    client.call("s__pid", json!({}));
    let limit_files_to = |bytes: &str| {
        let args = [format!("--pid={}", served.child.id()), format!("--fsize={bytes}:")];
        assert!(std::process::Command::new("prlimit").args(args).status().unwrap().success());
    };
    limit_files_to("8000");
    let ids: Vec<_> = (0..300).map(|_| client.begin_call("s__echo", json!({"text": "hi"}))).collect();
    assert!(ids.iter().all(|id| text(&client.wait(id)) == "hi"));
    until("it is logged", || served.log().contains("calls are missing").then_some(()));

    limit_files_to("unlimited");
    client.call("s__large", json!({}));
    until("the record goes on", || outcomes(&scene, 0).contains(&"s large ok".into()).then_some(()));
}

#[test]
fn a_record_that_cannot_be_created_costs_no_call() {
    let scene = scene();
    scene.write(STATE, "a file in the way");
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let mut client = served.connect(Era::Legacy);
    assert_eq!(text(&client.call("s__echo", json!({"text": "hi"}))), "hi");
    until("it is logged", || served.log().contains("calls are missing").then_some(()));
    scene.run(&["calls"]).exits(2).says("cannot read the call record");

    fs::remove_file(scene.path(STATE)).unwrap();
    client.call("s__pid", json!({}));
    assert_eq!(outcomes(&scene, 1), ["s pid ok"]);
}

#[test]
fn version_1_is_read_and_damage_is_skipped() {
    let scene = scene();
    let lines = [
        r#"[1700000000123,2500,42,"ok","maps","route","an \u001b[2J agent","ci"]"#,
        "not JSON",
        r#"[99999999999999999,1,1,"ok","maps","route","",""]"#,
        r#"[1700000000124,1,0,"refus"#,
    ];
    let segment = scene.write(&format!("{STATE}/calls/000007.v1.jsonl"), lines.join("\n"));
    File::options().append(true).open(segment).unwrap().write_all(b"\xff\0").unwrap();
    scene.write(&format!("{STATE}/calls/000008.v2.jsonl"), format!("{}\n", lines[0]));
    scene.run(&["call", "s.pid"]).exits(0);

    assert_eq!(outcomes(&scene, 0), ["maps route ok", "s pid ok"]);
    let first = json!({
        "time": "2023-11-14T22:13:20.123Z", "client": "an \u{1b}[2J agent", "token": "ci", "server": "maps",
        "tool": "route", "durationMs": 2.5, "outcome": "ok", "resultBytes": 42,
    });
    assert_eq!(record(&scene)[0], first);
    scene.run(&["calls"]).exits(0).says("agent (token ci)").says("2.5 ms").hides("\u{1b}");
    scene.run(&["calls", "-n", "1"]).exits(0).says("pid").hides("route");
}

#[test]
fn the_record_is_followed_across_segments_and_stays_bounded() {
    let scene = scene();
    let follower = Follower::start(&scene, &["calls", "-f"]);
    scene.run(&["call", "s.pid"]).exits(0);
    follower.shows("pid");
    for number in 2..=8 {
        let filler = if number == 8 { " ".repeat(1 << 20) } else { String::new() };
        scene.write(&format!("{STATE}/calls/00000{number}.v1.jsonl"), filler + "\n");
    }
    scene.run(&["call", "s.echo"]).exits(0);
    assert_eq!(follower.shows("echo").lines().count(), 3);
    assert_eq!(outcomes(&scene, 0), ["s echo ok"]);
    assert_eq!(fs::read_dir(scene.path(&format!("{STATE}/calls"))).unwrap().count(), 8);
}

#[test]
fn a_host_without_calls_creates_no_record() {
    let scene = scene();
    let _host = Running::serve(&scene, &[]);
    assert!(!scene.path(&format!("{STATE}/calls")).exists());
    scene.run(&["calls"]).exits(0).prints("");
}

struct RefuseExit;

impl Layer for RefuseExit {
    fn applies_to(&self, request: &Request) -> bool {
        request.tool() == Some("mcp__s__exit")
    }

    fn handle<'a>(&'a self, _: Box<Request>, _: Next<'a>) -> Response<'a> {
        Box::pin(async { Err(RequestError::Refused("not today".into())) })
    }
}

#[tokio::test]
async fn a_program_records_only_if_it_asks_to() {
    let scene = scene();
    let environment = cordis_mcp::Environment::new(scene.path(""), [("HOME", scene.path(""))]);
    let record = CallRecord::new(&scene.path("own"));
    let builder = cordis_mcp::builder().environment(environment).config(scene.path("cordis.yml"));
    let host = builder.layer(record.clone()).layer(RefuseExit).start().unwrap();
    host.settled().await.unwrap();
    host.call("mcp__s__pid", Arguments::default()).await.unwrap();
    host.call("mcp__s__exit", Arguments::default()).await.unwrap_err();
    host.shutdown().await;
    record.finish(Instant::now() + PATIENCE);

    let mut outcomes = Vec::new();
    CallReader::new(&scene.path("own")).read_new(|call| outcomes.push(call.outcome)).unwrap();
    assert_eq!(outcomes, [Outcome::Ok, Outcome::Refused]);
    assert!(!scene.path(STATE).exists());
}
