//! Masks the secrets that JavaScript source spells out, without running it.

use std::ops::Range;

use super::assignments::named_secrets;
use super::mask::{MASK, masked};
use super::names::{is_harmless, is_secret_name, is_secret_option};
use super::urls::{url_queries, url_secrets};

/// Stands for the code between two strings, whose value is not known.
const UNKNOWN: char = '\u{fffc}';

/// Masks the strings in an expression that have the shape of a secret, or stand in the place of one. That is anywhere
/// if the expression `gives_secret`, and else after a credential's name, as in `{apiKey: 'x'}` or `env.TOKEN ?? 'x'`.
pub fn masked_javascript(source: &str, gives_secret: bool) -> String {
    let strings = strings_in(source);
    let code_before = |index: usize| {
        let start = index.checked_sub(1).map_or(0, |previous| strings[previous].end);
        &source[start..strings.get(index).map_or(source.len(), |string| string.start)]
    };
    let by_shape =
        shaped_secrets(strings.iter().enumerate().map(|(index, at)| (code_before(index), &source[at.clone()])));
    let mut shown = String::new();
    let mut follows_secret_name = false;
    let mut previous = "";
    for (index, at) in strings.iter().enumerate() {
        let before = code_before(index);
        let text = &source[at.clone()];
        // A name applies until the next member or item.
        if before.contains(',') {
            follows_secret_name = false;
        }
        let item = before.rsplit(',').next().unwrap_or(before);
        let is_fallback_or_member = bare(item).contains([':', '?', '|']) && !bare(item).contains("${");
        let has_secret_name = item.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_secret_name);
        follows_secret_name |= is_fallback_or_member && has_secret_name;
        follows_secret_name |= bare(before) == "," && is_secret_option(previous);
        shown.push_str(before);
        match role(bare(before), text, bare(code_before(index + 1))) {
            Role::Name => {
                follows_secret_name |= is_secret_name(text);
                shown.push_str(text);
            }
            Role::Value if gives_secret || follows_secret_name => shown.push_str(MASK),
            Role::Value | Role::Label => shown.push_str(&masked(text, &by_shape)),
        }
        previous = text;
    }
    shown + code_before(strings.len())
}

/// What a string is for.
enum Role {
    /// Of a member, a variable or a module; or what something is compared with.
    Name,
    /// Punctuation, or what introduces a value, as `Bearer ` and `session=` do.
    Label,
    Value,
}

fn role(before: &str, text: &str, after: &str) -> Role {
    let word = text.trim_end_matches([' ', '=', ':']);
    let introduces = word.len() < text.len() && (after.starts_with("${") || after.starts_with('+'));
    if (before.ends_with(['{', ',']) && after.starts_with(':'))
        || ["env[", "getBuiltinModule(", "==", "!="].iter().any(|code| before.ends_with(code))
    {
        Role::Name
    } else if is_harmless(word)
        || !text.contains(char::is_alphanumeric)
        || (introduces && word.chars().all(|c| c.is_alphabetic() || "_-; ".contains(c)))
    {
        Role::Label
    } else {
        Role::Value
    }
}

/// The code between two strings, without their quotes.
fn bare(code: &str) -> &str {
    code.trim_matches(|c: char| c.is_whitespace() || "'\"`".contains(c))
}

/// What has the shape of a secret once the strings, each given with the code before it, are read as one.
fn shaped_secrets<'a>(strings: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let mut outline = String::new();
    for (code, text) in strings {
        match bare(code) {
            "+" => {}
            code if code.contains("${") || code.starts_with(['+', '}']) => outline.push(UNKNOWN),
            _ => outline.extend([' ', UNKNOWN, ' ']),
        }
        outline.push_str(text);
    }
    outline.push(UNKNOWN);
    let pairs = url_queries(&outline).flat_map(|query| query.split('&'));
    let values = pairs.filter_map(|pair| Some(pair.split_once('=')?.1));
    let secrets = url_secrets(&outline).chain(named_secrets(&outline)).chain(values);
    let pieces = secrets.flat_map(|secret| secret.split(UNKNOWN));
    pieces.filter(|piece| piece.contains(char::is_alphanumeric)).map(Into::into).collect()
}

