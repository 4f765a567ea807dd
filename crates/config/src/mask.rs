//! Masks what looks like a credential wherever it stands, also in a field that no plugin knows.

use std::ops::Range;

use cordis_secrets::credentials::{
    MASK, is_harmless, is_secret_name, is_secret_option, masked, named_secrets, secrets_in, url_queries, url_secrets,
};

use crate::{Member, Node, Value};

/// Stands for the code between the texts of an expression.
const UNKNOWN: char = '\u{fffc}';

/// Returns how many values have changed.
pub fn mask_by_name(node: &mut Node) -> usize {
    mask("", "", node)
}

fn mask(outer_key: &str, key: &str, node: &mut Node) -> usize {
    let replace = |text: &mut String, masked: String| usize::from(std::mem::replace(text, masked) != *text);
    match &mut node.value {
        Value::List(items) => items.iter_mut().map(|item| mask(outer_key, key, item)).sum(),
        Value::Map(members) => {
            members.iter_mut().map(|member| mask_key(member) + mask(key, &member.key, &mut member.node)).sum()
        }
        // A row's id may have an include's as its prefix, as in `auth:files`.
        Value::Text(_) if (outer_key, key) == ("", "id") => 0,
        Value::Text(text) => {
            let masked = masked(text, &secrets_in(key, text));
            replace(text, masked)
        }
        Value::Expression(source) => {
            let is_secret = is_secret_name(key) || outer_key == "headers" || key == "headers";
            let masked = without_literal_secrets(source, is_secret);
            replace(source, masked)
        }
        _ => 0,
    }
}

/// Without a space after its colon, a whole `NAME:value` is a key.
fn mask_key(member: &mut Member) -> usize {
    let Some(at) = member.key.find([':', '=']).filter(|_| member.node.value == Value::Null) else { return 0 };
    member.key.replace_range(at + 1.., MASK);
    1
}

/// Masks the texts that an expression spells out, where they have the shape of a secret or stand in the place of one.
/// That is anywhere if it `gives_secret`, and else after a telling name, as in `{apiKey: 'x'}` or `env.TOKEN ?? 'x'`.
fn without_literal_secrets(source: &str, gives_secret: bool) -> String {
    let texts = texts_in(source);
    let code_before = |index: usize| {
        let start = index.checked_sub(1).map_or(0, |previous| texts[previous].end);
        &source[start..texts.get(index).map_or(source.len(), |text| text.start)]
    };
    let shapes = shaped_secrets(texts.iter().enumerate().map(|(index, at)| (code_before(index), &source[at.clone()])));
    let (mut shown, mut is_named, mut previous) = (String::new(), false, "");
    for (index, at) in texts.iter().enumerate() {
        let (before, text, after) = (code_before(index), &source[at.clone()], code_before(index + 1));
        // A name tells until the next member or item.
        let (ended, item) = before.rsplit_once(',').map_or((false, before), |(_, item)| (true, item));
        let is_fallback_or_member = bare(item).contains([':', '?', '|']) && !bare(item).contains("${");
        is_named = (is_named && !ended)
            || (is_fallback_or_member && item.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_secret_name))
            || (bare(before) == "," && is_secret_option(previous));
        shown.push_str(before);
        match role(bare(before), text, bare(after)) {
            Role::Name => {
                is_named |= is_secret_name(text);
                shown.push_str(text);
            }
            Role::Value if gives_secret || is_named => shown.push_str(MASK),
            Role::Value | Role::Label => shown.push_str(&masked(text, &shapes)),
        }
        previous = text;
    }
    shown + code_before(texts.len())
}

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

/// The code between two texts, without their quotes.
fn bare(code: &str) -> &str {
    code.trim_matches(|c: char| c.is_whitespace() || "'\"`".contains(c))
}

/// What has the shape of a secret once the texts, each given with the code before it, are read as one.
fn shaped_secrets<'a>(texts: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let mut outline = String::new();
    for (code, text) in texts {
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

/// Where the insides of strings are in JavaScript, and the parts of templates around each `${...}`.
fn texts_in(source: &str) -> Vec<Range<usize>> {
    let (mut texts, mut characters) = (Vec::new(), source.char_indices().peekable());
    // For each open brace, whether a template goes on after it.
    let mut braces = Vec::new();
    while let Some((at, character)) = characters.next() {
        let quote = match character {
            '\'' | '"' | '`' => character,
            '}' if braces.pop() == Some(true) => '`',
            _ => {
                braces.extend((character == '{').then_some(false));
                let end = at + length_of_aside(&source[..at], &source[at..]);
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
        texts.push(at + 1..end);
    }
    texts
}

/// The length of the comment or the regular expression that `rest` starts with, in which a quote opens no text.
fn length_of_aside(before: &str, rest: &str) -> usize {
    let up_to = |end: &str| rest[2..].find(end).map_or(rest.len(), |at| 2 + at + end.len());
    match rest.as_bytes() {
        [b'/', b'/', ..] => up_to("\n"),
        [b'/', b'*', ..] => up_to("*/"),
        // After a value, a slash divides.
        [b'/', inside @ ..] if !before.trim_end().ends_with(|c: char| c.is_alphanumeric() || ")]_'\"`".contains(c)) => {
            let (mut is_escaped, mut is_in_class) = (false, false);
            let is_end = |byte: &u8| {
                let is_plain = !std::mem::replace(&mut is_escaped, false);
                is_escaped = is_plain && *byte == b'\\';
                is_in_class = if is_plain && b"[]".contains(byte) { *byte == b'[' } else { is_in_class };
                is_plain && !is_in_class && *byte == b'/'
            };
            inside.iter().position(is_end).map_or(0, |at| at + 2)
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each `zq1` is masked, and nothing else.
    #[track_caller]
    fn check(gives_secret: bool, sources: &[&str]) {
        for source in sources {
            assert_eq!(without_literal_secrets(source, gives_secret), source.replace("zq1", MASK));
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
