//! The reasoning and the signatures that providers want back.

use serde_json::{Value, json};

use super::model::{Model, Response, answers, opening, says, streams};
use super::{newest_log, records, with_server};
use crate::support::Scene;

/// Long enough to pass for a payload, which the log leaves out.
fn signature() -> String {
    "U2ln".repeat(100)
}

fn call() -> Value {
    json!({"index": 0, "id": "c", "function": {"name": "mcp__s__pid"}})
}

#[test]
fn a_thought_signature_is_sent_back_and_logged_and_text_may_come_in_parts() {
    let extra = json!({"google": {"thought_signature": signature()}});
    let mut signed = call();
    signed["extra_content"] = extra.clone();
    let deltas =
        [json!({"tool_calls": [signed]}), json!({"tool_calls": [{"index": 0, "function": {"arguments": "{}"}}]})];
    let parts =
        json!([{"type": "text", "text": "A"}, {"type": "thinking", "text": "hm"}, {"type": "text", "text": "B"}]);
    let answer = streams([json!({"content": parts}), json!({"extra_content": extra})], "stop");
    let model = Model::new([streams(deltas, "tool_calls"), answer, says("C")]);
    let scene = with_server();
    scene.run_with_input(&model.chat(&["--allow", "*"]), "one\ntwo").exits(0).prints("AB\nC");

    let messages = &model.request(2).body["messages"];
    assert_eq!([&messages[2]["tool_calls"][0]["extra_content"], &messages[4]["extra_content"]], [&extra; 2]);
    let log = records(&newest_log(&scene));
    assert_eq!([&log[3]["calls"][0]["extraContent"], &log[5]["extraContent"]], [&extra; 2]);
}

#[test]
fn streamed_details_go_back_as_whole_blocks_and_are_logged() {
    let thinks = |text: &str| {
        let fragment = json!({"type": "reasoning.text", "text": text, "signature": "", "index": 0});
        json!({"reasoning": text, "reasoning_details": [fragment]})
    };
    let encrypted = json!({"type": "reasoning.encrypted", "data": signature(), "id": "c", "index": 0});
    let deltas = [
        thinks("Let me "),
        thinks("ponder."),
        json!({"reasoning": null, "reasoning_details": [{"type": "reasoning.text", "signature": signature()}]}),
        json!({"tool_calls": [call()], "reasoning_details": [encrypted]}),
    ];
    let model = Model::new([streams(deltas, "tool_calls"), says("A")]);
    let scene = with_server();
    scene.run(&model.chat(&["-p", "hi", "--allow", "*"])).exits(0).hides("ponder");

    let text = "Let me ponder.";
    let details = json!([{"type": "reasoning.text", "text": text, "signature": signature(), "index": 0}, encrypted]);
    let sent = &model.request(1).body["messages"][2];
    assert_eq!((&sent["reasoning"], &sent["reasoning_details"]), (&json!(text), &details));
    assert!(sent.get("reasoning_content").is_none());
    let logged = &records(&newest_log(&scene))[3];
    assert_eq!((&logged["reasoningText"], &logged["reasoningDetails"]), (&json!(text), &details));
}

#[test]
fn details_that_were_not_streamed_are_not_merged() {
    let details = json!([{"type": "reasoning.summary", "summary": "a"}, {"type": "reasoning.summary", "summary": "b"}]);
    let whole = json!({"choices": [{"message": {"content": "A", "reasoning_details": details}}]});
    let model = Model::new([answers(200, "", whole), says("B")]);
    Scene::new().run_with_input(&model.chat(&[]), "one\ntwo").exits(0);
    assert_eq!(model.request(1).body["messages"][2]["reasoning_details"], details);
}

#[test]
fn the_details_of_a_reply_that_broke_off_are_not_sent_back() {
    let unsigned = json!({"reasoning_details": [{"type": "reasoning.text", "text": "hm"}], "content": "A"});
    let model = Model::new([Response::Raw(opening([unsigned])), says("B")]);
    Scene::new().run_with_input(&model.chat(&[]), "one\ntwo").exits(1);
    assert_eq!(model.request(1).body["messages"][2], json!({"role": "assistant", "content": "A"}));
}
