//! Walks JSON text without building a tree.

use std::borrow::Cow;
use std::ops::Range;

use jiter::{Jiter, Peek};

use crate::unescape::{escaped_unit, unescape};

/// A text is not the JSON that was expected, or nests deeper than 200 levels.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(String);

impl From<jiter::JiterError> for JsonError {
    fn from(error: jiter::JiterError) -> Self {
        Self(error.to_string())
    }
}

/// Reads the values of one JSON text in order.
pub struct Cursor<'a> {
    text: &'a str,
    /// Where in `text` the input of `jiter` starts.
    base: usize,
    jiter: Jiter<'a>,
    is_checked: bool,
}

impl<'a> Cursor<'a> {
    /// Starts before the first value.
    pub fn new(text: &'a str) -> Self {
        Self { text, base: 0, jiter: Jiter::new(text.as_bytes()), is_checked: false }
    }

    /// For text that is known to be JSON. It passes over objects faster, as it does not check them again.
    pub fn of_checked(text: &'a str) -> Self {
        Self { is_checked: true, ..Self::new(text) }
    }

    fn move_to(&mut self, position: usize) {
        self.base = position;
        self.jiter = Jiter::new(&self.text.as_bytes()[position..]);
    }

    fn position(&self) -> usize {
        self.base + self.jiter.current_index()
    }

    /// Whether the next value is an object.
    pub fn at_object(&mut self) -> bool {
        self.jiter.peek().is_ok_and(|peek| peek == Peek::Object)
    }

    /// Whether the next value is an array.
    pub fn at_array(&mut self) -> bool {
        self.jiter.peek().is_ok_and(|peek| peek == Peek::Array)
    }

    /// Runs `read` on the next value, and returns where that value lies.
    pub fn span(&mut self, read: impl FnOnce(&mut Self) -> Result<(), JsonError>) -> Result<Range<usize>, JsonError> {
        self.jiter.peek()?;
        let start = self.position();
        read(self)?;
        Ok(start..self.position())
    }

    /// Passes over the next value. It is checked, unless it is an object in [checked text](Self::of_checked).
    pub fn skip(&mut self) -> Result<(), JsonError> {
        if !(self.is_checked && self.at_object()) {
            return Ok(self.jiter.next_skip()?);
        }
        let start = self.position();
        let length = object_length(&self.text.as_bytes()[start..]).ok_or_else(|| JsonError("an open object".into()))?;
        self.move_to(start + length);
        Ok(())
    }

    /// The next value as it is written.
    pub fn raw(&mut self) -> Result<&'a str, JsonError> {
        Ok(&self.text[self.span(Self::skip)?])
    }

    /// The next value if it is a string; any other is passed over. For text that has already been checked.
    pub fn string(&mut self) -> Result<Option<String>, JsonError> {
        if self.jiter.peek()? != Peek::String {
            return self.skip().map(|()| None);
        }
        let start = self.position() + 1;
        let (string, length) = unescape(&self.text[start..]).ok_or_else(|| JsonError("a malformed string".into()))?;
        self.move_to(start + length);
        Ok(Some(string))
    }

    /// Reads an object. `key` classifies each key, and `value` must then read that member's value.
    pub fn object<K>(
        &mut self,
        key: impl Fn(&str) -> K,
        mut value: impl FnMut(K, &mut Self) -> Result<(), JsonError>,
    ) -> Result<(), JsonError> {
        let mut next = self.jiter.next_object()?.map(&key);
        while let Some(current) = next {
            value(current, self)?;
            next = self.jiter.next_key()?.map(&key);
        }
        Ok(())
    }

    /// Reads an object, and shows each key, in its quotes, and each value as they are written.
    pub fn members(&mut self, mut member: impl FnMut(&'a str, &'a str)) -> Result<(), JsonError> {
        let mut previous_end = self.position();
        self.object(
            |_| (),
            |(), cursor| {
                let is_punctuation = |character| matches!(character, '{' | ',' | ':' | ' ' | '\t' | '\n' | '\r');
                let key = cursor.text[previous_end..cursor.position()].trim_matches(is_punctuation);
                member(key, cursor.raw()?);
                previous_end = cursor.position();
                Ok(())
            },
        )
    }

    /// Reads an array. `element` must read one value each time.
    pub fn array(&mut self, mut element: impl FnMut(&mut Self) -> Result<(), JsonError>) -> Result<(), JsonError> {
        let mut next = self.jiter.next_array()?;
        while next.is_some() {
            element(self)?;
            next = self.jiter.array_step()?;
        }
        Ok(())
    }

    /// Checks that only white space is left.
    pub fn finish(&mut self) -> Result<(), JsonError> {
        Ok(self.jiter.finish()?)
    }
}

/// The length of the checked object that `json` starts with. A brace is inside a string if an odd number of unescaped
/// quotes precedes it.
fn object_length(json: &[u8]) -> Option<usize> {
    let (mut depth, mut quotes, mut counted) = (0_usize, 0, 0);
    for at in memchr::memchr3_iter(b'{', b'}', b'\\', json) {
        // The second of two backslashes has been passed over with the first.
        let Some(between) = json.get(counted..at) else { continue };
        quotes += memchr::memchr_iter(b'"', between).count();
        counted = at + 1;
        match json[at] {
            b'\\' => counted += 1,
            _ if quotes % 2 == 1 => {}
            b'{' => depth += 1,
            _ if depth == 1 => return Some(at + 1),
            _ => depth -= 1,
        }
    }
    None
}

/// The values of the named members of an object, as they are written. Null reads as absent, and so does everything
/// when `json` is not an object.
///
/// ```
/// let [b, c] = mcp_wire::json::members(r#"{"a": 1, "b": [1.50], "c": null}"#, ["b", "c"]);
/// assert_eq!((b, c), (Some("[1.50]"), None));
/// ```
pub fn members<'a, const N: usize>(json: &'a str, names: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    let read = Cursor::new(json).object(
        |key| names.iter().position(|name| *name == key),
        |position, cursor| {
            let value = cursor.raw()?;
            if let Some(position) = position {
                found[position] = Some(value).filter(|value| *value != "null");
            }
            Ok(())
        },
    );
    read.map_or([None; N], |()| found)
}

/// The text of a JSON string that has already been checked, or `None` for any other value.
pub fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inside.as_bytes()).is_none() {
        return Some(Cow::Borrowed(inside));
    }
    unescape(&json[1..]).map(|(text, _)| text.into())
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string always serialises")
}

/// What stands between the quotes of `text` as a JSON string. An ordinary name costs no allocation.
pub fn escape(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        return text.into();
    }
    let quoted = quote(text);
    quoted[1..quoted.len() - 1].to_owned().into()
}

/// What stands between the braces of a JSON object.
pub fn inside_braces(object: &str) -> &str {
    object.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default().trim()
}

/// Replaces each escape that is half a surrogate pair with `\ufffd`. `None` if there is none.
pub fn mend_surrogates(json: &str) -> Option<Vec<u8>> {
    let mut bytes = None;
    let mut at = 0;
    while let Some(offset) = json.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match escaped_unit(json, at) {
            Some(0xD800..=0xDBFF) if matches!(escaped_unit(json, at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => {
                bytes.get_or_insert_with(|| json.as_bytes().to_vec())[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    bytes
}
