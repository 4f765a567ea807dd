//! What a server offers and answers, for a client of another revision.

use std::borrow::Cow;

use mcp_wire::Revision::{self, V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28};
use mcp_wire::protocol::{exists_in, extension, meta};
use mcp_wire::translate;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::generate::{object, parsed, revision, seeded};

const WORDS: &[&str] = &[
    "content",
    "structuredContent",
    "resultType",
    "ttlMs",
    "cacheScope",
    "_meta",
    meta::SERVER_INFO,
    "messages",
    "tools",
    "outputSchema",
    "type",
    "audio",
    "resource_link",
    "isError",
];
const METHODS: &[&str] = &["tools/call", "tools/list", "prompts/get", "resources/read", "vendor/method"];
const UNKNOWN: &str = r#""unknown":[1e999,123456789012345678901234567890,"\u00e9"]"#;

fn call(result: &Value, from: Revision, to: Revision) -> Value {
    parsed(&translate::result("tools/call", &result.to_string(), from, to))
}

fn wrapped(schema: &Value) -> Value {
    parsed(&translate::tool(&json!({"outputSchema": schema}).to_string(), V2025_11_25))["outputSchema"].take()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_result_is_final_and_keeps_what_is_unknown(mut members in object(WORDS), method in select(METHODS), from in revision(), to in revision()) {
        if from.is_modern() {
            members["resultType"] = "complete".into();
        }
        members["last"] = 0.into();
        let result = format!("{{{UNKNOWN},{}", &members.to_string()[1..]);
        let translated = translate::result(method, &result, from, to);
        prop_assert!(translated[1..].starts_with(UNKNOWN));
        prop_assert_eq!(&translate::result(method, &translated, to, to), &translated);

        let translated = parsed(&translated.replace("1e999", "0"));
        if to.is_modern() {
            prop_assert_eq!(&translated["resultType"], "complete");
        } else if method == "tools/call" {
            prop_assert!(translated.get("structuredContent").is_none_or(Value::is_object));
        }
        prop_assert!(method != "tools/call" || !translated["content"].is_null());
    }
}

#[test]
fn a_sound_result_is_borrowed_between_equal_revisions() {
    let result = r#"{ "resultType": "complete", "content": [], "structuredContent": {"n": 1.50} }"#;
    for revision in Revision::ALL {
        assert!(matches!(translate::result("tools/call", result, revision, revision), Cow::Borrowed(_)), "{revision}");
    }
}

#[test]
fn blocks_that_a_revision_lacks_change_their_type() {
    let link = json!({"type": "resource_link", "uri": "notes://a", "name": "A", "annotations": {"priority": 1}});
    let audio = json!({"type": "audio", "data": "QQ==", "mimeType": "audio/wav"});
    let text =
        json!({"type": "text", "text": "Resource link\nuri: notes://a\nname: A", "annotations": {"priority": 1}});
    let blob =
        json!({"type": "resource", "resource": {"uri": "attachment:audio", "mimeType": "audio/wav", "blob": "QQ=="}});
    let result = json!({"content": [link, audio]});
    assert_eq!(call(&result, V2025_11_25, V2025_06_18), result);
    assert_eq!(call(&result, V2025_11_25, V2025_03_26), json!({"content": [text, audio]}));
    assert_eq!(call(&result, V2025_11_25, V2024_11_05), json!({"content": [text, blob]}));

    let prompt = json!({"messages": [{"role": "user", "content": link}]}).to_string();
    let prompt = parsed(&translate::result("prompts/get", &prompt, V2025_11_25, V2025_03_26));
    assert_eq!(prompt, json!({"messages": [{"role": "user", "content": text}]}));
}

#[test]
fn missing_content_is_supplied_except_in_the_announcement_of_a_task() {
    let structured = json!({"structuredContent": {"n": 1}});
    assert_eq!(call(&structured, V2025_11_25, V2025_06_18)["content"], json!([]));
    assert_eq!(call(&structured, V2025_11_25, V2025_03_26)["content"], json!([{"type": "text", "text": "{\"n\":1}"}]));
    for (revision, task) in
        [(V2025_11_25, json!({"task": {"taskId": "1"}})), (V2026_07_28, json!({"resultType": "task", "taskId": "1"}))]
    {
        assert_eq!(call(&task, revision, revision), task);
    }
}

