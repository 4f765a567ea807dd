//! The editors of JSON text against `serde_json`, and the messages that are written from it.

use std::borrow::Cow;

use mcp_wire::{Object, RpcError, encode, json};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::generate::{object, parsed, seeded};

const WORDS: &[&str] = &["a", "b", "c\""];

fn shout(value: &mut Value) {
    match value {
        Value::String(text) => text.push_str("\"!"),
        Value::Array(items) => items.iter_mut().for_each(shout),
        Value::Object(members) => {
            members.values_mut().for_each(shout);
            *members = std::mem::take(members).into_iter().map(|(key, value)| (format!("{key}\"!"), value)).collect();
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn edits_agree_with_a_tree(mut tree in object(WORDS), value in object(WORDS), set in 0..3_usize, removed in 0..3_usize) {
        let text = format!(" {tree:#} ");
        let mut edited = Object::parse(&text).with(WORDS[set], value.to_string());
        tree[WORDS[set]] = value;
        let gone = tree.as_object_mut().unwrap().shift_remove(WORDS[removed]);
        prop_assert_eq!(edited.remove(WORDS[removed]).map(|raw| parsed(&raw)), gone);
        prop_assert_eq!(parsed(&edited.to_json()).to_string(), tree.to_string());
    }

    #[test]
    fn every_string_and_key_is_mapped(mut tree in object(WORDS)) {
        let text = format!("{tree:#}");
        prop_assert!(matches!(json::map_strings(&text, |_| None), Cow::Borrowed(_)));
        shout(&mut tree);
        prop_assert_eq!(parsed(&json::map_strings(&text, |text| Some(format!("{text}\"!")))), tree);
    }
}

#[test]
fn masking_every_string_leaves_a_failed_result_readable() {
    let result = r#"{"content":[{"type":"text","text":"@"}],"isError":true,"_meta":{"@":1}}"#;
    assert_eq!(json::map_strings(result, |_| Some("masked".into())), result.replace('@', "masked"));
}

#[test]
fn a_repeated_key_is_one_member_however_it_is_spelled() {
    let mut object = Object::parse(r#"{"name":"first","x":null,"n\u0061me":"last"}"#);
    assert_eq!(object.text("name").unwrap(), "last");
    assert_eq!(object.get("x"), None);
    assert_eq!(object.clone().with("name", "1").to_json(), r#"{"name":1,"x":null}"#);
    assert_eq!(object.remove("name").unwrap(), r#""last""#);
    assert_eq!(object.to_json(), r#"{"x":null}"#);
}

#[test]
fn paths_and_items_keep_what_they_do_not_touch() {
    let text = r#"{"a":{"big":123456789012345678901234567890},"b":7}"#;
    assert_eq!(json::get(text, &["a", "big"]), Some("123456789012345678901234567890"));
    assert_eq!(json::get(text, &["b", "c"]), None);
    assert_eq!(
        json::set(text, &["b", "c"], "1e999"),
        r#"{"a":{"big":123456789012345678901234567890},"b":{"c":1e999}}"#
    );
    assert_eq!(json::map_items("[1.50, 2]", |item| (item == "2").then(|| "3".into())).unwrap(), "[1.50,3]");
    assert_eq!(json::map_items("[1.50, 2]", |_| None), None);
}

#[test]
fn any_method_name_is_quoted() {
    let method = "a\"b\\\n";
    let mut out = Vec::new();
    encode::request(&mut out, 1, method, &[]);
    assert_eq!(serde_json::from_slice::<Value>(&out).unwrap(), json!({"jsonrpc": "2.0", "id": 1, "method": method}));
}

#[test]
fn the_data_of_an_error_passes_as_it_is_written() {
    let written = r#"{"code":1,"message":"m","data":{"z":1e999,"a":123456789012345678901234567890}}"#;
    let mut out = Vec::new();
    encode::error(&mut out, "1", &serde_json::from_str::<RpcError>(written).unwrap());
    assert_eq!(String::from_utf8(out).unwrap(), format!(r#"{{"jsonrpc":"2.0","id":1,"error":{written}}}"#));
}
