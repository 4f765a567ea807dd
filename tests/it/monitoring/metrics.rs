//! `/metrics`. A real Prometheus reads it in tests/interop.

use serde_json::json;

use super::kit::{STATE, record};
use crate::gateway::client::{Era, modern, request};
use crate::gateway::http::Port;
use crate::gateway::served::{Served, scene, scene_with};
use crate::support::{Scene, until};

#[track_caller]
fn page(port: Port) -> Vec<String> {
    let response = port.request("GET /metrics", &[]);
    assert_eq!(
        (response.status, response.header("content-type")),
        (200, Some("text/plain; version=0.0.4; charset=utf-8"))
    );
    response.messages().collect()
}

#[test]
fn it_counts_calls_and_shows_rows() {
    let odd = json!([{"name": r#"say "\"#, "inputSchema": {"type": "object"}}]);
    let scene = scene_with(&["--define", &odd.to_string()], json!({}));
    scene.write(&format!("{STATE}/calls"), "a file in the way");
    let mut served = Served::http(&scene, &[]);
    let mut client = served.connect(Era::Legacy);
    let odd = client.names().into_iter().find(|name| name.contains("say")).unwrap();
    for name in ["s__echo", "s__echo", "s__refuse", &odd] {
        client.call(name, json!({}));
    }
    client.call("s__sleep", json!({"ms": 300}));

    let all_are_lost = |page: &Vec<String>| page.iter().any(|line| line == "cordis_mcp_calls_unrecorded_total 5");
    let page = until("the lost calls are counted", || Some(page(served.port())).filter(all_are_lost));
    for expected in [
        r#"calls_total{server="s",tool="echo",outcome="ok"} 2"#,
        r#"calls_total{server="s",tool="echo",outcome="timeout"} 0"#,
        r#"calls_total{server="s",tool="refuse",outcome="error"} 1"#,
        r#"calls_total{server="s",tool="say \"\\",outcome="ok"} 1"#,
        r#"call_duration_seconds_bucket{server="s",tool="sleep",le="0.25"} 0"#,
        r#"call_duration_seconds_bucket{server="s",tool="sleep",le="300"} 1"#,
        r#"call_duration_seconds_count{server="s",tool="echo"} 2"#,
        r#"row_state{row="row-s",server="s",state="ready"} 1"#,
        r#"row_state{row="row-s",server="s",state="failed"} 0"#,
        r#"row_restarts_total{row="row-s",server="s"} 0"#,
    ] {
        assert!(page.contains(&format!("cordis_mcp_{expected}")), "{expected} is not in {page:#?}");
    }
}

fn bearer(scene: &Scene, args: &[&str]) -> String {
    format!("Bearer {}", scene.run(&[&["token", "add"], args].concat()).exits(0).out.trim())
}

#[test]
fn it_needs_a_token_that_hides_nothing_and_the_record_names_tokens() {
    let scene = scene();
    let (whole, narrow) = (bearer(&scene, &["whole"]), bearer(&scene, &["narrow", "--only", "s__echo"]));
    let served = Served::http(&scene, &[]);
    let status = |header: (&str, &str)| served.port().request("GET /metrics", &[header]).status;
    assert_eq!(
        ["", "Bearer wrong", &narrow, &whole].map(|value| status(("Authorization", value))),
        [401, 401, 403, 200]
    );
    assert_eq!(status(("Host", "example.com")), 403);

    let call = modern(request(1, "tools/call", json!({"name": "s__echo"})), &json!({}));
    let headers = [("MCP-Protocol-Version", "2026-07-28"), ("Mcp-Method", "tools/call"), ("Mcp-Name", "s__echo")];
    assert_eq!(served.port().post(&[&headers[..], &[("Authorization", narrow.as_str())]].concat(), call).status, 200);
    assert_eq!(until("it is recorded", || record(&scene).pop())["token"], "narrow");
}

#[test]
fn it_does_not_name_what_the_gateway_hides() {
    let scene = scene();
    scene.configure([scene.row("s", &[], json!({})), scene.row("payroll", &[], json!({}))]);
    let mut served = Served::http(&scene, &["--only", "s__echo"]);
    served.connect(Era::Legacy).call("s__echo", json!({}));
    scene.run(&["call", "--attach", "s.large"]).exits(0);
    let page = page(served.port()).join("\n");
    assert!(page.contains(r#"tool="echo""#) && page.contains(r#"row="row-s""#), "{page}");
    assert!(!page.contains("large") && !page.contains("payroll"), "{page}");
}
