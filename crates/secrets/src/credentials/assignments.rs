//! The values that follow a credential's name inside a longer text: a script, a connection string or a URL.

use super::names::{is_harmless, is_password_name, is_secret_name, is_secret_option};

/// The `x` of `API_KEY=x`, `"token": "x"`, `--password x` or `Bearer x`, inside a URL, a script or JSON.
///
/// ```
/// use cordis_secrets::credentials::named_secrets;
///
/// assert!(named_secrets("run --token a --port 80 -H 'Authorization: Basic b' PWD=c").eq(["a", "b", "c"]));
/// ```
pub fn named_secrets(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || "=:\"'`\\,&?;".contains(c);
    let mut parts = text.split_inclusive(is_separator).peekable();
    let mut secrets = Vec::new();
    let mut expects_secret = false;
    while let Some(part) = parts.next() {
        let word = part.trim_end_matches(is_separator);
        if word.is_empty() {
            continue;
        }
        if expects_secret && !word.starts_with("//") && !word.starts_with("--") && !is_harmless(word) {
            secrets.push(word);
        }
        let is_key = part.ends_with(['=', ':']) || parts.peek().is_some_and(|next| [":", "=", "\""].contains(next));
        let is_secret_key = is_key && is_secret_name(word) && !word.contains('/') && !word.ends_with("${credential");
        let is_scheme = is_harmless(word) && word.parse::<bool>().is_err();
        let is_bearer = word.eq_ignore_ascii_case("bearer") || word.ends_with("Bearer");
        expects_secret = is_secret_key || is_secret_option(word) || is_bearer || (expects_secret && is_scheme);
    }
    secrets.into_iter()
}

/// The secrets in quotes or braces, which may hold separators: `Pwd={a;b}`, `password='a b'`, `--token "a b"`.
pub(super) fn quoted_secrets(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(['{', '"', '\'']).filter_map(|(start, _)| {
        let before = text[..start].trim_end();
        let follows_name = match before.strip_suffix('=') {
            Some(before) => is_secret_name(last_name(before)),
            None => is_secret_option(last_name(before)),
        };
        if !follows_name {
            return None;
        }
        let value = unquoted(&text[start..])?;
        // A shell expands `"Bearer $TOKEN"`, so that only refers to a secret.
        let has_variable = text[start..].starts_with('"') && value.split(' ').any(|word| word.starts_with('$'));
        (!has_variable && is_value(value)).then_some(value)
    })
}

/// The secrets of `Server=h;Password=x`. Only a semicolon ends a value there, so a password may hold anything else.
pub(super) fn connection_string_secrets(text: &str) -> impl Iterator<Item = &str> {
    pairs(text, ';').into_iter().filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value)
}

/// The passwords of `Server=h;Password=x`, and of PostgreSQL's `host=h password=x`.
pub(super) fn connection_string_passwords(text: &str) -> impl Iterator<Item = &str> {
    let pairs = pairs(text, ';').into_iter().chain(pairs(text, ' '));
    pairs.filter(|(name, value)| is_password_name(name) && !value.starts_with('$')).map(|(_, value)| value)
}

/// The `name=value` pairs of a connection string. A text with fewer than two is no connection string.
fn pairs(text: &str, separator: char) -> Vec<(&str, &str)> {
    let mut pairs = Vec::new();
    let mut start = 0;
    for part in text.split_inclusive(separator) {
        if let Some((name, value)) = part.split_once('=')
            && name.chars().all(|c| c.is_alphanumeric() || c == ' ')
        {
            let rest = text[start + name.len() + 1..].trim_start();
            pairs.push((name.trim(), unquoted(rest).unwrap_or(value.trim_end_matches(separator).trim())));
        }
        start += part.len();
    }
    if pairs.len() < 2 {
        return Vec::new();
    }
    pairs.retain(|(_, value)| is_value(value));
    pairs
}

fn is_value(text: &str) -> bool {
    !text.trim().is_empty() && !is_harmless(text)
}

/// The name or option that `text` ends with.
fn last_name(text: &str) -> &str {
    text.trim_end().rsplit(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default()
}

/// The inside of the quotes or braces that `text` starts with. The closing one can be escaped by doubling it, as
/// connection strings do, and a quote also by a backslash.
fn unquoted(text: &str) -> Option<&str> {
    let closer = match text.chars().next()? {
        '{' => '}',
        quote @ ('"' | '\'') => quote,
        _ => return None,
    };
    let inside = &text[1..];
    let mut characters = inside.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        if character == '\\' && closer != '}' {
            characters.next();
        } else if character == closer && characters.next_if(|(_, next)| *next == closer).is_none() {
            return Some(&inside[..at]);
        }
    }
    None
}
