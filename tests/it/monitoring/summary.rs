//! `calls --summary`

use serde_json::{Value, json};

use super::kit::STATE;
use crate::support::Scene;

fn scene() -> Scene {
    let scene = Scene::new();
    let wordy = json!([{"name": "wordy", "description": "word ".repeat(800), "inputSchema": {"type": "object"}}]);
    scene.configure([scene.row("s", &["--define", &wordy.to_string()], json!({}))]);
    let line = |millis: u64, outcome: &str, server: &str| {
        format!("{}\n", json!([1_700_000_000_000_u64, millis * 1000, 10, outcome, server, "echo", "", ""]))
    };
    let mut lines: String =
        (1..=100).rev().map(|millis| line(millis, if millis > 97 { "timeout" } else { "ok" }, "s")).collect();
    lines += &[line(0, "refused", "s"), line(5, "cancelled", "gone")].concat();
    scene.write(&format!("{STATE}/calls/000001.v1.jsonl"), lines);
    scene
}

#[test]
fn it_joins_the_record_with_the_definitions() {
    let scene = scene();
    let json = scene.run(&["calls", "--summary", "--json"]).exits(0).out;
    let lines: Vec<Value> = json.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let find =
        |server: &str, tool: &str| lines.iter().find(|line| line["server"] == server && line["tool"] == tool).unwrap();
    let figures = |line: &Value| json!(["calls", "failures", "p50Ms", "p95Ms", "resultBytes"].map(|key| &line[key]));
    assert_eq!(figures(find("s", "echo")), json!([101, 4, 50.0, 95.0, 1010]));
    assert_eq!(figures(&lines[0]), figures(find("s", "echo")));
    assert_eq!(figures(find("gone", "echo")), json!([1, 0, 5.0, 5.0, 10]));
    assert_eq!(find("gone", "echo")["definitionTokens"], Value::Null);
    assert_eq!(lines[1]["tool"], "wordy");
    assert!((1000..1020).contains(&lines[1]["definitionTokens"].as_u64().unwrap()));

    let text = scene.run(&["calls", "--summary"]).exits(0).says("Tools unused: 12").out;
    let wordy = text.lines().find(|line| line.starts_with("s.wordy")).unwrap();
    assert!(wordy.contains("unused") && wordy.ends_with(&"█".repeat(10)), "{text}");
}

#[test]
fn a_broken_config_or_row_costs_only_the_definitions() {
    let scene = scene();
    scene.configure([scene.row("s", &[], json!({"command": "no-such-program"}))]);
    scene.run(&["calls", "--summary"]).exits(0).says("s.echo").says("lacks the definitions of row row-s");
    scene.write("cordis.yml", "- id: [unclosed");
    scene.run(&["calls", "--summary"]).exits(0).says("s.echo").says("cordis.yml");
}
