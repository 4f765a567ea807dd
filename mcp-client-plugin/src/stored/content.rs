//! What a stored catalogue holds.

use host_abi::Definition;
use mcp_wire::json;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct StoredCatalog {
    #[serde(flatten)]
    pub server: StoredTools,
    /// In the order of `entries::KINDS`. `None` for a list that could not be stored.
    pub lists: [Option<KnownList>; 3],
}

/// What a server has answered before its row became ready.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredTools {
    pub protocol_version: String,
    /// The result of `initialize` or `server/discover`, as it was written.
    pub handshake: String,
    /// As they are published, so without those that the row's filters leave out.
    pub tools: Vec<Item>,
}

/// A server's prompts, resources or templates.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KnownList {
    /// The server has not declared the list, or does not know its method.
    Absent,
    Items(Vec<Item>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub own_name: String,
    /// JSON, kept as text so that it keeps its spelling.
    pub fields: String,
}

impl Item {
    pub fn new(definition: &Definition, own_name: &str) -> Self {
        Self { name: definition.name.clone(), own_name: own_name.into(), fields: definition.fields.clone() }
    }

    pub fn definition(&self) -> Definition {
        Definition { name: self.name.clone(), fields: self.fields.clone() }
    }

    fn holds_a_secret(&self) -> bool {
        is_masked(&self.name) || is_masked(&self.own_name) || is_masked(&readable_text(&self.fields))
    }
}

impl StoredTools {
    /// Whether both have the same instructions, and tools of the same names.
    pub fn offers_the_same(&self, other: &Self) -> bool {
        let instructions = |answers: &Self| {
            let handshake: serde_json::Value = serde_json::from_str(&answers.handshake).unwrap_or_default();
            handshake["instructions"].clone()
        };
        instructions(self) == instructions(other)
            && self.tools.iter().map(|tool| &tool.name).eq(other.tools.iter().map(|tool| &tool.name))
    }

    pub fn hold_a_secret(&self) -> bool {
        is_masked(&readable_text(&self.handshake)) || self.tools.iter().any(Item::holds_a_secret)
    }
}

impl KnownList {
    pub fn items(&self) -> &[Item] {
        match self {
            Self::Absent => &[],
            Self::Items(items) => items,
        }
    }

    pub fn holds_a_secret(&self) -> bool {
        self.items().iter().any(Item::holds_a_secret)
    }
}

fn is_masked(text: &str) -> bool {
    host_abi::redact(text) != text
}

/// The strings of a JSON text without their escapes, and its numbers, one on each line.
///
/// The other literals are left out, as they cannot be a secret.
fn readable_text(json: &str) -> String {
    let mut text = String::new();
    let mut rest = json;
    while let Some(start) = rest.find(|character: char| character == '"' || character.is_ascii_digit()) {
        rest = &rest[start..];
        let length = json::Cursor::new(rest).raw().map_or(rest.len(), str::len);
        let (literal, after) = rest.split_at(length);
        text.push_str(&json::unquote(literal).unwrap_or(literal.into()));
        text.push('\n');
        rest = after;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_searched_without_their_escapes() {
        let json = r#"{"a\"b": [true, -12.5e3, null, "s\u0065cret"], "n": 7}"#;
        assert_eq!(readable_text(json), "a\"b\n12.5e3\nsecret\nn\n7\n");
    }
}
