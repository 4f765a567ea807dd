//! Makes the root of a schema a plain object with `properties`, as OpenAI and Anthropic require.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::keywords::{Keywords, any_of, any_value, move_to_description};
use super::references::Resolver;

/// The keywords by which a root can be more than a plain object.
const COMPOSING: [&str; 10] = ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"];
/// References can form cycles, so branches are merged only to this depth.
const MAX_DEPTH: usize = 16;

/// The root with the properties of all its branches. How the branches combine is said in its description.
pub fn flatten(root: &Value) -> Keywords {
    let mut schema = root.as_object().cloned().unwrap_or_default();
    let is_composed = COMPOSING.iter().any(|keyword| schema.contains_key(*keyword));
    let mut shape = Shape::of(root, &mut Resolver::new(root), 0);
    move_to_description(&mut schema, |keyword, _| COMPOSING.contains(&keyword));

    // A model that follows a grammar can only give the properties that are listed.
    for name in shape.named {
        shape.properties.entry(name).or_insert_with(any_value);
    }
    if is_composed && shape.properties.is_empty() {
        schema.entry("additionalProperties").or_insert(true.into());
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), shape.properties.into());
    if !shape.required.is_empty() {
        let mut seen = HashSet::new();
        shape.required.retain(|name| seen.insert(name.clone()));
        schema.insert("required".into(), shape.required.into());
    }
    schema
}

/// What a schema says about the properties of an object.
#[derive(Default)]
struct Shape {
    properties: Keywords,
    /// The names that are always required.
    required: Vec<String>,
    /// The names that are required at least in some branch.
    named: Vec<String>,
}

impl Shape {
    fn of(schema: &Value, resolver: &mut Resolver, depth: usize) -> Self {
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let required: Vec<String> = list("required").filter_map(Value::as_str).map(String::from).collect();
        let properties = schema["properties"].as_object().cloned().unwrap_or_default();
        let mut shape = Self { properties, named: required.clone(), required };
        if depth == MAX_DEPTH {
            return shape;
        }

        let target = schema["$ref"].as_str().and_then(|reference| resolver.resolve(reference));
        let mut shape_of = |subschema: &Value| Self::of(subschema, resolver, depth + 1);
        for part in target.into_iter().chain(list("allOf")) {
            shape.add_part(shape_of(part));
        }
        for keyword in ["anyOf", "oneOf"] {
            shape.add_alternatives(list(keyword).map(&mut shape_of).collect());
        }
        if schema.get("if").is_some() {
            shape.add_alternatives(vec![shape_of(&schema["then"]), shape_of(&schema["else"])]);
        }
        for allowed in list("enum").chain(schema.get("const")).filter_map(Value::as_object) {
            shape.named.extend(allowed.keys().cloned());
        }
        shape
    }

    /// Adds a schema that applies as well.
    fn add_part(&mut self, part: Self) {
        for (name, property) in part.properties {
            match (self.properties.entry(name).or_insert(true.into()), property) {
                (Value::Object(known), Value::Object(further)) => {
                    for (keyword, value) in further {
                        known.entry(keyword).or_insert(value);
                    }
                }
                (known @ Value::Bool(true), property) => *known = property,
                _ => {}
            }
        }
        self.required.extend(part.required);
        self.named.extend(part.named);
    }

    /// Adds schemas of which at least one applies.
    fn add_alternatives(&mut self, branches: Vec<Self>) {
        if let Some((first, others)) = branches.split_first() {
            let is_in_all = |name: &&String| others.iter().all(|other| other.required.contains(name));
            self.required.extend(first.required.iter().filter(is_in_all).cloned());
        }
        let mut names = Vec::new();
        let mut choices: HashMap<String, Vec<Value>> = HashMap::new();
        for branch in branches {
            self.named.extend(branch.named);
            for (name, property) in branch.properties {
                names.push(name.clone());
                choices.entry(name).or_default().push(property);
            }
        }
        for name in names {
            // A definition outside the branches holds for all of them, so it is kept unless it says nothing.
            let is_defined = self.properties.get(&name).and_then(Value::as_object).is_some_and(|own| !own.is_empty());
            if !is_defined && let Some(choices) = choices.remove(&name) {
                self.properties.insert(name, any_of(choices));
            }
        }
    }
}
