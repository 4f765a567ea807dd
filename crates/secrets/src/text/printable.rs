//! Keeps control characters from reaching a terminal.

use std::borrow::Cow;

/// Whether a terminal would act on the character instead of showing it, line feeds and tabs aside.
pub fn is_unprintable(character: char) -> bool {
    let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders_text || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// Spells out the characters that a terminal would act on. Line feeds and tabs stay.
///
/// ```
/// assert_eq!(cordis_secrets::text::printable("a\x1b[2J\r\nb"), "a\\u{1b}[2J\nb");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_unprintable(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown.into()
}
