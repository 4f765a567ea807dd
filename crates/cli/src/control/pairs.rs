//! Turns `key=value` words into arguments, with the types that the tool's schema asks for.

use mcp_wire::json::quote;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::schema::{alternatives, member, type_of, types_of};

/// Names up to this length often differ in one letter on purpose.
const SHORT_NAME: usize = 5;

/// Whether the schema takes this very text as a string, and not just certain others.
fn takes_text(schema: &Value, root: &Value, text: &str) -> bool {
    alternatives(schema, root).into_iter().any(|schema| match (schema["enum"].as_array(), schema.get("const")) {
        (Some(choices), _) => choices.iter().any(|choice| choice == text),
        (None, Some(only)) => only == text,
        (None, None) => {
            schema["type"] == "string" || schema["type"].as_array().is_some_and(|all| all.contains(&"string".into()))
        }
    })
}

/// One word's value, and whether it came after `:=`.
#[derive(Clone, Copy)]
struct Given<'a> {
    text: &'a str,
    is_json: bool,
}

/// Where the text is allowed, or nothing is said, the value is text: `zip=01234` must not turn into a number by guess.
fn typed(key: &str, Given { text, is_json }: Given<'_>, schema: &Value, root: &Value) -> Result<String, String> {
    let (json, types) = (serde_json::from_str::<&RawValue>(text).map(RawValue::get), types_of(schema, root));
    let fits = |kind| kind != "string" && (types.contains(&kind) || kind == "integer" && types.contains(&"number"));
    match json {
        json if is_json => {
            json.map(Into::into).map_err(|error| format!("the value after {key}:= is not JSON: {error}"))
        }
        Ok(json) if fits(type_of(json)) && !takes_text(schema, root, text) => Ok(json.into()),
        _ if types.is_empty() || types.contains(&"string") => Ok(quote(text)),
        _ => Err(format!("the value of {key} must be of the type {}, written as JSON", types.join(" or "))),
    }
}

/// Each word has a `=`. A key that is given again adds an item to its list.
pub fn to_json(words: &[String], root: &Value) -> Result<String, String> {
    let mut grouped: Vec<(&str, Vec<Given<'_>>)> = Vec::new();
    for (key, text) in words.iter().filter_map(|word| word.split_once('=')) {
        let (key, given) = (key.strip_suffix(':').unwrap_or(key), Given { text, is_json: key.ends_with(':') });
        match grouped.iter_mut().find(|(known, _)| *known == key) {
            Some((_, all)) => all.push(given),
            None => grouped.push((key, vec![given])),
        }
    }
    let keys: Vec<_> = grouped.iter().map(|(key, _)| *key).collect();
    let members = grouped
        .into_iter()
        .map(|(key, all)| Ok(format!("{}:{}", quote(key), value(key, &all, property(key, &keys, root)?, root)?)));
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>, String>>()?.join(",")))
}

/// Most servers ignore a key that they do not know, so with `dry-run` for `dry_run` the tool would run in earnest.
fn property<'a>(key: &str, keys: &[&str], root: &'a Value) -> Result<&'a Value, String> {
    let named = member(root, root, |schema| schema["properties"].get(key));
    if !named.is_null() {
        return Ok(named);
    }
    let others = &root["additionalProperties"];
    if others.is_object() || root["patternProperties"].is_object() {
        return Ok(others);
    }
    let letters = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    let mut names = alternatives(root, root)
        .into_iter()
        .filter_map(|schema| schema["properties"].as_object())
        .flat_map(|all| all.keys())
        .filter(|name| !keys.contains(&name.as_str()));
    match names.find(|name| strsim::osa_distance(&letters(name), &letters(key)) <= usize::from(name.len() > SHORT_NAME))
    {
        Some(meant) => {
            Err(format!("the tool has no parameter {key}; did you mean {meant}? If not, give the arguments as JSON"))
        }
        None => Ok(others),
    }
}

fn value(key: &str, all: &[Given<'_>], schema: &Value, root: &Value) -> Result<String, String> {
    let types = types_of(schema, root);
    let is_list = types.contains(&"array");
    match all {
        [one] if one.is_json || !is_list || types.contains(&"string") || one.text.trim_start().starts_with('[') => {
            typed(key, *one, schema, root)
        }
        _ if is_list => {
            let items = all.iter().enumerate().map(|(index, given)| {
                let item = member(schema, root, |list| {
                    list["prefixItems"].get(index).or(list["items"].get(index)).or(list.get("items"))
                });
                typed(key, *given, item, root)
            });
            Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(",")))
        }
        _ => Err(format!("{key} is given twice, and is no list")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(words: &str, expected: Result<&str, &str>) {
        let schema = json!({
            "$defs": {"count": {"type": "integer"}, "loop": {"$ref": "#/$defs/loop"}},
            "properties": {
                "zip": {"type": "string"},
                "n": {"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]},
                "x": {"type": "number"},
                "on": {"type": "boolean"},
                "ids": {"type": "array", "items": {"enum": [1, 2]}},
                "loop": {"$ref": "#/$defs/loop"},
                "most": {"anyOf": [{"type": "integer"}, {"type": "string", "const": "all"}]},
                "mode": {"enum": [1, "2", false, "auto"]},
                "point": {"type": "array", "prefixItems": [{"type": "number"}, {"type": "string"}]},
                "dry_run": {"type": "boolean"},
            },
        });
        match (to_json(&words.split(' ').map(String::from).collect::<Vec<_>>(), &schema), expected) {
            (Err(error), Err(part)) => assert!(error.contains(part), "{error}"),
            (json, expected) => assert_eq!(json.as_deref().ok(), expected.ok()),
        }
    }

    #[test]
    fn values_take_their_types_from_the_schema() {
        check("zip=123 n=123456789012345678901234567890", Ok(r#"{"zip":"123","n":123456789012345678901234567890}"#));
        check("x=2 on=true n=null", Ok(r#"{"x":2,"on":true,"n":null}"#));
        check("ids=1 ids=2", Ok(r#"{"ids":[1,2]}"#));
        check("ids=[2]", Ok(r#"{"ids":[2]}"#));
        check(r#"other=7 loop=a=" raw:=7"#, Ok(r#"{"other":"7","loop":"a=\"","raw":7}"#));
        check("most=5 mode=1", Ok(r#"{"most":5,"mode":1}"#));
        check("most=all mode=2", Ok(r#"{"most":"all","mode":"2"}"#));
        check("point=1 point=2 ids:=1 ids=2", Ok(r#"{"point":[1,"2"],"ids":[1,2]}"#));
        ["dry-run=true", "dryRun=true", "dry_rnu=true"].iter().for_each(|word| check(word, Err("mean dry_run")));
        check("dry_run=true dry_run2=x", Ok(r#"{"dry_run":true,"dry_run2":"x"}"#));
        check("n=1.5", Err("integer or null"));
        check("x=1,\"y\":2", Err("number"));
        check("zip=1 zip=2", Err("twice"));
    }
}
