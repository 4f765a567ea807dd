//! The input schemas of tools, as an endpoint gets them.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::model::{Model, says};
use crate::support::Scene;

/// The `parameters` that `chat` sends for tools with these schemas, given as JSON text. Each is also checked.
fn offered(schemas: &[impl ToString]) -> Vec<Value> {
    let definitions: Vec<_> = (schemas.iter().enumerate())
        .map(|(number, schema)| format!(r#"{{"name":"t{number:03}","inputSchema":{}}}"#, schema.to_string()))
        .collect();
    let scene = Scene::new();
    let only_these = json!({"includeTools": ["t[0-9]*"]});
    scene.configure([scene.row("s", &["--define", &format!("[{}]", definitions.join(","))], only_these)]);
    let model = Model::new([says("A")]);
    scene.run(&model.chat(&["-p", "hi"])).exits(0);

    let request = model.request(0);
    let tools = request.body["tools"].as_array().unwrap();
    assert_eq!(tools.len(), schemas.len());
    let parameters: Vec<_> = tools.iter().map(|tool| tool["function"]["parameters"].clone()).collect();
    for root in &parameters {
        assert!(root["type"] == "object" && jsonschema::draft202012::meta::is_valid(root), "{root}");
        for keyword in ["oneOf", "anyOf", "allOf", "enum", "const", "not", "$ref"] {
            assert!(root.get(keyword).is_none(), "{root}");
        }
        check_at_each_depth(root, root);
    }
    parameters
}

fn check_at_each_depth(schema: &Value, root: &Value) {
    let has_type =
        |name: &str| schema["type"] == name || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()));
    assert!(schema.is_object() && schema.get("prefixItems").is_none(), "{root}");
    assert!(!has_type("array") || schema["items"].is_object(), "{root}");
    assert!(!has_type("object") || schema["properties"].is_object(), "{root}");
    if let Some(reference) = schema["$ref"].as_str() {
        assert!(reference.matches('/').count() == 2 && root.pointer(&reference[1..]).is_some(), "{root}");
    }
    let maps = ["properties", "$defs", "definitions"].into_iter().filter_map(|keyword| schema[keyword].as_object());
    let lists = ["oneOf", "anyOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array());
    let single = ["items", "not"].into_iter().filter_map(|keyword| schema.get(keyword));
    let additional = schema.get("additionalProperties").filter(|schema| !schema.is_boolean());
    for subschema in maps.flat_map(|map| map.values()).chain(lists.flatten()).chain(single).chain(additional) {
        check_at_each_depth(subschema, root);
    }
}

#[track_caller]
fn assert_described(schema: &Value, words: &str) {
    assert!(schema["description"].as_str().is_some_and(|text| text.contains(words)), "{schema}");
}

#[test]
fn a_schema_that_is_accepted_stays_as_it_is() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "type": {"$ref": "#/definitions/Kind", "default": {"type": "array"}},
            "items": {"anyOf": [{"type": "string", "pattern": "^[a-z]+$"}, {"type": "null"}]},
        },
        "required": ["type"],
        "additionalProperties": false,
        "definitions": {"Kind": {"enum": [{"type": "array"}, {"type": "object"}]}},
    });
    let bare = json!({"type": "object", "properties": {}});
    assert_eq!(offered(&[schema.clone(), json!({"type": "object"}), json!({})]), [schema, bare.clone(), bare]);
}

