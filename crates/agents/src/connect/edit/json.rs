//! Edits JSON, with or without comments.

use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, parse_to_ast};
use serde_json::{Map, Value};

/// Changes the members `old` of the object at `section` into `new`.
pub fn edit(text: &str, section: &[&str], old: &Map<String, Value>, new: &Map<String, Value>) -> Option<String> {
    let root = CstRootNode::parse(text, &ParseOptions::default()).ok()?;
    let mut object = root.object_value_or_set();
    for key in section {
        object = match members(&object, key).pop() {
            Some(member) => member.object_value_or_set(),
            None => object.object_value_or_set(key),
        };
    }
    update(&object, old, new, false);
    Some(root.to_string())
}

/// New members go to their place in `new` if that has all the object's members, and else to the end.
fn update(object: &CstObject, old: &Map<String, Value>, new: &Map<String, Value>, is_whole: bool) {
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        for member in members(object, key) {
            member.remove();
        }
    }
    for (index, (key, value)) in new.iter().enumerate() {
        // Of several members with one key, the last counts.
        match (members(object, key).pop(), old.get(key), value) {
            (Some(_), Some(old), new) if old == new => {}
            (Some(member), Some(Value::Object(old)), Value::Object(new)) => {
                update(&member.object_value_or_set(), old, new, true);
            }
            (Some(member), ..) => member.set_value(input(value)),
            (None, ..) if is_whole && index < object.properties().len() => _ = object.insert(index, key, input(value)),
            (None, ..) => _ = object.append(key, input(value)),
        }
    }
}

fn members(object: &CstObject, key: &str) -> Vec<CstObjectProp> {
    object.properties().into_iter().filter(|member| member.decoded_name().as_deref() == Some(key)).collect()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

pub fn comments(text: &str) -> Vec<&str> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut comments = Vec::new();
    while let Ok(Some(token)) = scanner.scan() {
        if matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)) {
            comments.push(text[scanner.token_start()..scanner.token_end()].trim_end());
        }
    }
    comments
}

/// Where the member at `path` starts.
pub fn position(text: &str, path: &[&str]) -> Option<usize> {
    let root = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default()).ok()?.value?;
    let mut value = &root;
    let mut start = None;
    for key in path {
        let member = value.as_object()?.properties.iter().rfind(|member| member.name.as_str() == *key)?;
        start = Some(member.start());
        value = &member.value;
    }
    start
}
