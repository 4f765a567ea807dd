//! Turns a row's config into the JSON that its plugin gets.

use serde_json::{Map, Value as Json};

use crate::location::Location;
use crate::node::{Node, Value, plain_value};

/// One value in two forms. A plugin needs both: `1.10` is a number in a time limit, but text in an argument.
#[derive(Debug, Clone, Default)]
pub struct JsonForms {
    /// With YAML's numbers and booleans.
    pub value: Json,
    /// With each number and boolean as the text that was typed.
    pub as_typed: Json,
}

/// The JSON of a node. `evaluate` is given each expression, its place and its path from `node`. If it returns `None`,
/// a member is left out, and an item is null.
pub fn to_json(node: &Node, mut evaluate: impl FnMut(&str, &Location, &[String]) -> Option<Json>) -> Option<JsonForms> {
    convert(node, &mut Vec::new(), &mut evaluate)
}

fn convert(
    node: &Node,
    path: &mut Vec<String>,
    evaluate: &mut impl FnMut(&str, &Location, &[String]) -> Option<Json>,
) -> Option<JsonForms> {
    let mut convert_child = |step: String, child: &Node| {
        path.push(step);
        let forms = convert(child, path, evaluate);
        path.pop();
        forms
    };
    Some(match &node.value {
        Value::Null => JsonForms::default(),
        Value::Plain(text) => {
            let value = plain_value(text).unwrap_or_else(|| text.as_str().into());
            JsonForms { value, as_typed: text.as_str().into() }
        }
        Value::Text(text) => JsonForms { value: text.as_str().into(), as_typed: text.as_str().into() },
        Value::Expression(source) => {
            let value = evaluate(source, &node.at, path)?;
            JsonForms { as_typed: scalars_as_text(value.clone()), value }
        }
        Value::List(items) => {
            let mut values = Vec::new();
            let mut as_typed = Vec::new();
            for (index, item) in items.iter().enumerate() {
                let forms = convert_child(index.to_string(), item).unwrap_or_default();
                values.push(forms.value);
                as_typed.push(forms.as_typed);
            }
            JsonForms { value: values.into(), as_typed: as_typed.into() }
        }
        Value::Map(members) => {
            let mut values = Map::new();
            let mut as_typed = Map::new();
            for member in members {
                if let Some(forms) = convert_child(member.key.clone(), &member.node) {
                    values.insert(member.key.clone(), forms.value);
                    as_typed.insert(member.key.clone(), forms.as_typed);
                }
            }
            JsonForms { value: values.into(), as_typed: as_typed.into() }
        }
    })
}

fn scalars_as_text(value: Json) -> Json {
    match value {
        Json::Bool(_) | Json::Number(_) => value.to_string().into(),
        Json::Array(items) => items.into_iter().map(scalars_as_text).collect(),
        Json::Object(members) => members.into_iter().map(|(key, value)| (key, scalars_as_text(value))).collect(),
        other => other,
    }
}
