//! Writes and edits a JSON object whose values stay JSON text.

use std::borrow::Cow;

use super::read::{Cursor, quote, unquote};

/// The members of a JSON object, in order. What is not edited is written as it was read, so large integers and
/// unknown members survive. If a key is repeated, its last value counts.
///
/// ```
/// let mut object = mcp_wire::Object::parse(r#"{"name": "a", "size": 1e999}"#);
/// object.set_text("name", "b");
/// assert_eq!(object.with("new", "true").to_json(), r#"{"name":"b","size":1e999,"new":true}"#);
/// ```
#[derive(Debug, Clone, Default)]
pub struct Object<'a> {
    members: Vec<Member<'a>>,
}

#[derive(Debug, Clone)]
struct Member<'a> {
    quoted_key: Cow<'a, str>,
    /// The text of the key, kept only if it is written with escapes.
    unescaped_key: Option<String>,
    value: Cow<'a, str>,
}

impl<'a> Member<'a> {
    fn new(quoted_key: Cow<'a, str>, value: Cow<'a, str>) -> Self {
        let unescaped_key = match unquote(&quoted_key) {
            Some(Cow::Owned(key)) => Some(key),
            _ => None,
        };
        Self { quoted_key, unescaped_key, value }
    }

    fn key(&self) -> &str {
        self.unescaped_key.as_deref().unwrap_or(&self.quoted_key[1..self.quoted_key.len() - 1])
    }
}

impl<'a> Object<'a> {
    /// An object without members.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads JSON that has already been checked. Anything but an object gives an empty one.
    pub fn parse(json: &'a str) -> Self {
        let mut members = Vec::new();
        match Cursor::new(json).members(|key, value| members.push(Member::new(key.into(), value.into()))) {
            Ok(()) => Self { members },
            Err(_) => Self::new(),
        }
    }

    /// A member's value as JSON. Null reads as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.get_nullable(key).filter(|value| *value != "null")
    }

    /// A member's value as JSON, even if it is null.
    pub(crate) fn get_nullable(&self, key: &str) -> Option<&str> {
        self.members.iter().rfind(|member| member.key() == key).map(|member| &*member.value)
    }

    /// The text of a member whose value is a string.
    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        unquote(self.get(key)?)
    }

    /// Gives a member the JSON value `raw`, in its place or else at the end. Afterwards the key occurs once.
    pub fn set(&mut self, key: &str, raw: impl Into<Cow<'a, str>>) {
        let Some(first) = self.members.iter().position(|member| member.key() == key) else {
            self.members.push(Member::new(quote(key).into(), raw.into()));
            return;
        };
        self.members[first].value = raw.into();
        self.members.extract_if(first + 1.., |member| member.key() == key).for_each(drop);
    }

    /// Gives a member a string as its value.
    pub fn set_text(&mut self, key: &str, text: &str) {
        self.set(key, quote(text));
    }

    /// [`Self::set`], for building an object in one expression.
    #[must_use]
    pub fn with(mut self, key: &str, raw: impl Into<Cow<'a, str>>) -> Self {
        self.set(key, raw);
        self
    }

    /// [`Self::set_text`], for building an object in one expression.
    #[must_use]
    pub fn with_text(self, key: &str, text: &str) -> Self {
        self.with(key, quote(text))
    }

    /// Removes every member with this key, and returns the last one's value, even if it is null.
    pub fn remove(&mut self, key: &str) -> Option<Cow<'a, str>> {
        self.members.extract_if(.., |member| member.key() == key).last().map(|member| member.value)
    }

    /// Keeps the members for whose key and JSON value `keep` is true.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &str) -> bool) {
        self.members.retain(|member| keep(member.key(), &member.value));
    }

    /// Replaces each value for which `change` gives a new one, and tells whether there was any.
    pub(crate) fn map_values(&mut self, mut change: impl FnMut(&str, &str) -> Option<String>) -> bool {
        let mut changed = false;
        for member in &mut self.members {
            if let Some(value) = change(member.key(), &member.value) {
                member.value = value.into();
                changed = true;
            }
        }
        changed
    }

    /// Replaces the value of `key` if it has one and `change` gives a new one, and tells whether it did.
    pub(crate) fn update(&mut self, key: &str, change: impl FnOnce(&str) -> Option<String>) -> bool {
        let Some(value) = self.get(key).and_then(change) else { return false };
        self.set(key, value);
        true
    }

    /// Each key with its JSON value, null ones included.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.members.iter().map(|member| (member.key(), &*member.value))
    }

    /// Whether there is no member.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Pieces that concatenate to the JSON, so that [`crate::encode`] copies a large value only once.
    pub fn pieces(&self) -> Vec<&str> {
        let mut pieces = Vec::with_capacity(4 * self.members.len() + 2);
        pieces.push("{");
        for (index, member) in self.members.iter().enumerate() {
            if index > 0 {
                pieces.push(",");
            }
            pieces.extend([&*member.quoted_key, ":", &*member.value]);
        }
        pieces.push("}");
        pieces
    }

    /// The object as JSON.
    pub fn to_json(&self) -> String {
        self.pieces().concat()
    }
}
