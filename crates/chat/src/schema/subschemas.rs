//! Rewrites the forms that endpoints refuse at any depth of a schema.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::keywords::{Holds, Keywords, any_of, any_value, holds, is_accepted, move_to_description};
use super::references::Resolver;

const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// Rewrites `root`, whose references refer to places in `original`.
pub fn rewrite(mut root: Keywords, original: &Value) -> Value {
    let mut rewriter =
        Rewriter { original, resolver: Resolver::new(original), copies: HashMap::new(), pending: Vec::new() };
    rewriter.rewrite_keywords(&mut root);
    let mut root = Value::Object(root);
    while let Some((name, mut definition)) = rewriter.pending.pop() {
        rewriter.rewrite_subschema(&mut definition);
        root["$defs"][name] = definition;
    }
    root
}

struct Rewriter<'a> {
    original: &'a Value,
    resolver: Resolver<'a>,
    /// For each reference whose target is copied into `$defs`, the name that it has there.
    copies: HashMap<String, String>,
    /// The copies that are yet to be rewritten and added.
    pending: Vec<(String, Value)>,
}

impl Rewriter<'_> {
    fn rewrite_subschema(&mut self, schema: &mut Value) {
        match schema {
            Value::Object(keywords) => {
                // All references end up pointing at the root's definitions, so nothing else needs a name.
                for keyword in DEFINITIONS.into_iter().chain(["$schema", "$id", "$anchor"]) {
                    keywords.shift_remove(keyword);
                }
                self.rewrite_keywords(keywords);
            }
            Value::Bool(false) => *schema = json!({"description": "No value is valid here, so leave this out."}),
            _ => *schema = any_value(),
        }
    }

    fn rewrite_keywords(&mut self, schema: &mut Keywords) {
        update_exclusive_bounds(schema);
        replace_tuple(schema);
        self.redirect_reference(schema);
        if schema.get("patternProperties").is_some_and(|patterns| !is_accepted("patternProperties", patterns)) {
            // Without the patterns, `additionalProperties` would also apply to the names that they match.
            move_to_description(schema, |keyword, _| matches!(keyword, "patternProperties" | "additionalProperties"));
            schema.insert("additionalProperties".into(), true.into());
        }
        move_to_description(schema, |keyword, value| !is_accepted(keyword, value));
        add_missing_keywords(schema);

        for (keyword, value) in schema {
            match (holds(keyword), value) {
                // Here a boolean is the usual form.
                (Holds::One, Value::Bool(_)) if keyword.ends_with("Properties") => {}
                (Holds::One, subschema) => self.rewrite_subschema(subschema),
                (Holds::List, Value::Array(list)) => list.iter_mut().for_each(|item| self.rewrite_subschema(item)),
                (Holds::ByName, Value::Object(map)) => map.values_mut().for_each(|item| self.rewrite_subschema(item)),
                _ => {}
            }
        }
    }

    /// Endpoints follow only references to the root's definitions, and other targets may move in the rewrite. So such
    /// a target is copied into `$defs`.
    fn redirect_reference(&mut self, schema: &mut Keywords) {
        let Some(Value::String(reference)) = schema.get_mut("$ref") else { return };
        if self.is_root_definition(reference) {
            return;
        }
        match self.name_of_copy(reference) {
            Some(name) => *reference = format!("#/$defs/{name}"),
            None => move_to_description(schema, |keyword, _| keyword == "$ref"),
        }
    }

    fn is_root_definition(&self, reference: &str) -> bool {
        let Some((section, name)) = reference.strip_prefix("#/").and_then(|path| path.split_once('/')) else {
            return false;
        };
        DEFINITIONS.contains(&section) && !name.contains(['/', '~', '%']) && self.original[section].get(name).is_some()
    }

    fn name_of_copy(&mut self, reference: &str) -> Option<String> {
        if let Some(name) = self.copies.get(reference) {
            return Some(name.clone());
        }
        let target = self.resolver.resolve(reference)?;
        let mut name = format!("ref{}", self.copies.len() + 1);
        while self.original["$defs"].get(&name).is_some() {
            name.push('_');
        }
        self.copies.insert(reference.into(), name.clone());
        self.pending.push((name.clone(), target.clone()));
        Some(name)
    }
}

/// In draft 4, `exclusiveMinimum` is a flag on `minimum`. Later it is the bound itself.
fn update_exclusive_bounds(schema: &mut Keywords) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) {
            schema.shift_remove(exclusive);
            if is_exclusive && let Some(bound) = schema.shift_remove(inclusive) {
                schema.insert(exclusive.into(), bound);
            }
        }
    }
}

/// OpenAI wants `items` to be one schema. So a tuple's items may be of any of its types, and the description gives
/// their order.
fn replace_tuple(schema: &mut Keywords) {
    let (mut choices, further_items) = match (schema.get("prefixItems"), schema.get("items")) {
        (Some(Value::Array(first_items)), further) => (first_items.clone(), further),
        // This is how a tuple was written before 2020.
        (_, Some(Value::Array(first_items))) => (first_items.clone(), schema.get("additionalItems")),
        _ => {
            // It has no meaning outside a tuple.
            schema.shift_remove("additionalItems");
            return;
        }
    };
    let further_items = further_items.cloned().unwrap_or(true.into());
    let length = choices.len() as u64;
    let has_no_room = schema.get("maxItems").and_then(Value::as_u64).is_some_and(|most| most <= length);
    if further_items == false && !has_no_room {
        schema.insert("maxItems".into(), length.into());
    } else if !has_no_room {
        choices.push(further_items);
    }
    move_to_description(schema, |keyword, _| matches!(keyword, "prefixItems" | "items" | "additionalItems"));
    schema.insert("items".into(), any_of(choices));
}

/// OpenAI refuses an array without `items`, and an object without `properties`.
fn add_missing_keywords(schema: &mut Keywords) {
    if allows_type(schema, "array") {
        schema.entry("items").or_insert_with(any_value);
    }
    if allows_type(schema, "object") && !schema.contains_key("properties") {
        schema.insert("properties".into(), json!({}));
        // Otherwise llama.cpp would let the model write only `{}`.
        schema.entry("additionalProperties").or_insert(true.into());
    }
}

fn allows_type(schema: &Keywords, wanted: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(names)) => names.iter().any(|name| name == wanted),
        name => name.is_some_and(|name| name == wanted),
    }
}
