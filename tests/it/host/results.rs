//! The canonical value and its projection.

use std::sync::mpsc;

use cordis_mcp::{Arguments, Listener, Output, Route};
use serde_json::json;

use super::kit::{Live, fails, mentions};
use crate::support::{Running, Scene, logged};

/// The output of a call that the server answers with exactly this result.
pub fn replied(live: &Live, result: impl ToString) -> Output {
    live.wait(live.call("mcp__s__reply", Arguments::new(&json!({"raw": result.to_string()})).unwrap())).unwrap()
}

fn projected(live: &Live, result: impl ToString) -> String {
    replied(live, result).project(Route::Text).unwrap().to_string()
}

#[test]
fn no_block_vanishes_and_no_base64_shows() {
    let (scene, payload) = (Scene::new(), "c2VjcmV0IHBheWxvYWQ=");
    let live = Live::single(&scene, &[], json!({}));
    let blocks = [
        (json!({"type": "text", "text": "first", "annotations": null}), "first"),
        (json!({"type": "resource_link", "name": "report", "uri": "file:///r"}), "report <file:///r>"),
        (json!({"type": "audio", "mimeType": "audio/wav", "data": payload}), "audio/wav"),
        (json!({"type": "image", "mimeType": "image/png", "data": payload}), "image/png"),
        (json!({"type": "resource", "resource": {"uri": "file:///b", "blob": payload}}), "file:///b"),
        (json!({"type": "hologram", "data": payload}), "hologram"),
        (json!(7), "malformed"),
        (json!({"type": "resource", "resource": {"uri": "repo://main.rs", "text": "fn main() {}"}}), "repo://main.rs"),
    ];
    let text = projected(&live, json!({"content": blocks.each_ref().map(|block| &block.0)}));
    text.lines().zip(&blocks).for_each(|(line, (_, words))| mentions(line, words));
    assert!(text.ends_with("\nfn main() {}") && text.lines().count() == 9 && !text.contains(payload), "{text}");
}

