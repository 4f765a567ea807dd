//! Remembers secrets, and masks them in any text.
//!
//! The set of secrets belongs to the process, as its log does. It only grows: a token that has been replaced in the
//! config may still be valid.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::printable::printable;
use crate::credentials::{DISTINCTIVE, MASK, is_harmless};

/// Shorter secrets would mask the digits of every status code and line number.
const MIN_LENGTH: usize = 3;
/// Up to this length, lowercase letters alone are likely to be an ordinary word, such as `postgres` or `development`.
const MAX_WORD_LENGTH: usize = 11;
const URL_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

static SECRETS: LazyLock<RwLock<Secrets>> = LazyLock::new(RwLock::default);

/// Each refresh of a token adds to these, so looking for them must not cost more the more there are.
#[derive(Default)]
struct Secrets {
    short: BTreeSet<String>,
    /// By their last bytes, as tokens of one kind start alike.
    long: HashMap<[u8; DISTINCTIVE], Vec<Box<str>>>,
}

impl Secrets {
    fn insert(&mut self, secret: &str) {
        let Some(ending) = secret.as_bytes().last_chunk() else {
            self.short.insert(secret.into());
            return;
        };
        let same_ending = self.long.entry(*ending).or_default();
        if !same_ending.iter().any(|known| **known == *secret) {
            same_ending.push(secret.into());
        }
    }

    /// Longest first, so that a secret that holds another is masked whole.
    fn found_in(&self, text: &str) -> BTreeSet<(Reverse<usize>, &str)> {
        let bytes = if self.long.is_empty() { &[] } else { text.as_bytes() };
        let long = bytes.array_windows().enumerate().flat_map(|(start, ending)| {
            let same_ending = self.long.get(ending).into_iter().flatten().map(|secret| &**secret);
            same_ending.filter(move |secret| bytes[..start + DISTINCTIVE].ends_with(secret.as_bytes()))
        });
        let short = self.short.iter().map(String::as_str).filter(|secret| text.contains(secret));
        // Collecting would first store every occurrence, and a long text may have millions.
        let mut found = BTreeSet::new();
        found.extend(long.chain(short).map(|secret| (Reverse(secret.len()), secret)));
        found
    }
}

/// From now on [`redact`] masks `secret`: also line by line, and as programs escape it.
pub fn conceal(secret: &str) {
    let lines = secret.lines().filter(|line| line.len() >= DISTINCTIVE);
    // No escaping changes a run of letters and digits. Those with only one of the two are common in harmless text.
    let runs = secret
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|run| run.len() >= DISTINCTIVE && run.contains(char::is_alphabetic) && run.contains(char::is_numeric));
    let spellings = escaped(secret);
    let mut secrets = SECRETS.write();
    for spelling in spellings.iter().map(String::as_str).chain([secret]).chain(lines).chain(runs) {
        let spelling = spelling.trim();
        // As for `MAX_TOKENS: 500`, which must not hide an HTTP status.
        let is_small_number = spelling.len() <= MIN_LENGTH && spelling.bytes().all(|byte| byte.is_ascii_digit());
        // Each header's value is given here, also the `true` of a mere switch.
        if spelling.len() >= MIN_LENGTH && !is_small_number && !is_harmless(spelling) {
            secrets.insert(spelling);
        }
    }
}

/// The secret as programs commonly print it.
fn escaped(secret: &str) -> Vec<String> {
    let quoted = serde_json::json!(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let unit = |unit: u16| if unit < 0x80 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    let ascii: String = json.encode_utf16().map(unit).collect();
    let repr = json.replace("\\\"", "\"");
    let url = utf8_percent_encode(secret, URL_COMPONENT).to_string();
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    vec![
        json.into(),
        // PHP's JSON, and Python's.
        ascii.replace('/', "\\/"),
        ascii,
        // A string as Python and Node print it.
        repr.replace('\'', "\\'"),
        repr,
        // In a path, a form and a query, and read from there.
        url.replace("%2F", "/"),
        url.replace("%20", "+"),
        url,
        decoded(secret),
        decoded(&secret.replace('+', " ")),
    ]
}

/// Masks every secret that the process knows of.
///
/// ```
/// cordis_secrets::text::conceal("hunter2!");
/// assert_eq!(cordis_secrets::text::redact("?pw=hunter2%21"), "?pw=<redacted>");
/// ```
pub fn redact(text: &str) -> Cow<'_, str> {
    let secrets = SECRETS.read();
    let found = secrets.found_in(text);
    found.into_iter().fold(text.into(), |text, (_, secret)| mask(&text, secret, |_| true).into())
}

/// Like [`redact`], for a text that a server shows to all its users, such as a tool's description.
///
/// A secret that is an ordinary word is masked only as a value, right after `:` or `=`. Elsewhere the word is there by
/// chance, so a mask would spoil the text, and would give the secret away to whoever knows the original.
///
/// ```
/// use cordis_secrets::text::{conceal, redact_definition};
///
/// conceal("postgres");
/// assert_eq!(redact_definition("Asks postgres at me:postgres@db"), "Asks postgres at me:<redacted>@db");
/// ```
pub fn redact_definition(text: &str) -> Cow<'_, str> {
    let secrets = SECRETS.read();
    let mut masked = Cow::Borrowed(text);
    for (_, secret) in secrets.found_in(text) {
        let is_word = secret.len() <= MAX_WORD_LENGTH && secret.bytes().all(|byte| byte.is_ascii_lowercase());
        masked = Cow::Owned(mask(&masked, secret, |before| !is_word || before.ends_with([':', '='])));
    }
    masked
}

/// A short secret is masked only where it stands as a word. `counts_after` is given the text before each occurrence.
fn mask(text: &str, secret: &str, counts_after: impl Fn(&str) -> bool) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let inside_word = ends_in_word(&text[..start]) || text[end..].starts_with(char::is_alphanumeric);
        if (secret.len() >= DISTINCTIVE || !inside_word) && counts_after(&text[..start]) {
            masked.extend([&text[done..start], MASK]);
            done = end;
        }
    }
    masked + &text[done..]
}

/// The letter that ends a colour code or an escaped line break is no part of a word.
fn ends_in_word(text: &str) -> bool {
    let colour = text.strip_suffix('m').map(|code| code.trim_end_matches(|c: char| c.is_ascii_digit() || c == ';'));
    text.ends_with(char::is_alphanumeric) && !colour.is_some_and(|code| code.ends_with('[')) && !text.ends_with("\\n")
}

/// One printable line without secrets, for logs, errors and statuses.
pub fn safe_line(text: &str) -> String {
    printable(redact(text).trim()).replace('\n', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_however_it_is_escaped_and_words_stay() {
        ["zä/q \\'\"w", "zq9ab", "application/zqx1y2z3w4&"].into_iter().for_each(conceal);
        let spellings = [r#"z\u00e4/q \\'\"w"#, r#"z\u00e4\/q \\'\"w"#, r#"zä/q \\\'"w"#, "z%C3%A4/q%20%5C%27%22w"];
        spellings.iter().for_each(|spelling| assert_eq!(redact(spelling), MASK));
        assert_eq!(redact("\x1b[1;31mzq9ab mzq9ab"), "\x1b[1;31m<redacted> mzq9ab");
        assert_eq!(redact("application&#47;zqx1y2z3w4&amp;"), "application&#47;<redacted>&amp;");
    }
}
