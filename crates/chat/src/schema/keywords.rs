//! What endpoints accept as the value of each keyword, and what to do with the rest.

use serde_json::{Map, Value, json};

/// A schema that is an object, as opposed to `true` or `false`.
pub type Keywords = Map<String, Value>;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

/// Where a keyword's value holds further schemas.
pub enum Holds {
    One,
    List,
    ByName,
    Nothing,
}

pub fn holds(keyword: &str) -> Holds {
    match keyword {
        "items" | "contains" | "not" | "if" | "then" | "else" | "propertyNames" | "contentSchema" => Holds::One,
        "additionalProperties" | "unevaluatedProperties" | "unevaluatedItems" => Holds::One,
        "allOf" | "anyOf" | "oneOf" => Holds::List,
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => Holds::ByName,
        _ => Holds::Nothing,
    }
}

/// OpenAI and Anthropic check a schema against the meta-schema of 2020-12, and llama.cpp compiles it into a grammar.
pub fn is_accepted(keyword: &str, value: &Value) -> bool {
    let is_type = |name: &Value| TYPES.iter().any(|known| name == known);
    match keyword {
        "type" => is_type(value) || (is_filled_list(value) && is_set_of(value, is_type)),
        "required" => is_set_of(value, Value::is_string),
        "enum" | "allOf" | "anyOf" | "oneOf" => is_filled_list(value),
        "pattern" => value.as_str().is_some_and(is_portable_pattern),
        "patternProperties" => value.as_object().is_some_and(|all| all.keys().all(|key| is_portable_pattern(key))),
        "properties" | "dependentSchemas" | "dependentRequired" | "$defs" | "definitions" => value.is_object(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => value.is_u64(),
        "title" | "description" | "format" | "$ref" => value.is_string(),
        "uniqueItems" | "deprecated" | "readOnly" | "writeOnly" => value.is_boolean(),
        "examples" => value.is_array(),
        "dependencies" | "$dynamicRef" | "$recursiveRef" => false,
        _ => true,
    }
}

fn is_filled_list(value: &Value) -> bool {
    value.as_array().is_some_and(|items| !items.is_empty())
}

/// Whether `value` lists texts, none of them twice.
fn is_set_of(value: &Value, is_member: impl Fn(&Value) -> bool) -> bool {
    let mut seen = std::collections::HashSet::new();
    value.as_array().is_some_and(|items| items.iter().all(|item| is_member(item) && seen.insert(item.as_str())))
}

/// llama.cpp refuses a pattern without anchors and many escapes, and OpenAI those that only JavaScript knows.
fn is_portable_pattern(pattern: &str) -> bool {
    let has_special_syntax = ["\\", "(?", "[]", "[^]"].iter().any(|syntax| pattern.contains(syntax));
    pattern.starts_with('^') && pattern.ends_with('$') && !has_special_syntax
}

/// llama.cpp takes `{}` to mean any object, but a schema with only a description to mean any value.
pub fn any_value() -> Value {
    json!({"description": "Any value."})
}

/// The schema that takes what any of `choices` takes.
pub fn any_of(mut choices: Vec<Value>) -> Value {
    let mut seen = std::collections::HashSet::new();
    choices.retain(|choice| choice != false && seen.insert(choice.to_string()));
    match choices.len() {
        0 => false.into(),
        1 => choices.remove(0),
        _ => json!({"anyOf": choices}),
    }
}

/// Takes keywords out of a schema, and quotes them at the end of its description.
pub fn move_to_description(schema: &mut Keywords, is_moved: impl Fn(&str, &Value) -> bool) {
    let mut moved = Keywords::new();
    schema.retain(|keyword, value| {
        let stays = !is_moved(keyword, value);
        if !stays && !value.is_null() {
            moved.insert(keyword.clone(), value.take());
        }
        stays
    });
    if moved.is_empty() {
        return;
    }
    let rule = format!("Must also match this JSON Schema: {}", Value::Object(moved));
    let description = match schema.get("description").and_then(Value::as_str) {
        Some(earlier) => format!("{earlier}\n{rule}"),
        None => rule,
    };
    schema.insert("description".into(), description.into());
}