#[test]
fn null_is_structured_content_only_from_a_modern_server() {
    let result = json!({"content": [], "structuredContent": null});
    assert_eq!(call(&result, V2026_07_28, V2025_11_25)["structuredContent"], json!({"result": null}));
    assert_eq!(call(&result, V2025_11_25, V2025_11_25), json!({"content": []}));
    assert_eq!(translate::wrap_output(r#"{"isError":true,"structuredContent":null}"#), r#"{"isError":true}"#);
}

#[test]
fn modern_members_come_and_go_with_the_era() {
    let legacy = r#"{"resultType":"input_required","contents":[],"ttlMs":-1,"resultType":"mine"}"#;
    let modern = translate::result("resources/read", legacy, V2025_11_25, V2026_07_28);
    assert_eq!(modern, r#"{"resultType":"complete","contents":[],"ttlMs":0,"cacheScope":"private"}"#);
    let signed = translate::sign(&modern, r#"{"name":"s"}"#);
    assert_eq!(parsed(&signed)["_meta"], json!({meta::SERVER_INFO: {"name": "s"}}));
    assert_eq!(translate::result("resources/read", &signed, V2026_07_28, V2025_11_25), r#"{"contents":[]}"#);

    let signed = translate::sign(r#"{"_meta":{"trace":1}}"#, "{}");
    assert_eq!(translate::result("vendor/method", &signed, V2026_07_28, V2025_11_25), r#"{"_meta":{"trace":1}}"#);
}

#[test]
fn a_result_that_is_not_final_never_looks_like_success() {
    let asking = json!({"resultType": "input_required", "requestState": "s"});
    assert_eq!(call(&asking, V2026_07_28, V2026_07_28), asking);
    assert_eq!(call(&asking, V2026_07_28, V2025_11_25)["isError"], true);
}

#[test]
fn a_wrapped_schema_keeps_its_references_and_dialect() {
    let schema = |root: &str, node: &str| {
        json!({
            "anyOf": [{"$ref": node}, {"$ref": "#anchor"}, {"const": {"$ref": "#"}}],
            "$defs": {
                "const": {"properties": {"$ref": {"items": {"$ref": root}}}},
                "own": {"$id": "urn:own", "items": {"$ref": "#"}},
            },
        })
    };
    let mut original = schema("#", "#/$defs/const");
    original["$schema"] = "dialect".into();
    let moved = schema("#/properties/result", "#/properties/result/$defs/const");
    let expected =
        json!({"$schema": "dialect", "type": "object", "properties": {"result": moved}, "required": ["result"]});
    assert_eq!(wrapped(&original), expected);

    original["$id"] = "urn:root".into();
    assert_eq!(wrapped(&original)["properties"]["result"], original);
    let recursive = wrapped(&json!({"items": {"$recursiveRef": "#"}}));
    assert_eq!(recursive["properties"]["result"], json!({"items": {"$ref": "#/properties/result"}}));
}

#[test]
fn an_object_is_wrapped_too_where_the_schema_is() {
    let tool = r#"{"outputSchema":{"type":["object","null"]}}"#;
    assert!(translate::wraps_output(tool, V2025_06_18));
    assert!(!translate::wraps_output(tool, V2026_07_28));
    assert!(!translate::wraps_output(r#"{"outputSchema":{"type":"object"}}"#, V2025_06_18));
    assert_eq!(translate::wrap_output(r#"{"structuredContent":{}}"#), r#"{"structuredContent":{"result":{}}}"#);
}

#[test]
fn tasks_stay_within_their_revision() {
    let tool = r#"{"name":"t","execution":{"taskSupport":"required"}}"#;
    assert_eq!(translate::tool(tool, V2025_11_25), tool);
    assert_eq!(translate::tool(tool, V2026_07_28), r#"{"name":"t"}"#);

    let offered = json!({"tasks": {}, "extensions": {extension::TASKS: {}, extension::APPS: {}}}).to_string();
    for translate in [translate::server_capabilities, translate::client_capabilities] {
        assert_eq!(translate(&offered, V2025_11_25, V2025_11_25), offered);
        assert_eq!(
            parsed(&translate(&offered, V2026_07_28, V2025_11_25)),
            json!({"extensions": {extension::APPS: {}}})
        );
        assert_eq!(translate(r#"{"tasks":{}}"#, V2025_11_25, V2025_06_18), "{}");
    }
    assert!(exists_in("tasks/get", V2026_07_28) && !exists_in("tasks/result", V2026_07_28));
    assert!(exists_in("vendor/method", V2024_11_05) && !exists_in("tasks/get", V2025_06_18));
}

#[test]
fn an_unknown_resource_has_the_code_of_the_clients_era() {
    assert_eq!(translate::error_code("resources/read", -32002, V2025_11_25, V2026_07_28), -32602);
    assert_eq!(translate::error_code("resources/read", -32602, V2026_07_28, V2025_11_25), -32002);
    assert_eq!(translate::error_code("resources/read", -32602, V2025_11_25, V2025_06_18), -32602);
    assert_eq!(translate::error_code("tools/call", -32602, V2026_07_28, V2025_11_25), -32602);
}
