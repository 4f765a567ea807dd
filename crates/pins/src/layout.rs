//! Writes JSON in one fixed layout, in which every character can be seen.
//!
//! It works on the text and not on a parsed tree, so numbers keep their spelling and repeated keys stay.

use std::fmt::Write;

use mcp_wire::json::{self, Cursor};

/// Letters and symbols that show as blank space, although Unicode counts them as printable.
const BLANKS: [char; 5] = ['\u{115f}', '\u{1160}', '\u{2800}', '\u{3164}', '\u{ffa0}'];

/// Without white space. `json` has been checked.
pub(crate) fn compact(json: &str) -> String {
    tokens(json).collect()
}

/// With each member and item on a line of its own. `json` has been checked.
pub(crate) fn indented(json: &str) -> String {
    let mut text = String::new();
    let mut depth = 0_usize;
    let mut has_just_opened = false;
    let mut is_after_comma = false;
    for token in tokens(json) {
        let closes = token == "}" || token == "]";
        depth -= usize::from(closes);
        // An empty object or list stays on one line.
        if is_after_comma || has_just_opened != closes {
            text.push('\n');
            text.extend(std::iter::repeat_n("  ", depth));
        }
        text.push_str(if token == ":" { ": " } else { &token });
        has_just_opened = token == "{" || token == "[";
        is_after_comma = token == ",";
        depth += usize::from(has_just_opened);
    }
    text
}

fn tokens(json: &str) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.chars().next()? {
            '{' | '}' | '[' | ']' | ':' | ',' => 1,
            _ => Cursor::new(rest).raw().map_or(rest.len(), str::len),
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        Some(json::unquote(token).map_or(token.into(), |text| quote(&text).into()))
    })
}

/// `text` as a JSON string, with an escape for each character that a reader could miss or a terminal would act on.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(character.escape_default()),
            ' '..='~' => quoted.push(character),
            _ if character.escape_debug().len() == 1 && !BLANKS.contains(&character) => quoted.push(character),
            _ => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    let _ = write!(quoted, "\\u{unit:04x}");
                }
            }
        }
    }
    quoted.push('"');
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_repeated_keys_stay_as_they_are() {
        let json = r#" { "a" : [1.50, 1e999, {}, []], "\u0061": null } "#;
        assert_eq!(compact(json), r#"{"a":[1.50,1e999,{},[]],"a":null}"#);
        assert_eq!(indented(json), "{\n  \"a\": [\n    1.50,\n    1e999,\n    {},\n    []\n  ],\n  \"a\": null\n}");
    }

    #[test]
    fn hidden_characters_are_spelt_out() {
        let text = "é日本\u{200b}\u{202e}\u{e0041}\u{fe0f}\u{3164}\u{a0}\u{1b}\u{7f}\u{85}";
        assert_eq!(quote(text), r#""é日本\u200b\u202e\udb40\udc41\ufe0f\u3164\u00a0\u001b\u007f\u0085""#);
    }
}
