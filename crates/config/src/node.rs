//! The tree of values in a config file.

use std::hash::{Hash, Hasher};

use crate::location::Location;

/// A value in a config file, with its place.
#[derive(Debug, Clone, Default)]
pub struct Node {
    /// Where the value starts.
    pub at: Location,
    /// The value, with aliases and merge keys resolved.
    pub value: Value,
}

/// The kinds of [`Node`].
#[derive(Debug, Clone, Default, PartialEq, Hash)]
pub enum Value {
    /// `null`, `~` or nothing.
    #[default]
    Null,
    /// A number or a boolean, as it was typed.
    Plain(String),
    /// A string.
    Text(String),
    /// The source of a `!!js` expression.
    Expression(String),
    /// A sequence.
    List(Vec<Node>),
    /// A mapping, in the order of the file.
    Map(Vec<Member>),
}

/// A key of a mapping, and its value.
#[derive(Debug, Clone)]
pub struct Member {
    /// The key.
    pub key: String,
    /// Where the key stands.
    pub at: Location,
    /// Its value.
    pub node: Node,
}

/// Nodes are equal wherever they stand.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.node == other.node
    }
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

impl Hash for Member {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.key, &self.node).hash(state);
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self { at: Location::default(), value }
    }
}

impl Member {
    /// A member that stands in no file.
    pub fn new(key: impl Into<String>, value: Value) -> Self {
        Self { key: key.into(), at: Location::default(), node: value.into() }
    }
}

impl Node {
    /// The members of a mapping; none for anything else.
    pub fn members(&self) -> &[Member] {
        if let Value::Map(members) = &self.value { members } else { &[] }
    }

    /// The items of a sequence; none for anything else.
    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// The values of a mapping, or the items of a sequence.
    pub fn children_mut(&mut self) -> Vec<&mut Node> {
        match &mut self.value {
            Value::List(items) => items.iter_mut().collect(),
            Value::Map(members) => members.iter_mut().map(|member| &mut member.node).collect(),
            _ => Vec::new(),
        }
    }

    /// The value under `key` of a mapping, unless it is null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.members()
            .iter()
            .find(|member| member.key == key)
            .map(|member| &member.node)
            .filter(|node| node.value != Value::Null)
    }

    /// A string, or a number or boolean as it was typed.
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) | Value::Plain(text) = &self.value { Some(text) } else { None }
    }

    pub(crate) fn boolean(&self) -> Option<bool> {
        if let Value::Plain(text) = &self.value { plain_value(text)?.as_bool() } else { None }
    }

    /// The place that `path` leads to, or the nearest on its way that exists.
    pub fn locate<'a>(&'a self, path: &[String], nearest: &'a Location) -> &'a Location {
        let Some((step, rest)) = path.split_first() else { return nearest };
        let next = match &self.value {
            Value::Map(members) => {
                members.iter().find(|member| member.key == *step).map(|member| (&member.node, &member.at))
            }
            Value::List(items) => {
                step.parse().ok().and_then(|index: usize| items.get(index)).map(|item| (item, &item.at))
            }
            _ => None,
        };
        next.map_or(nearest, |(node, at)| node.locate(rest, at))
    }

    /// Takes over each scalar that differs in `masked`, a JSON value of the same shape. Returns how many did.
    pub fn mask(&mut self, masked: &serde_json::Value) -> usize {
        match (&mut self.value, masked.as_str()) {
            (Value::List(items), _) => {
                items.iter_mut().enumerate().map(|(index, item)| item.mask(&masked[index])).sum()
            }
            (Value::Map(members), _) => members.iter_mut().map(|member| member.node.mask(&masked[&member.key])).sum(),
            (Value::Text(text) | Value::Plain(text), Some(masked)) if text != masked => {
                self.value = Value::Text(masked.into());
                1
            }
            _ => 0,
        }
    }
}

/// The boolean or finite number that an unquoted scalar is in YAML 1.2's core schema.
pub(crate) fn plain_value(text: &str) -> Option<serde_json::Value> {
    let radix = |prefix, radix| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok().map(Into::into);
    match text {
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ => (text.parse::<i64>().ok().map(Into::into))
            .or_else(|| radix("0x", 16))
            .or_else(|| radix("0o", 8))
            .or_else(|| serde_json::Number::from_f64(text.parse().ok()?).map(Into::into)),
    }
}
