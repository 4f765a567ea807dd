//! Writes nodes as YAML.

use std::fmt::Write;

use cordis_secrets::text::is_unprintable;

use crate::node::{Node, Value, plain_value};

/// YAML wants a `?` before a key of more than 1,024 characters.
const MAX_IMPLICIT_KEY: usize = 1000;

/// Writes block YAML that [`parse`](crate::parse) reads back as the same node. Text stays text, whatever it holds.
///
/// ```
/// use cordis_config::{Member, Value, to_yaml};
///
/// let row = Value::Map(vec![Member::new("id", Value::Text("!!js 1".into()))]);
/// assert_eq!(to_yaml(&Value::List(vec![row.into()]).into()), "- id: \"!!js 1\"\n");
/// ```
pub fn to_yaml(node: &Node) -> String {
    let mut out = String::new();
    write(&mut out, node, 0);
    out
}

/// Writes flow YAML, which is also JSON unless it holds an expression.
pub(crate) fn to_flow(node: &Node) -> String {
    let enclosed =
        |open, parts: Vec<String>, close| format!("{open}\n  {}\n{close}", parts.join(",\n").replace('\n', "\n  "));
    match &node.value {
        Value::List(items) if is_block(node) => enclosed('[', items.iter().map(to_flow).collect(), ']'),
        Value::Map(members) if is_block(node) => {
            let pairs = members.iter().map(|member| {
                let key = quoted(&member.key);
                format!("{}{key}: {}", if key.len() > MAX_IMPLICIT_KEY { "? " } else { "" }, to_flow(&member.node))
            });
            enclosed('{', pairs.collect(), '}')
        }
        Value::Text(text) => quoted(text),
        Value::Expression(source) => format!("!!js {}", quoted(source)),
        _ => to_yaml(node).trim_end().into(),
    }
}

fn is_block(node: &Node) -> bool {
    !node.members().is_empty() || !node.items().is_empty()
}

/// Writes `node` from the current position, which is `indent` columns in, to the end of its last line.
fn write(out: &mut String, node: &Node, indent: usize) {
    let pad = |out: &mut String, width| out.extend(std::iter::repeat_n(' ', width));
    match &node.value {
        Value::List(items) if is_block(node) => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                write(out, item, indent + 2);
            }
        }
        Value::Map(members) if is_block(node) => {
            for (index, member) in members.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                let key = scalar(&member.key);
                if key.len() > MAX_IMPLICIT_KEY {
                    out.extend(["? ", &key, "\n"]);
                    pad(out, indent);
                } else {
                    out.push_str(&key);
                }
                out.push_str(if is_block(&member.node) { ":\n" } else { ": " });
                pad(out, if is_block(&member.node) { indent + 2 } else { 0 });
                write(out, &member.node, indent + 2);
            }
        }
        Value::List(_) => out.push_str("[]\n"),
        Value::Map(_) => out.push_str("{}\n"),
        Value::Null => out.push_str("null\n"),
        Value::Plain(text) => out.extend([text, "\n"]),
        Value::Text(text) => out.extend([&scalar(text), "\n"]),
        Value::Expression(source) => out.extend(["!!js ", &scalar(source), "\n"]),
    }
}

fn scalar(text: &str) -> String {
    // YAML 1.1 readers, which some editors are, take these for booleans.
    let is_keyword = ["null", "y", "n", "yes", "no", "on", "off"].iter().any(|word| text.eq_ignore_ascii_case(word));
    let starts_safely =
        text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_alphabetic() || c == '/' || c == '_');
    let has_safe_characters =
        text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./@=():".contains(c)) && !text.ends_with(':');
    if starts_safely && has_safe_characters && !is_keyword && plain_value(text).is_none() {
        text.into()
    } else {
        quoted(text)
    }
}

/// Uses only escapes that JSON has too.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\t' => quoted.extend(character.escape_default()),
            _ if is_unprintable(character) || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character) => {
                let _ = write!(quoted, "\\u{:04x}", u32::from(character));
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