#[test]
fn the_branches_of_a_root_are_merged_and_described() {
    let circle =
        json!({"properties": {"kind": {"const": "circle"}, "r": {"type": "number"}}, "required": ["kind", "r"]});
    let square = json!({"properties": {"kind": {"const": "square"}}, "required": ["kind", "side"]});
    let schemas = offered(&[
        json!({"type": "object", "oneOf": [{"$ref": "#/$defs/Circle"}, square], "$defs": {"Circle": circle}}),
        json!({"type": "object", "description": "Both.", "allOf": [circle, {"properties": {"r": {"minimum": 1}}}]}),
        json!({"type": "object", "$ref": "#/$defs/Circle", "not": {"required": ["x"]}, "$defs": {"Circle": circle}}),
    ]);
    let kinds = json!({"anyOf": [{"const": "circle"}, {"const": "square"}]});
    assert_eq!(
        schemas[0]["properties"],
        json!({"kind": kinds, "r": {"type": "number"}, "side": {"description": "Any value."}})
    );
    assert_eq!(schemas[0]["required"], json!(["kind"]));
    assert_described(&schemas[0], r#""required":["kind","side"]"#);
    assert_eq!(schemas[1]["properties"]["r"], json!({"type": "number", "minimum": 1}));
    assert_described(&schemas[1], "Both.\n");
    assert_eq!((&schemas[2]["properties"], &schemas[2]["required"]), (&circle["properties"], &circle["required"]));
    assert_described(&schemas[2], r#""not":{"required":["x"]}"#);
}

#[test]
fn nested_forms_keep_their_meaning() {
    let pair = json!([{"type": "string"}, {"type": "number"}]);
    let properties = json!({
        "pair": {"type": "array", "items": pair, "additionalItems": false},
        "second": {"$ref": "#/properties/pair/items/1"},
        "map": {"type": "object"},
        "word": {"type": "string", "pattern": "\\p{L}+"},
        "positive": {"type": "number", "minimum": 0, "exclusiveMinimum": true},
        "elsewhere": {"$ref": "other.json"},
        "anchored": {"$ref": "#here"},
        "anchor": {"$anchor": "here", "type": "boolean"},
    });
    let root = &offered(&[json!({"type": "object", "properties": properties})])[0];
    let sent = &root["properties"];
    let target = |name: &str| root.pointer(&sent[name]["$ref"].as_str().unwrap()[1..]).unwrap();
    assert_eq!((&sent["pair"]["items"]["anyOf"], &sent["pair"]["maxItems"]), (&pair, &json!(2)));
    assert_described(&sent["pair"], &pair.to_string());
    assert_eq!((target("second"), target("anchored")), (&pair[1], &json!({"type": "boolean"})));
    assert_eq!(sent["map"], json!({"type": "object", "properties": {}, "additionalProperties": true}));
    assert!(sent["word"].get("pattern").is_none());
    assert_described(&sent["word"], "p{L}+");
    assert_eq!(sent["positive"], json!({"type": "number", "exclusiveMinimum": 0}));
    assert_described(&sent["elsewhere"], "other.json");
}

fn any_schema() -> impl Strategy<Value = Value> {
    let leaves = [
        json!(true),
        json!(false),
        json!({"type": "array"}),
        json!({"type": ["object", "array", "null"]}),
        json!({"enum": [{"a": 1}]}),
        json!({"required": ["a", "b"]}),
        json!({"$ref": "#"}),
        json!({"$ref": "#/$defs/d"}),
        json!({"$ref": "#/oneOf/0"}),
        json!({"$ref": "#/properties/a"}),
    ];
    proptest::sample::select(leaves.to_vec()).prop_recursive(3, 12, 2, |inner| {
        (0..9, inner.clone(), inner).prop_map(|(form, a, b)| match form {
            0 => json!({"type": "object", "properties": {"a": a}, "additionalProperties": b}),
            1 => json!({"type": "array", "prefixItems": [a], "items": b}),
            2 => json!({"type": "array", "items": [a, b]}),
            3 => json!({"type": "array", "items": a}),
            4 => json!({"oneOf": [a, b]}),
            5 => json!({"allOf": [a], "anyOf": [b]}),
            6 => json!({"not": a, "properties": {"a": b}}),
            7 => json!({"if": {"required": ["a"]}, "then": a, "else": b}),
            _ => json!({"$defs": {"d": a}, "properties": {"a": b}}),
        })
    })
}

#[test]
fn no_schema_has_a_form_that_is_refused() {
    let mut runner = TestRunner::deterministic();
    let strategy = any_schema();
    let generated = std::iter::repeat_with(|| strategy.new_tree(&mut runner).unwrap().current());
    let as_root = |mut schema: Value| {
        schema["type"] = "object".into();
        schema
    };
    offered(&generated.filter(Value::is_object).map(as_root).take(200).collect::<Vec<_>>());
}