#[test]
fn a_result_without_content_says_what_it_has() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    assert_eq!(projected(&live, r#"{"content":[],"structuredContent":{"n":41}}"#), r#"{"n":41}"#);
    assert_eq!(projected(&live, r#"{"content":[{"type":"text","text":"a"}],"structuredContent":{}}"#), "a");
    let empty_file = json!({"type": "resource", "resource": {"uri": "u:1", "text": "", "blob": null}});
    assert_eq!(projected(&live, json!({"content": [empty_file]})).trim(), "[resource u:1]");
    ["{}", r#"{"content":[],"structuredContent":null}"#]
        .iter()
        .for_each(|raw| mentions(projected(&live, raw), "empty"));
}

#[test]
fn the_canonical_value_is_lossless_for_failures_too() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    for is_error in [false, true] {
        let fields = r#""z":123456789012345678901234567890,"content":[{"type":"future","x":[1.50,1e999]}],"a":null"#;
        let raw = format!(r#"{{{fields},"isError":{is_error}}}"#);
        let output = replied(&live, &raw);
        assert_eq!((output.json(), output.is_error()), (raw.as_str(), is_error));
    }
}

#[test]
fn bad_text_reads_as_the_replacement_character() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let raw = r#"{"content":[{"type":"text","text":"a \ud83d b \ud83d\ude00"}]}"#;
    assert_eq!(projected(&live, raw), "a \u{fffd} b 😀");
    let value: serde_json::Value = replied(&live, raw).parse().unwrap();
    assert_eq!(value["content"][0]["text"], "a \u{fffd} b 😀");
}

#[test]
fn an_output_schema_is_enforced_on_successes_if_it_compiles_offline() {
    let schema = json!({"type": "object", "properties": {"celsius": {"type": "number"}}, "required": ["celsius"]});
    let defined = json!([
        {"name": "typed", "outputSchema": schema},
        {"name": "nonsense", "outputSchema": {"type": "nonsense"}},
        {"name": "elsewhere", "outputSchema": {"$ref": "other.json"}},
    ]);
    let scene = Scene::new();
    let live = Live::single(&scene, &["--define", &defined.to_string()], json!({}));
    let call = |tool: &str, raw: &str| live.ask(&format!("mcp__s__{tool}"), json!({"raw": raw}));
    let wrong = r#"{"structuredContent":{"celsius":"x"}}"#;
    call("typed", r#"{"structuredContent":{"celsius":3}}"#).unwrap();
    call("typed", r#"{"isError":true}"#).unwrap();
    fails(call("typed", wrong), "/celsius");
    fails(call("typed", r#"{"content":[]}"#), "structuredContent");
    assert!(call("nonsense", wrong).is_ok() && call("elsewhere", wrong).is_ok());
}

#[test]
fn a_result_beyond_the_validators_limits_is_still_checked_or_warned_of_once() {
    let properties = json!({"n": {"type": "number", "minimum": 0}, "s": {"type": "string"}});
    let defined = json!([
        {"name": "typed", "outputSchema": {"properties": properties}},
        {"name": "foreign", "outputSchema": {"$schema": "urn:example:dialect"}},
    ]);
    let scene = Scene::new();
    scene.configure([scene.row("s", &["--define", &defined.to_string()], json!({}))]);
    let _host = Running::serve(&scene, &[]);
    let call = |tool: &str, structured: &str| {
        let arguments = json!({"raw": format!(r#"{{"structuredContent":{structured}}}"#)}).to_string();
        scene.run(&["call", "--attach", &format!("mcp__s__{tool}"), &arguments])
    };
    call("typed", r#"{"n":1e999,"s":"\ud83d"}"#).exits(0);
    call("typed", r#"{"n":-1e999}"#).exits(1).says("/n");
    call("typed", r#"{"n":"\ud83d"}"#).exits(1).says("/n");
    for _ in 0..2 {
        call("typed", &format!("{}{}", "[".repeat(130), "]".repeat(130))).exits(0);
        call("foreign", "{}").exits(0);
    }
    mentions(logged(&scene, "result of typed"), "127 levels");
    mentions(logged(&scene, "result of foreign"), "urn:example:dialect");
    assert_eq!(std::fs::read_to_string(scene.path("serve.log")).unwrap().matches("is not checked").count(), 2);
}

#[test]
fn a_mismatch_deep_in_a_recursive_union_is_found_without_trying_every_way_there() {
    for draft in ["https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-06/schema#"] {
        let kind = |kind| json!({"properties": {"child": {"$ref": "#/properties/tree"}, "kind": {"const": kind}}});
        let properties = json!({
            "tree": {"oneOf": (["a", "b", "c", "d"].map(kind))},
            "first": {"$ref": "#/properties/tree/oneOf/0/properties/kind"},
        });
        let defined = json!([{"name": "tree", "outputSchema": {"$schema": draft, "properties": properties}}]);
        let scene = Scene::new();
        let live = Live::single(&scene, &["--define", &defined.to_string()], json!({}));
        let call = |leaf: &str, first: &str| {
            let tree = (0..40).fold(json!({"kind": leaf}), |child, _| json!({"child": child, "kind": "d"}));
            let raw = json!({"structuredContent": {"tree": tree, "first": first}});
            live.ask("mcp__s__tree", json!({"raw": raw.to_string()}))
        };
        call("a", "a").unwrap();
        fails(call("z", "a"), "at /tree");
        fails(call("a", "z"), "at /first");
    }
}

#[test]
fn progress_reaches_its_listener_and_one_that_panics_harms_nothing() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let (steps, seen) = mpsc::channel();
    let listener = Listener::default().on_progress(move |step| {
        steps.send((step.progress, step.total)).unwrap();
        panic!("a careless listener");
    });
    assert!(!live.wait(live.call_with("mcp__s__sleep", Arguments::default(), listener)).unwrap().is_error());
    assert_eq!(seen.try_recv(), Ok((1.into(), Some(2.into()))));
}