/// Where the insides of strings are, and the parts of templates around each `${...}`.
fn strings_in(source: &str) -> Vec<Range<usize>> {
    let mut strings = Vec::new();
    let mut characters = source.char_indices().peekable();
    // For each open brace, whether it belongs to a template's `${`.
    let mut braces = Vec::new();
    while let Some((at, character)) = characters.next() {
        let quote = match character {
            '\'' | '"' | '`' => character,
            '}' if braces.pop() == Some(true) => '`',
            '{' => {
                braces.push(false);
                continue;
            }
            _ => {
                let end = at + comment_or_regex_length(&source[..at], &source[at..]);
                while characters.next_if(|(next, _)| *next < end).is_some() {}
                continue;
            }
        };
        let end = loop {
            match characters.next() {
                Some((_, '\\')) => _ = characters.next(),
                Some((end, '$')) if quote == '`' && characters.next_if(|(_, next)| *next == '{').is_some() => {
                    braces.push(true);
                    break end;
                }
                Some((end, next)) if next == quote => break end,
                Some(_) => {}
                None => break source.len(),
            }
        };
        strings.push(at + 1..end);
    }
    strings
}

/// The length of the comment or regular expression that `rest` starts with, or 0. A quote in those opens no string.
fn comment_or_regex_length(before: &str, rest: &str) -> usize {
    let up_to = |end: &str| rest[2..].find(end).map_or(rest.len(), |at| 2 + at + end.len());
    // After a value, a slash divides.
    let follows_value = || before.trim_end().ends_with(|c: char| c.is_alphanumeric() || ")]_'\"`".contains(c));
    match rest.as_bytes() {
        [b'/', b'/', ..] => up_to("\n"),
        [b'/', b'*', ..] => up_to("*/"),
        [b'/', ..] if !follows_value() => regex_length(rest),
        _ => 0,
    }
}

fn regex_length(regex: &str) -> usize {
    let mut is_in_class = false;
    let mut bytes = regex.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'[' => is_in_class = true,
            b']' => is_in_class = false,
            b'/' if !is_in_class => return at + 1,
            _ => {}
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each `zq1` is masked, and nothing else.
    #[track_caller]
    fn check(gives_secret: bool, sources: &[&str]) {
        for source in sources {
            assert_eq!(masked_javascript(source, gives_secret), source.replace("zq1", MASK));
        }
    }

    #[test]
    fn in_the_place_of_a_secret_all_values_are_masked() {
        check(true, &["'zq1'", "'Bearer ' + \"zq1\"", "process.platform == 'linux' ? 'zq1' : `zq1`", "'zq1"]);
        check(true, &["({'X-Id': 'zq1', b: `Basic ${btoa('zq1')}`})", "process.env['A'] ?? 'zq1' // it's optional"]);
        check(true, &[r#"process.env.A?.replace(/['"/]\/'/g, '') ?? 'zq1'"#, "/* don't */ 4 / 2 + 'zq1' + 4 / 2"]);
        check(true, &["`ApiKey ${process.env.A}`", "`a=${process.env.A}; b=${process.env.B}`", "[a, b].join(' ')"]);
    }

    #[test]
    fn elsewhere_a_name_or_a_shape_tells() {
        check(false, &["({...process.env, API_KEY: 'zq1', PORT: '80'})", "JSON.stringify({'api-key': 'zq1'})"]);
        check(
            false,
            &["process.env['MY_TOKEN'] || 'zq1'", "['--token', 'zq1', '--no-auth', '/srv']", "'é' + 'Bearer zq1'"],
        );
        check(false, &["`pg://${user}:zq1@${host}/app`", "'https://h/?k=zq1&key=' + key + '&'", "'--token=' + 'zq1'"]);
        check(
            false,
            &["`pg://me:${process.env.PASSWORD}@db/app`", "process.env.PORT ?? '80'", "`${process.env.PWD}/x`"],
        );
    }
}
