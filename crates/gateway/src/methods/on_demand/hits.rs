//! Writes what a search shows of a tool: enough to call it, in few tokens.

use cordis_search::{first_sentence, summary};
use mcp_wire::{Object, json};

/// The best hit is usually the one that is called, so it gets more room than the others.
const BEST_BYTES: usize = 6000;
const OTHER_BYTES: usize = 700;
/// Without its texts, a schema may be this many times the room before its nested parts go too.
const STRUCTURE_ALLOWANCE: usize = 2;
/// A schema beyond this would hardly fit without its texts, and rewriting it would hold up other requests.
const MAX_REWRITTEN_BYTES: usize = 32 << 10;
const MAX_DEPTH: usize = 16;
const MAX_OUTLINED_PARAMETERS: usize = 64;

const DESCRIPTION_CHARACTERS: usize = 200;
const PARAMETER_DESCRIPTION_CHARACTERS: usize = 100;

/// The tool's name, description, input schema and annotations. If those are long, it is marked as `shortened`.
pub fn write(definition: &str, is_best: bool) -> String {
    let room = if is_best { BEST_BYTES } else { OTHER_BYTES };
    let mut hit = Object::parse(definition);
    let has_description = hit.get("description").is_some();
    hit.retain(|key, _| {
        matches!(key, "name" | "description" | "inputSchema" | "annotations") || key == "title" && !has_description
    });
    let whole = hit.to_json();
    if whole.len() <= room {
        return whole;
    }

    let length = if is_best { BEST_BYTES / 4 } else { DESCRIPTION_CHARACTERS };
    for key in ["title", "description"] {
        if let Some(text) = hit.text(key).map(|text| summary(&text, length)) {
            hit.set_text(key, &text);
        }
    }
    if let Some(annotations) = json::get(&whole, &["annotations"]) {
        let mut hints = Object::parse(annotations);
        hints.retain(|key, _| matches!(key, "readOnlyHint" | "destructiveHint"));
        hit.set("annotations", hints.to_json());
    }
    let schema = json::get(&whole, &["inputSchema"]).unwrap_or("{}");
    let brief = (schema.len() <= MAX_REWRITTEN_BYTES).then(|| with_few_texts(schema, false, 0));
    let fitting = brief.filter(|brief| brief.len() <= STRUCTURE_ALLOWANCE * room);
    hit.with("inputSchema", fitting.unwrap_or_else(|| outline(schema))).with("shortened", "true").to_json()
}

/// A schema that accepts the same values. Only what is required keeps the start of its description.
fn with_few_texts(schema: &str, is_required: bool, depth: usize) -> String {
    if !schema.starts_with('{') || depth > MAX_DEPTH {
        return schema.into();
    }
    let required = required_names(schema);
    let mut brief = Object::new();
    for (keyword, value) in Object::parse(schema).iter() {
        let nested = |schema: &str| with_few_texts(schema, false, depth + 1);
        let value = match keyword {
            "description" if is_required => {
                let text = json::unquote(value).unwrap_or_default();
                json::quote(&summary(first_sentence(&text), PARAMETER_DESCRIPTION_CHARACTERS))
            }
            "description" | "title" | "examples" | "$comment" | "$schema" => continue,
            "properties" | "patternProperties" | "$defs" | "definitions" => map_members(value, |name, schema| {
                with_few_texts(schema, required.iter().any(|required| required == name), depth + 1)
            }),
            "anyOf" | "oneOf" | "allOf" | "prefixItems" => json::list(json::items(value).into_iter().map(nested)),
            "items" | "additionalProperties" => nested(value),
            _ => value.into(),
        };
        brief.set(keyword, value);
    }
    brief.to_json()
}

/// Only the names and types of the parameters, the required ones first.
fn outline(schema: &str) -> String {
    let mut required = required_names(schema);
    required.truncate(MAX_OUTLINED_PARAMETERS);
    let all = Object::parse(json::get(schema, &["properties"]).unwrap_or("{}"));
    let (needed, optional): (Vec<_>, Vec<_>) = all.iter().partition(|(name, _)| required.iter().any(|it| it == name));
    let mut properties = Object::new();
    for (name, parameter) in needed.into_iter().chain(optional).take(MAX_OUTLINED_PARAMETERS) {
        let mut parameter = Object::parse(parameter);
        parameter.retain(|keyword, _| keyword == "type");
        properties.set(name, parameter.to_json());
    }
    let required = json::list(required.iter().map(|name| json::quote(name)));
    Object::new()
        .with_text("type", "object")
        .with("properties", properties.to_json())
        .with("required", required)
        .to_json()
}

fn required_names(schema: &str) -> Vec<String> {
    let names = json::items(json::get(schema, &["required"]).unwrap_or("[]"));
    names.into_iter().filter_map(json::unquote).map(Into::into).collect()
}

fn map_members(object: &str, change: impl Fn(&str, &str) -> String) -> String {
    let mut changed = Object::new();
    for (name, value) in Object::parse(object).iter() {
        changed.set(name, change(name, value));
    }
    changed.to_json()
}
