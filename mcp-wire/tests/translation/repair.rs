//! Odd definitions, for strict clients.

use std::borrow::Cow;

use mcp_wire::repair::{Kind, SchemaIds, definition};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::generate::{object, parsed, seeded};

const KINDS: &[Kind] = &[Kind::Tool, Kind::Prompt, Kind::Resource, Kind::Template];
const MEMBERS: &[&str] = &[
    "name",
    "title",
    "icons",
    "src",
    "annotations",
    "audience",
    "arguments",
    "required",
    "inputSchema",
    "type",
    "properties",
    "_meta",
];
const KEYWORDS: &[&str] = &[
    "$ref",
    "$defs",
    "$id",
    "$anchor",
    "#",
    "#/$defs/type",
    "#type",
    "type",
    "string",
    "nullable",
    "properties",
    "items",
    "anyOf",
    "not",
    "pattern",
];

fn repaired(kind: Kind, original: &Value) -> (Value, Vec<String>) {
    let original = original.to_string();
    let repaired = definition(kind, &original);
    (repaired.json.map_or(Value::Null, |json| parsed(&json)), repaired.lost)
}

fn tool_with_output(schema: &Value) -> Value {
    json!({"name": "t", "inputSchema": {"type": "object"}, "outputSchema": schema})
}

#[track_caller]
fn assert_output_becomes(schema: &Value, expected: &Value, expected_lost: &[&str]) {
    let (tool, lost) = repaired(Kind::Tool, &tool_with_output(schema));
    assert_eq!(&tool["outputSchema"], expected, "{schema}");
    assert_eq!(lost, expected_lost, "{schema}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn a_repair_is_final_and_keeps_what_is_unknown(mut members in object(MEMBERS), schema in object(KEYWORDS), kind in select(KINDS)) {
        for key in ["name", "uri", "uriTemplate", "unknown"] {
            members[key] = "notes://a".into();
        }
        members["outputSchema"] = schema;
        let (once, _) = repaired(kind, &members);
        prop_assert_eq!(&once["unknown"], "notes://a");
        prop_assert_eq!(repaired(kind, &once), (once, Vec::new()));
    }
}

#[test]
fn a_sound_definition_is_borrowed() {
    let tool = r##"{"name": "t", "vendor": null, "inputSchema": {"type": "object", "maximum": 1e999}, "outputSchema": {
        "$id": "https://example.com/t", "type": "object", "x-note": {"type": "custom"},
        "properties": {"id": {"$ref": "#/$defs/a~1b"}, "type": {"$ref": "#named"}, "self": {"$ref": "#"},
            "schema": {"$ref": "http://json-schema.org/draft-07/schema#"}},
        "$defs": {"a/b": {"$anchor": "named", "pattern": "^(?<!a)\\p{L}+$", "default": {"$ref": "gone"}}}}}"##;
    let repaired = definition(Kind::Tool, tool);
    assert!(matches!(repaired.json, Some(Cow::Borrowed(_))) && repaired.lost.is_empty(), "{repaired:?}");
}

