//! Edits TOML.

use serde_json::{Map, Value};
use toml_edit::{Document, DocumentMut, InlineTable, Item, Table, TableLike};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// Changes the members `old` of the table at `section` into `new`.
pub fn edit(text: &str, section: &[&str], old: &Map<String, Value>, new: &Map<String, Value>) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in section {
        let mut headless = Table::new();
        headless.set_implicit(true);
        table = table.entry(key).or_insert(headless.into()).as_table_like_mut()?;
    }
    // A new entry gets a header of its own, as those have that the agent writes.
    for (name, entry) in new.iter().filter(|(name, _)| !old.contains_key(*name)) {
        table.insert(name, Item::Value(input(entry)?).into_table().ok()?.into());
    }
    let mut old = old.clone();
    for (name, entry) in new {
        old.entry(name).or_insert_with(|| entry.clone());
    }
    update(table, &old, new)?;
    Some(document.to_string())
}

fn update(table: &mut dyn TableLike, old: &Map<String, Value>, new: &Map<String, Value>) -> Option<()> {
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        table.remove(key);
    }
    for (key, value) in new {
        match (table.get_mut(key), old.get(key), value) {
            (Some(_), Some(old), new) if old == new => {}
            (Some(item), Some(Value::Object(old)), Value::Object(new)) => update(item.as_table_like_mut()?, old, new)?,
            (Some(Item::Value(written)), ..) => {
                let spaces_and_comment = written.decor().clone();
                *written = input(value)?;
                *written.decor_mut() = spaces_and_comment;
            }
            _ => _ = table.insert(key, Item::Value(input(value)?)),
        }
    }
    Some(())
}

/// `None` for a null, which TOML does not have.
fn input(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(input).collect::<Option<_>>()?,
        Value::Object(members) => {
            members.iter().map(|(key, value)| Some((key, input(value)?))).collect::<Option<InlineTable>>()?.into()
        }
    })
}

pub fn comments(text: &str) -> Vec<&str> {
    let comments = Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
    comments.map(|token| text[token.span().start()..token.span().end()].trim_end()).collect()
}

/// Where the last key of `path` stands.
pub fn position(text: &str, path: &[&str]) -> Option<usize> {
    let document = Document::parse(text).ok()?;
    let mut item = document.as_item();
    let mut start = None;
    for name in path {
        let (key, member) = item.as_table_like()?.get_key_value(name)?;
        start = key.span().map(|span| span.start);
        item = member;
    }
    start
}
