//! Whatever JSON a peer sends, translation and repair give JSON, and a second pass changes nothing.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_wire::protocol::method;
use mcp_wire::repair::{self, Kind};
use mcp_wire::{Revision, json, translate, uri_template};
use serde_json::Value;
use serde_json::value::RawValue;

const CAPABILITIES: &str = r#"{"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}}}"#;

fn assert_json(text: &str) {
    assert!(serde_json::from_str::<&RawValue>(text).is_ok(), "{text}");
}

fn check_repair(kind: Kind, definition: &str, to: Revision) {
    let Some(repaired) = repair::definition(kind, definition).json else { return };
    let again = repair::definition(kind, &repaired);
    assert_eq!((again.json.as_ref(), again.lost), (Some(&repaired), Vec::new()));
    let translated = translate::tool(&repaired, to);
    assert_json(&translated);
    assert_eq!(translate::tool(&translated, to), translated);
}

fuzz_target!(|text: &str| {
    if let Some((template, uri)) = text.split_once(' ') {
        uri_template::matches(template, uri);
    }
    let Ok(tree) = serde_json::from_str::<Value>(text) else { return };
    let text = text.trim();
    let rewritten = json::map_strings(text, |string| Some(string.into()));
    assert_eq!(serde_json::from_str::<Value>(&rewritten).unwrap(), tree);

    for to in Revision::ALL {
        for method in [method::CALL_TOOL, method::LIST_TOOLS, method::GET_PROMPT, method::READ_RESOURCE] {
            for from in [Revision::LATEST_LEGACY, Revision::MODERN] {
                let result = translate::result(method, text, from, to);
                assert_json(&result);
                assert_eq!(translate::result(method, &result, to, to), result);
            }
        }
        for method in [method::SAMPLE, method::ELICIT] {
            assert_json(&translate::client_response(method, text, to));
            if let Ok(params) = translate::server_request(method, text, to, CAPABILITIES) {
                assert_json(&params);
            }
        }
    }
    for kind in [Kind::Tool, Kind::Prompt, Kind::Resource, Kind::Template] {
        check_repair(kind, text, Revision::LATEST_LEGACY);
    }
    check_repair(Kind::Tool, &json::set(r#"{"name":"t"}"#, &["outputSchema"], text), Revision::LATEST_LEGACY);
});
