//! What a server asks of a client of another revision, and the answers.

use mcp_wire::Revision::{self, V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28};
use mcp_wire::protocol::method::{ELICIT, LIST_ROOTS, SAMPLE};
use mcp_wire::translate::{self, Untranslatable};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::generate::{object, parsed, revision, seeded};

const EVERYTHING: &str = r#"{"roots":{},"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}}}"#;
const WORDS: &[&str] =
    &["messages", "content", "type", "text", "mode", "url", "requestedSchema", "properties", "oneOf", "const", "task"];

fn ask(method: &str, params: &Value, to: Revision) -> Result<Value, Untranslatable> {
    translate::server_request(method, &params.to_string(), to, EVERYTHING).map(|params| parsed(&params))
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn form(field: &Value) -> Value {
    json!({"message": "m", "requestedSchema": {"type": "object", "properties": {"f": field}}})
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_request_is_final_and_keeps_what_is_unknown(mut params in object(WORDS), method in select([SAMPLE, ELICIT].as_slice()), to in revision()) {
        params["unknown"] = "kept".into();
        if let Ok(translated) = ask(method, &params, to) {
            prop_assert_eq!(&translated["unknown"], "kept");
            prop_assert_eq!(ask(method, &translated, to), Ok(translated));
        }
    }
}

#[test]
fn a_request_needs_its_capability() {
    for (method, params, declared, missing) in [
        (LIST_ROOTS, "{}", "{}", r#"{"roots":{}}"#),
        (SAMPLE, "{}", r#"{"sampling":null}"#, r#"{"sampling":{}}"#),
        (SAMPLE, r#"{"tools":[]}"#, r#"{"sampling":{}}"#, r#"{"sampling":{"tools":{}}}"#),
        (ELICIT, "{}", "{}", r#"{"elicitation":{}}"#),
        (ELICIT, "{}", r#"{"elicitation":{"url":{}}}"#, r#"{"elicitation":{"form":{}}}"#),
        (ELICIT, r#"{"mode":"url"}"#, r#"{"elicitation":{}}"#, r#"{"elicitation":{"url":{}}}"#),
        (ELICIT, r#"{"mode":"voice"}"#, EVERYTHING, r#"{"elicitation":{"voice":{}}}"#),
    ] {
        let refusal = translate::server_request(method, params, V2025_11_25, declared).unwrap_err();
        assert_eq!(refusal.required_capabilities().unwrap(), missing);
    }
    assert!(translate::server_request(ELICIT, "{}", V2025_11_25, r#"{"elicitation":{}}"#).is_ok());
    assert_eq!(translate::server_request("vendor/ask", "[1]", V2024_11_05, "{}").unwrap(), "[1]");
}

#[test]
fn what_a_revision_cannot_say_is_refused() {
    let message = |kind: &str| json!({"messages": [{"role": "user", "content": {"type": kind}}]});
    for (method, params, too_old, new_enough) in [
        (SAMPLE, message("audio"), V2024_11_05, V2025_03_26),
        (SAMPLE, message("tool_use"), V2025_06_18, V2025_11_25),
        (SAMPLE, json!({"toolChoice": {}}), V2025_06_18, V2025_11_25),
        (ELICIT, form(&json!({"type": "string"})), V2025_03_26, V2025_06_18),
        (ELICIT, form(&json!({"type": "array"})), V2025_06_18, V2025_11_25),
        (ELICIT, json!({"mode": "url", "elicitationId": "1"}), V2025_06_18, V2025_11_25),
    ] {
        assert!(matches!(ask(method, &params, too_old), Err(Untranslatable::MissingFeature { .. })), "{params}");
        assert_eq!(ask(method, &params, new_enough), Ok(params));
    }
}

#[test]
fn an_older_peer_gets_one_block_in_each_message() {
    let params = json!({"messages": [{"role": "assistant", "content": [text("a"), text("b")]}]});
    let split = json!([{"role": "assistant", "content": text("a")}, {"role": "assistant", "content": text("b")}]);
    assert_eq!(ask(SAMPLE, &params, V2025_06_18).unwrap()["messages"], split);

    let answer = |content: &Value| {
        parsed(&translate::client_response(SAMPLE, &json!({"content": content}).to_string(), V2025_06_18))["content"]
            .take()
    };
    assert_eq!(answer(&json!([text("a"), text("b")])), text("a\nb"));
    let mixed = json!([text("a"), {"type": "image"}]);
    assert_eq!(answer(&mixed), mixed);
}

#[test]
fn titled_choices_become_enum_names() {
    let titled = json!({"type": "string", "oneOf": [{"const": "r", "title": "Red"}]});
    let named = json!({"type": "string", "enum": ["r"], "enumNames": ["Red"]});
    assert_eq!(ask(ELICIT, &form(&titled), V2025_06_18), Ok(form(&named)));
}

#[test]
fn a_url_request_has_an_id_only_where_the_revision_has_one() {
    let modern = json!({"mode": "url", "message": "m", "url": "https://example.com/a"});
    let legacy = ask(ELICIT, &modern, V2025_11_25).unwrap();
    assert!(legacy["elicitationId"].is_string());
    assert_eq!(ask(ELICIT, &legacy, V2026_07_28), Ok(modern));
}

#[test]
fn a_server_without_modes_is_not_told_of_a_client_without_forms() {
    assert_eq!(translate::client_capabilities(r#"{"elicitation":{"url":{}}}"#, V2025_11_25, V2025_06_18), "{}");
}