#[test]
fn what_has_an_equivalent_is_repaired_without_loss() {
    let odd = json!({"name": "t", "title": null, "_meta": [], "annotations": {"readOnlyHint": null},
        "inputSchema": {"properties": {"any": true, "none": false}, "required": null}});
    let sound = json!({"name": "t", "annotations": {},
        "inputSchema": {"properties": {"any": {}, "none": {"not": {}}}, "type": "object"}});
    assert_eq!(repaired(Kind::Tool, &odd), (sound, Vec::new()));

    let sound = json!({"uri": "notes://a", "size": 12, "name": "notes://a"});
    assert_eq!(repaired(Kind::Resource, &json!({"uri": "notes://a", "size": 12.0})), (sound, Vec::new()));
    let repeated = definition(Kind::Prompt, r#"{"name":"a","name":"b"}"#);
    assert_eq!(repeated.json.unwrap(), r#"{"name":"b"}"#);
}

#[test]
fn only_the_odd_part_is_lost_and_it_is_named() {
    let (prompt, lost) = repaired(Kind::Prompt, &json!({"name": "p", "arguments": [{}, {"name": "a", "required": 1}]}));
    assert_eq!(prompt, json!({"name": "p", "arguments": [{"name": "a"}]}));
    assert_eq!(lost, ["arguments.0", "arguments.1.required"]);

    for (time, is_sound) in [
        ("2024-02-29T23:59:59.5+01:00", true),
        ("2025-01-12T15:00:58Z", true),
        ("2025-02-29T00:00:00Z", false),
        ("2025-01-12T15:00:58", false),
    ] {
        let (_, lost) =
            repaired(Kind::Template, &json!({"uriTemplate": "n://{a}", "annotations": {"lastModified": time}}));
        assert_eq!(lost.is_empty(), is_sound, "{time}");
    }
}

#[test]
fn a_definition_without_its_identity_is_lost() {
    assert_eq!(repaired(Kind::Tool, &json!({"name": 7})), (Value::Null, vec!["name".into()]));
    assert_eq!(repaired(Kind::Resource, &json!({"uri": "no/scheme"})), (Value::Null, vec!["uri".into()]));
    assert_eq!(repaired(Kind::Prompt, &json!("p")), (Value::Null, vec!["definition".into()]));
}

#[test]
fn a_member_too_deep_for_the_rust_client_is_lost() {
    let tool = format!(r#"{{"name":"t","inputSchema":{}{{}}{}}}"#, r#"{"not":"#.repeat(130), "}".repeat(130));
    let repaired = definition(Kind::Tool, &tool);
    assert_eq!(repaired.json.unwrap(), r#"{"name":"t","inputSchema":{"type":"object"}}"#);
    assert_eq!(repaired.lost, ["inputSchema"]);
}

#[test]
fn a_keyword_that_does_not_compile_is_lost_unless_that_makes_the_schema_stricter() {
    for (keyword, value) in [
        ("$ref", json!("#/$defs/Gone")),
        ("$ref", json!("https://example.com/remote")),
        ("type", json!("int")),
        ("pattern", json!("(?P<name>a)")),
        ("pattern", json!("a\\-b")),
        ("pattern", json!("(?i:a)")),
        ("pattern", json!("\\b*")),
        ("enum", json!([])),
        ("exclusiveMinimum", json!(true)),
        ("required", json!(true)),
    ] {
        let odd = json!({keyword: value, "title": "kept"});
        let path = format!("outputSchema.items.{keyword}");
        assert_output_becomes(&json!({"items": odd}), &json!({"items": {"title": "kept"}}), &[&path]);
        assert_output_becomes(&json!({"oneOf": [odd, {"type": "null"}]}), &Value::Null, &["outputSchema"]);
    }
    let odd_names = json!({"patternProperties": {"(": {}}, "additionalProperties": false});
    assert_output_becomes(&odd_names, &Value::Null, &["outputSchema"]);
    assert_output_becomes(&json!({"not": {"id": "a", "nullable": true, "minimum": null}}), &json!({"not": {}}), &[]);
}

#[test]
fn references_in_a_circle_cost_the_schema() {
    let schema =
        json!({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}});
    assert_output_becomes(&schema, &Value::Null, &["outputSchema"]);
}

#[test]
fn inner_ids_give_way_to_paths() {
    let node = json!({"$id": "Node", "items": {"$ref": "#"}});
    let schema = json!({"properties": {"a b": node, "c": {"$ref": "Node"}}});
    let path = json!({"$ref": "#/properties/a%20b"});
    assert_output_becomes(&schema, &json!({"properties": {"a b": {"items": path}, "c": path}}), &[]);
}

#[test]
fn an_id_that_ajv_cannot_file_is_left_out() {
    for id in ["constructor", "./a", "urn:x", "urn:a.b:c", "%zz", "", "http://json-schema.org/draft-07/schema#"] {
        assert_output_becomes(&json!({"$id": id}), &json!({}), &[]);
    }
}

#[test]
fn two_tools_do_not_share_an_id() {
    let (tool, _) = repaired(Kind::Tool, &tool_with_output(&json!({"$id": "Node", "items": {"$ref": "Node"}})));
    let tool = tool.to_string();
    let mut ids = SchemaIds::default();
    assert_eq!(ids.admit(&tool), tool);
    assert_eq!(parsed(&ids.admit(&tool))["outputSchema"], json!({"items": {"$ref": "#"}}));
}
