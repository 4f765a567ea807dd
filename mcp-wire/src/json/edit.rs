//! Reads and changes parts of JSON text that has already been checked, and leaves the rest as it is written.

use std::borrow::Cow;

use super::object::Object;
use super::read::{Cursor, members, quote, unquote};

/// The value at the end of a path of keys. Null reads as absent.
pub fn get<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json, |object, key| members(object, [key])[0])
}

/// `json` with the JSON value `raw` at the end of a path of keys. What is no object on the way becomes one.
///
/// ```
/// assert_eq!(mcp_wire::json::set(r#"{"a":1}"#, &["b", "c"], "2"), r#"{"a":1,"b":{"c":2}}"#);
/// ```
pub fn set(json: &str, path: &[&str], raw: &str) -> String {
    let Some((key, rest)) = path.split_first() else { return raw.into() };
    let object = Object::parse(json);
    let value = set(object.get(key).unwrap_or("{}"), rest, raw);
    object.with(key, value).to_json()
}

/// The items of an array as they are written. Anything but an array has none.
pub fn items(array: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let read = Cursor::new(array).array(|cursor| {
        items.push(cursor.raw()?);
        Ok(())
    });
    if read.is_ok() { items } else { Vec::new() }
}

/// The array of these JSON values.
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut array = String::from("[");
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            array.push(',');
        }
        array.push_str(item.as_ref());
    }
    array.push(']');
    array
}

/// The array with each item replaced for which `change` gives a new one. `None` if it gives none.
pub fn map_items(array: &str, mut change: impl FnMut(&str) -> Option<String>) -> Option<String> {
    let changed_or_kept = |item| change(item).map_or(Cow::Borrowed(item), Cow::Owned);
    let items: Vec<_> = items(array).into_iter().map(changed_or_kept).collect();
    items.iter().any(|item| matches!(item, Cow::Owned(_))).then(|| list(items))
}

/// Whether `needle` occurs in the text as it is written. Much faster than reading it, so use it to rule things out.
pub fn contains(json: &str, needle: &str) -> bool {
    memchr::memmem::find(json.as_bytes(), needle.as_bytes()).is_some()
}

/// The keys and values without which a client cannot read a failed result or task.
const STRUCTURE: [&str; 21] = [
    "_meta",
    "audio",
    "blob",
    "complete",
    "completed",
    "content",
    "data",
    "error",
    "failed",
    "image",
    "isError",
    "message",
    "mimeType",
    "name",
    "resource",
    "resource_link",
    "result",
    "status",
    "text",
    "type",
    "uri",
];

/// `json` with each string replaced for whose text `change` gives a new text, keys included.
///
/// It serves to mask secrets, and a secret may be a word such as `text`. So the words that give a result its structure
/// are not shown to `change`.
pub fn map_strings(json: &str, mut change: impl FnMut(&str) -> Option<String>) -> Cow<'_, str> {
    let mut output = String::new();
    let mut copied = 0;
    let mut position = 0;
    while let Some(string) = next_string(json, position) {
        position = string.end;
        let original = unquote(&json[string.clone()]).filter(|text| !STRUCTURE.contains(&&**text));
        if let Some(text) = original.and_then(|text| change(&text)) {
            output.push_str(&json[copied..string.start]);
            output.push_str(&quote(&text));
            copied = string.end;
        }
    }
    if copied == 0 { json.into() } else { (output + &json[copied..]).into() }
}

/// The keys whose numbers a client must be able to read in a failed result or task.
const STRUCTURAL_NUMBERS: [&str; 7] = ["code", "pollInterval", "pollIntervalMs", "priority", "size", "ttl", "ttlMs"];

/// Like [`map_strings`], and a number for whose digits `change` gives a new text becomes a string. A server that has read
/// a secret of only digits may repeat it as a number.
///
/// ```
/// let mask = |text: &str| (text == "4711").then(|| "hidden".into());
/// let masked = mcp_wire::json::map_strings_and_numbers(r#"{"pin": 4711, "size": 4711, "all": [1,4711]}"#, mask);
/// assert_eq!(masked, r#"{"pin": "hidden", "size": 4711, "all": [1,"hidden"]}"#);
/// ```
pub fn map_strings_and_numbers(json: &str, mut change: impl FnMut(&str) -> Option<String>) -> Cow<'_, str> {
    let mapped = map_strings(json, &mut change);
    let mut output = String::new();
    let mut copied = 0;
    let mut last_string = 0..0;
    while last_string.end < mapped.len() {
        let next = next_string(&mapped, last_string.end).unwrap_or(mapped.len()..mapped.len());
        let is_structural = STRUCTURAL_NUMBERS.contains(&mapped[last_string.clone()].trim_matches('"'));
        let mut start = last_string.end;
        // Each separator is one byte long.
        for word in mapped[start..next.start].split(|c: char| c.is_ascii_whitespace() || ",:[]{}".contains(c)) {
            let is_number = word.starts_with(|c: char| c.is_ascii_digit() || c == '-');
            if is_number
                && !is_structural
                && let Some(text) = change(word)
            {
                output.push_str(&mapped[copied..start]);
                output.push_str(&quote(&text));
                copied = start + word.len();
            }
            start += word.len() + 1;
        }
        last_string = next;
    }
    if copied == 0 { mapped } else { (output + &mapped[copied..]).into() }
}

/// Where the next string lies, with its quotes. `from` is not inside a string.
fn next_string(json: &str, from: usize) -> Option<std::ops::Range<usize>> {
    let bytes = json.as_bytes();
    let start = from + memchr::memchr(b'"', &bytes[from..])?;
    let mut position = start + 1;
    loop {
        position += memchr::memchr2(b'"', b'\\', bytes.get(position..)?)?;
        if bytes[position] == b'"' {
            return Some(start..position + 1);
        }
        position += 2;
    }
}

/// Whether a JSON value is an object.
pub(crate) fn is_object(json: &str) -> bool {
    json.trim_ascii_start().starts_with('{')
}

/// Whether a JSON value is an array.
pub(crate) fn is_array(json: &str) -> bool {
    json.trim_ascii_start().starts_with('[')
}

/// Whether a JSON value is the string `text`.
pub(crate) fn is_text(json: Option<&str>, text: &str) -> bool {
    json.and_then(unquote).is_some_and(|found| found == text)
}

/// Lets `edit` change the members of an object, and returns the new JSON if it says that it did. `None` also for
/// anything but an object.
pub(crate) fn edit_object<'a>(json: &'a str, edit: impl FnOnce(&mut Object<'a>) -> bool) -> Option<String> {
    let mut object = Object::parse(json);
    (is_object(json) && edit(&mut object)).then(|| object.to_json())
}

/// The changed JSON if there is any, and otherwise the original.
pub(crate) fn changed_or(changed: Option<String>, original: &str) -> Cow<'_, str> {
    changed.map_or(Cow::Borrowed(original), Cow::Owned)
}
