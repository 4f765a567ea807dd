//! The loop of tool calls.

use nix::sys::signal::Signal;
use serde_json::json;

use super::model::{Model, calls, says};
use super::{newest_log, records, send, with_server};
use crate::support::{Done, until};

#[test]
fn calls_run_side_by_side_and_a_signal_cancels_those_that_are_left() {
    let (scene, sleep) = (with_server(), ("mcp__s__sleep", json!({"ms": 600_000})));
    let model = Model::new([calls(&[sleep.clone(), sleep])]);
    let child = scene.command(&model.chat(&["-p", "hi", "--allow", "*"])).spawn().unwrap();
    until("both calls run", || (scene.journal("s", "tools/call").len() == 2).then_some(()));
    send(Signal::SIGINT, &child);
    Done::from(child.wait_with_output().unwrap()).exits(130);
    assert_eq!(scene.journal("s", "notifications/cancelled").len(), 2);
    let records = records(&newest_log(&scene));
    assert!(records[4..6].iter().all(|result| result["text"].as_str().unwrap().contains("cancelled")), "{records:?}");
}

#[test]
fn results_keep_the_order_of_the_calls() {
    let slow_then_quick =
        [("mcp__s__sleep", json!({"ms": 100, "text": "slow"})), ("mcp__s__echo", json!({"text": "quick\n\"é\""}))];
    let model = Model::new([calls(&slow_then_quick), says("A")]);
    with_server().run(&model.chat(&["-p", "hi", "--allow", "mcp__s__*"])).exits(0).prints("A");
    assert_eq!(model.request(1).results(), ["slow", "quick\n\"é\""]);
}

#[test]
fn what_goes_wrong_goes_back_to_the_model() {
    let scene = with_server();
    let dying = scene.row("d", &[], json!({"reconnect": {"enabled": false}}));
    scene.configure([scene.row("s", &[], json!({})), dying, scene.row("never", &["--fault", "stillborn"], json!({}))]);
    let failure = json!({"isError": true, "content": [{"type": "text", "text": "no such note"}]});
    let first = [
        ("mcp__s__echo", json!("{\"text\": \"unfini")),
        ("mcp__s__echo", json!([1])),
        ("mcp__s__ecko", json!({})),
        ("mcp__never__echo", json!({})),
        ("mcp__s__reply", json!({"raw": failure.to_string()})),
        ("mcp__d__exit", json!("")),
    ];
    let model = Model::new([calls(&first), calls(&[("mcp__d__echo", json!({}))]), says("A")]);
    scene.run(&model.chat(&["-p", "hi", "--allow", "*"])).exits(0).prints("A");
    let (request, expected) =
        (model.request(2), ["unfini", "JSON object", "mean mcp__s__echo", "no database", "no such note", "", ""]);
    assert_eq!(request.results().len(), expected.len());
    for (result, words) in request.results().iter().zip(expected) {
        assert!(result.starts_with("Error: ") && result.contains(words), "{result}");
    }
    assert_eq!(request.body["messages"][2]["tool_calls"][0]["function"]["arguments"], "{}");
    assert_eq!(scene.journal("s", "tools/call").len(), 1);
}

#[test]
fn without_a_terminal_only_what_is_allowed_runs() {
    let both = [("mcp__s__pid", json!({})), ("mcp__s__echo", json!({"text": "ran"}))];
    let (scene, model) = (with_server(), Model::new([calls(&both), says("A"), says("B")]));
    let done = scene.run_with_input(&model.chat(&["--allow", "*__ech?", "--allow", "pid"]), "hi\ny\n");
    done.exits(0).prints("A\nB").says("--allow mcp__s__pid").says("--allow pid matches no tool");
    let results = model.request(1).results();
    assert!(results[0].starts_with("Error: refused") && results[1] == "ran", "{results:?}");
    assert_eq!(scene.journal("s", "tools/call").len(), 1);
}

#[test]
fn rounds_are_bounded_and_the_next_turn_goes_on() {
    let (scene, again) = (with_server(), calls(&[("mcp__s__pid", json!({}))]));
    let model = Model::new([again.clone(), again.clone(), again, says("A")]);
    let done = scene.run_with_input(&model.chat(&["--allow", "*", "--max-rounds", "3"]), "one\ntwo");
    done.exits(1).prints("A").says("--max-rounds");
    assert_eq!(scene.journal("s", "tools/call").len(), 2);
    assert_eq!(model.request(3).transcript().last().unwrap(), "user: two");
}

#[test]
fn the_model_is_told_each_servers_instructions_within_the_rows_limit() {
    let scene = crate::support::Scene::new();
    let script = r#"{"instructions":"Search first. Then write."}"#;
    scene.configure([scene.full_row("notes", &["--script", script], json!({"maxInstructionBytes": 13}))]);
    let model = Model::new([says("A")]);
    scene.run(&model.chat(&["-p", "hi"])).exits(0).prints("A");
    let system = records(&newest_log(&scene))[1]["text"].as_str().unwrap().to_owned();
    assert!(system.contains("## notes\n\nSearch first.") && !system.contains("Then write"), "{system}");
}
