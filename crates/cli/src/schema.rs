//! Reads a tool's input schema, as far as typing and showing its parameters needs.

use serde_json::Value;

/// A schema can refer to itself, so a walk stops after this many.
const MAX_ALTERNATIVES: usize = 256;

/// A schema, what it refers to, and the branches of each of its unions that `is_followed` picks.
fn reached<'a>(schema: &'a Value, root: &'a Value, is_followed: fn(&[Value]) -> bool) -> Vec<&'a Value> {
    let mut found = Vec::new();
    let mut pending = vec![schema];
    while let Some(schema) = pending.pop()
        && found.len() < MAX_ALTERNATIVES
    {
        let unions = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array());
        let lists = unions.filter(|branches| is_followed(branches)).chain(schema["allOf"].as_array());
        // Reversed, so that the first branch is taken from the stack first.
        pending.extend(lists.flatten().rev());
        pending.extend(schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?)));
        found.push(schema);
    }
    found
}

/// A schema and all that it refers to or offers as a choice.
pub fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    reached(schema, root, |_| true)
}

/// The value of a keyword, if it holds for all that the schema takes besides null. Otherwise null.
pub fn certain<'a>(schema: &'a Value, root: &'a Value, keyword: &str) -> &'a Value {
    let has_one_branch = |branches: &[Value]| branches.iter().filter(|branch| branch["type"] != "null").count() == 1;
    reached(schema, root, has_one_branch).into_iter().find_map(|schema| schema.get(keyword)).unwrap_or(&Value::Null)
}

/// The JSON Schema type of the value that `json` spells.
pub fn type_of(json: &str) -> &'static str {
    match json.as_bytes().first() {
        Some(b'"') => "string",
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ if json.contains(['.', 'e', 'E']) => "number",
        _ => "integer",
    }
}

/// The types that a schema allows; none if it does not say.
pub fn types_of<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a str> {
    let mut types = Vec::new();
    for schema in alternatives(schema, root) {
        let named = match &schema["type"] {
            Value::Array(names) => &names[..],
            name => std::slice::from_ref(name),
        };
        let allowed_values = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
        let implied = allowed_values.map(|value| type_of(&value.to_string()));
        for kind in named.iter().filter_map(Value::as_str).chain(implied) {
            if !types.contains(&kind) {
                types.push(kind);
            }
        }
    }
    types
}

/// What `find` finds in a schema or in one of its alternatives; null if nothing.
pub fn member<'a>(schema: &'a Value, root: &'a Value, find: impl Fn(&'a Value) -> Option<&'a Value>) -> &'a Value {
    alternatives(schema, root).into_iter().find_map(find).unwrap_or(&Value::Null)
}
