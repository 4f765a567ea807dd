//! The gateway's budget of memory, over HTTP.

use std::io::Write;

use serde_json::{Value, json};

use super::client::{Era, initialize, request, text};
use super::http::Response;
use super::served::{Served, arrival, scene, scene_with};

const MIB: usize = 1 << 20;

fn call(id: usize, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

#[test]
fn results_that_nobody_reads_wait_on_disk_and_are_not_lost() {
    const CALLS: usize = 50;
    const BYTES: usize = 8 * MIB;
    let scene = scene_with(&[], json!({"toolCallTimeoutMs": 600_000}));
    let mut served = Served::http(&scene, &["--stateless"]);
    let large = |id| call(id, "s__large", json!({"bytes": BYTES + id}));
    // Half of them are alone, and half in one batch.
    let bodies = (0..CALLS / 2).map(large).chain([(CALLS / 2..CALLS).map(large).collect()]);
    let unread: Vec<_> =
        bodies.map(|body| served.port().begin("POST /mcp", &[], body.to_string().as_bytes())).collect();
    arrival(&scene, "tools/call", CALLS);
    assert_eq!(text(&served.connect(Era::Modern).call("s__echo", json!({"text": "served"}))), "served");
    let mut whole = 0;
    for body in unread.into_iter().flat_map(|stream| Response::read(stream).unwrap().messages()) {
        for response in body.split(r#"{"jsonrpc":"2.0","id":"#).skip(1) {
            let (id, rest) = response.split_once(r#","result":{"content":[{"type":"text","text":""#).unwrap();
            assert_eq!(rest.find('"'), Some(BYTES + id.parse::<usize>().unwrap()));
            whole += 1;
        }
    }
    assert_eq!(whole, CALLS);
    assert!(served.peak_memory_mib() < 200, "{} MiB", served.peak_memory_mib());
}

#[test]
fn large_requests_wait_for_their_share_and_hold_up_no_small_one() {
    let scene = scene_with(&[], json!({"toolCallTimeoutMs": 600_000}));
    let mut served = Served::http(&scene, &["--stateless"]);
    let body = call(1, "s__write", json!({"silent": true, "padding": "x".repeat(15 * MIB)})).to_string();
    let port = served.port();
    let admitted: Vec<_> = (0..4).map(|_| port.begin("POST /mcp", &[], body.as_bytes())).collect();
    arrival(&scene, "tools/call", 4);
    std::thread::scope(|scope| {
        let fifth = scope.spawn(|| port.begin("POST /mcp", &[], body.as_bytes()));
        assert_eq!(text(&served.connect(Era::Modern).call("s__echo", json!({"text": "served"}))), "served");
        assert!(!fifth.is_finished());
        assert_eq!(scene.journal("s", "tools/call").len(), 5);
        drop(admitted);
        let _open = fifth.join().unwrap();
        arrival(&scene, "tools/call", 6);
    });
}

#[test]
fn an_upload_that_announces_much_and_sends_little_takes_no_share() {
    let scene = scene();
    let served = Served::http(&scene, &["--stateless"]);
    let announced = (30 * MIB).to_string();
    let mut stalled: Vec<_> =
        (0..20).map(|_| served.port().begin("POST /mcp", &[("Content-Length", &announced)], b"{")).collect();
    let long = "x".repeat(MIB);
    assert_eq!(text(&served.port().post(&[], call(1, "s__echo", json!({"text": long}))).json()), long);
    assert!(stalled.iter_mut().all(|stream| stream.write_all(b" ").is_ok()));
}

#[test]
fn a_session_keeps_little_of_its_handshake() {
    let scene = scene();
    let served = Served::http(&scene, &[]);
    let huge = initialize("2025-11-25", &json!({"experimental": {"x": "x".repeat(MIB)}}));
    assert_eq!(served.port().post(&[], huge).json()["error"]["code"], -32602);
    let mut with_icon = initialize("2025-11-25", &json!({}));
    with_icon["params"]["clientInfo"]["icons"] = json!([{"src": "x".repeat(8 * MIB)}]);
    let with_icon = with_icon.to_string();
    for _ in 0..25 {
        assert!(served.port().post(&[], &with_icon).json()["result"].is_object());
    }
    assert!(served.peak_memory_mib() < 150, "{} MiB", served.peak_memory_mib());
}

#[test]
fn bodies_that_are_still_arriving_count_too() {
    const UPLOADS: usize = 900;
    let scene = scene();
    let mut served = Served::http(&scene, &["--stateless"]);
    let mut client = served.connect(Era::Modern);
    client.names();
    let before = served.peak_memory_mib();
    let body = request(1, "ping", json!({"padding": "x".repeat(60 << 10)})).to_string();
    let (most, last) = body.as_bytes().split_at(body.len() - 1);
    let length = body.len().to_string();
    let mut uploads: Vec<_> =
        (0..UPLOADS).map(|_| served.port().begin("POST /mcp", &[("Content-Length", &length)], most)).collect();
    assert_eq!(text(&client.call("s__echo", json!({"text": "served"}))), "served");
    for upload in &mut uploads {
        upload.write_all(last).unwrap();
    }
    for upload in uploads {
        assert_eq!(Response::read(upload).unwrap().status, 200);
    }
    let growth = served.peak_memory_mib() - before;
    assert!(growth < 75, "{growth} MiB");
}
