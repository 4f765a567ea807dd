//! Takes text apart, for both kinds of ranking.

use std::borrow::Cow;

use unicode_general_category::{GeneralCategory, get_general_category};
use unicode_normalization::UnicodeNormalization;

/// The text up to the end of its first sentence or paragraph.
pub fn first_sentence(text: &str) -> &str {
    let text = text.trim();
    for (position, character) in text.char_indices() {
        let (before, after) = text.split_at(position + character.len_utf8());
        let is_end = match character {
            '.' => after.starts_with(char::is_whitespace) && !before.ends_with("e.g.") && !before.ends_with("i.e."),
            '!' | '?' => after.starts_with(char::is_whitespace),
            '。' => true,
            '\n' => after.trim_start_matches([' ', '\t', '\r']).starts_with('\n'),
            _ => false,
        };
        if is_end {
            return before.trim_end();
        }
    }
    text
}

/// The text on one line of at most this many characters. If it is cut, it ends in an ellipsis.
pub fn summary(text: &str, max_characters: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(max_characters).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The start of the text, of at most this many bytes.
pub fn cut(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

pub fn without_accents(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.nfd().filter(|character| get_general_category(*character) != GeneralCategory::NonspacingMark).collect()
}

/// Whether this is a Chinese character, as Japanese also uses them.
pub fn is_ideograph(character: char) -> bool {
    matches!(character, '\u{3400}'..='\u{4dbf}' | '\u{4e00}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{2fa1f}')
}

/// The parts of a word in `camelCase`. `readHTTPHeader` has three, and `URLs` has one.
pub fn camel_case_parts(word: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut previous = ' ';
    for (position, character) in word.char_indices() {
        if character.is_uppercase() {
            let small_letters_after = word[position..].chars().skip(1).take(2).filter(|next| next.is_lowercase());
            if previous.is_lowercase() || previous.is_uppercase() && small_letters_after.count() == 2 {
                parts.push(&word[start..position]);
                start = position;
            }
        }
        previous = character;
    }
    parts.push(&word[start..]);
    parts
}

/// An identifier as words with spaces between them.
pub fn spelled_out(identifier: &str) -> String {
    let words = identifier.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.flat_map(camel_case_parts).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_split_into_words() {
        assert_eq!(spelled_out("readHTTPHeader"), "read HTTP Header");
        assert_eq!(spelled_out("list_URLs--v2"), "list URLs v2");
    }

    #[test]
    fn a_summary_keeps_to_its_length() {
        assert_eq!(summary(" Réads\n a  file ", 12), "Réads a file");
        assert_eq!(summary("Réads a file", 4), "Réa…");
    }

    #[test]
    fn a_sentence_ends_at_its_stop_or_its_paragraph() {
        assert_eq!(first_sentence(" Reads a file, e.g. a.txt. Then more."), "Reads a file, e.g. a.txt.");
        assert_eq!(first_sentence("One\r\nline\r\n\r\nArgs:"), "One\r\nline");
        assert_eq!(first_sentence("搜索。更多"), "搜索。");
    }
}
