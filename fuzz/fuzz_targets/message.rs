//! Message decoding, salvage and the JSON walker agree with `serde_json`, and never panic.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_wire::{Field, Kind, Message, MessageStart, Payload, encode, id_in_tail, json, request_id_in_head};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const FIELDS: [(Field, &str); 4] =
    [(Field::Content, "content"), (Field::IsError, "isError"), (Field::Name, "name"), (Field::Meta, "_meta")];

fn tree(json: Option<&str>) -> Value {
    json.map_or(Value::Null, |json| serde_json::from_str(json).unwrap())
}

/// Whatever was accepted is JSON in each part, and can be passed on.
fn check_parts(message: &Message) {
    for part in FIELDS.iter().filter_map(|(field, _)| message.field(*field)).chain(message.id()).chain([message.body()])
    {
        serde_json::from_str::<&RawValue>(part).unwrap();
    }
    assert!(message.kind() != Kind::Error || message.error().is_some());
    let mut out = Vec::new();
    encode::result(&mut out, message.id().unwrap_or("null"), &[message.body()]);
    let again = Message::parse(out).unwrap();
    assert_eq!((again.id(), again.body()), (message.id(), message.body()));
}

/// Returns the keys as they are written.
fn check_walker<'a>(text: &'a str, object: &Map<String, Value>) -> Vec<&'a str> {
    let (mut keys, mut walked) = (Vec::new(), Map::new());
    let member = |key, value| {
        keys.push(key);
        walked.insert(json::unquote(key).unwrap().into(), tree(Some(value)));
    };
    json::Cursor::new(text).members(member).unwrap();
    assert_eq!(&walked, object);
    assert_eq!(json::Cursor::of_checked(text).raw().unwrap(), json::Cursor::new(text).raw().unwrap());
    for (key, value) in object {
        assert_eq!(&tree(json::members(text, [key])[0]), value);
        assert_eq!(json::unquote(&json::quote(key)).as_deref(), Some(key.as_str()));
    }
    keys
}

fn check_decoding(text: &str, whole: &Value) {
    let is_known = |key: &String| ["id", "method", "params", "result", "error"].contains(&key.as_str());
    let kind = match () {
        () if whole.get("jsonrpc").is_none() && !whole.as_object().unwrap().keys().all(is_known) => None,
        () if whole["method"].is_string() && whole["id"].is_null() => Some(Kind::Notification),
        () if whole["method"].is_string() => Some(Kind::Request),
        () if !whole["error"].is_null() => Some(Kind::Error),
        () => whole.get("result").map(|_| Kind::Result),
    };
    let message = Message::parse(text.into()).ok();
    assert_eq!(message.as_ref().map(Message::kind), kind);
    let Some(message) = message else { return };
    assert_eq!((&tree(message.id()), &*message.method()), (&whole["id"], whole["method"].as_str().unwrap_or("")));
    let body = tree(Some(message.body()));
    // With both `params` and `result`, it is open which is the body.
    if whole["params"].is_null() != whole["result"].is_null() {
        assert!(body == whole["params"] || body == whole["result"]);
        FIELDS.iter().for_each(|(field, key)| assert_eq!(tree(message.field(*field)), body[key]));
    }
}

/// An id that is salvaged from either end of a sound message is the message's own: a wrong one fails another call.
fn check_salvage(text: &str, whole: &Value, cut: usize) {
    let [id] = json::members(text, ["id"]);
    let mut own = Vec::new();
    encode::result(&mut own, id.unwrap_or("null"), &["{}"]);
    let own = Message::parse(own).unwrap().numeric_id();
    let (head, tail) = text.as_bytes().split_at(cut % text.len());
    match MessageStart::of(head) {
        MessageStart::Response(id) => assert_eq!(Some(id), own),
        MessageStart::NoResponse => assert!(whole.get("method").is_some() || !head.contains(&b'{')),
        MessageStart::Undecided => {}
    }
    assert!(request_id_in_head(head).is_none_or(|id| tree(Some(&id)) == whole["id"]));
    assert!(id_in_tail(tail).is_none_or(|id| Some(id) == own), "a foreign id in the tail");
}

fuzz_target!(|bytes: &[u8]| {
    let _ = (MessageStart::of(bytes), request_id_in_head(bytes), id_in_tail(bytes));
    for outcome in Payload::new(bytes.into()) {
        match outcome {
            Ok(message) => check_parts(&message),
            Err(unreadable) => {
                assert!(unreadable.response_id().is_none() || unreadable.text.contains("\"id\""));
                assert!(!(unreadable.is_broken_response() && unreadable.is_json));
            }
        }
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    let Ok(whole @ Value::Object(object)) = &serde_json::from_str(text) else { return };
    // What a repeated key means is not defined.
    if check_walker(text, object).len() == object.len() {
        check_decoding(text, whole);
        check_salvage(text, whole, bytes.iter().map(|byte| usize::from(*byte)).sum());
    }
});
