//! A JSON Schema as a tree over its text, for following and rewriting references in one pass.

use std::borrow::Cow;
use std::ops::Range;

use crate::json::{Cursor, JsonError, unquote};

/// Keywords whose value is data, in which a `$ref` is only a key.
const DATA_KEYWORDS: [&str; 4] = ["const", "default", "enum", "examples"];
/// Keywords whose value maps names to schemas. Those names are not keywords.
const MAP_KEYWORDS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// One JSON value in a schema.
pub(crate) struct Node<'a> {
    /// The key under which an object holds this value; otherwise empty.
    pub key: Cow<'a, str>,
    /// The value as it is written.
    pub raw: &'a str,
    /// Where `raw` lies in the schema.
    pub span: Range<usize>,
    /// The members of an object, or the items of an array.
    pub children: Vec<Self>,
}

impl<'a> Node<'a> {
    /// `None` if the text is not JSON.
    pub fn parse(json: &'a str) -> Option<Self> {
        Self::read(json, &mut Cursor::new(json), 0).ok()
    }

    fn read(json: &'a str, cursor: &mut Cursor<'a>, depth: usize) -> Result<Self, JsonError> {
        // No checked message nests this deep. The limit only keeps other input from exhausting the stack.
        const MAX_DEPTH: usize = 256;
        let mut children = Vec::new();
        let mut read_child = |cursor: &mut Cursor<'a>| Self::read(json, cursor, depth + 1).map(|it| children.push(it));
        let span = cursor.span(|cursor| {
            if depth < MAX_DEPTH && cursor.at_object() {
                cursor.object(|_| (), |(), cursor| read_child(cursor))
            } else if depth < MAX_DEPTH && cursor.at_array() {
                cursor.array(read_child)
            } else {
                cursor.skip()
            }
        })?;
        let mut node = Self { key: "".into(), raw: &json[span.clone()], span, children };
        if node.is_object() {
            let mut previous_end = node.span.start;
            for child in &mut node.children {
                let quoted_key = json[previous_end..child.span.start].trim_matches(|character| character != '"');
                child.key = unquote(quoted_key).unwrap_or_default();
                previous_end = child.span.end;
            }
        }
        Ok(node)
    }

    pub fn is_object(&self) -> bool {
        self.raw.starts_with('{')
    }

    pub fn is_array(&self) -> bool {
        self.raw.starts_with('[')
    }

    /// The text of a string.
    pub fn text(&self) -> Option<Cow<'a, str>> {
        unquote(self.raw)
    }

    /// The last member with this key.
    pub fn member(&self, key: &str) -> Option<&Self> {
        self.children.iter().rfind(|child| child.key == key)
    }

    /// The `$id` of a schema that is a document of its own: references inside it start from there.
    pub fn document_id(&self) -> Option<Cow<'a, str>> {
        self.member("$id")?.text().filter(|id| !id.is_empty() && !id.starts_with('#'))
    }

    /// The objects directly below this schema that may be schemas. Those under unknown keywords count, because a
    /// reference can point there.
    pub fn subschemas(&self) -> impl Iterator<Item = &Self> {
        let keywords = self.children.iter().filter(|keyword| !DATA_KEYWORDS.contains(&&*keyword.key));
        let candidates = keywords.flat_map(|keyword| {
            let holds_several = keyword.is_array() || MAP_KEYWORDS.contains(&&*keyword.key);
            if holds_several { &keyword.children[..] } else { std::slice::from_ref(keyword) }
        });
        candidates.filter(|candidate| candidate.is_object())
    }
}

/// One step on the way from a node to one that it contains.
#[cfg(feature = "repair")]
pub(crate) struct Step<'n, 'a> {
    /// The node that the step arrives at.
    pub node: &'n Node<'a>,
    /// Its position, if it is an item of an array.
    index: Option<usize>,
}

#[cfg(feature = "repair")]
impl Step<'_, '_> {
    /// The key or the index.
    pub fn name(&self) -> String {
        self.index.map_or_else(|| self.node.key.to_string(), |index| index.to_string())
    }
}

#[cfg(feature = "repair")]
impl<'a> Node<'a> {
    /// The way from this node down to `target`.
    pub fn steps_to<'n>(&'n self, target: &Self) -> impl Iterator<Item = Step<'n, 'a>> + use<'n, 'a> {
        let start = target.span.start;
        let mut parent = self;
        std::iter::from_fn(move || {
            let position = parent.children.partition_point(|child| child.span.start <= start).checked_sub(1)?;
            let index = parent.is_array().then_some(position);
            parent = &parent.children[position];
            Some(Step { node: parent, index })
        })
    }
}
