//! Finds the references to variables in a text, in the notations of all clients.

use cordis_secrets::credentials::is_credential_name;

use crate::template::{Piece, Template, is_identifier};

/// Bounds the search for a closing brace, which would otherwise make a text of many `${` quadratic.
const MAX_REFERENCE_BYTES: usize = 4096;

/// A part of a text that some client would replace.
#[derive(Clone, Copy)]
pub enum Reference<'a> {
    /// The inside of `${...}`.
    Braced(&'a str),
    /// The word of `$WORD`, which may be empty.
    Bare(&'a str),
    /// The inside of `${{ ... }}`, without the spaces.
    DoubleBraced(&'a str),
    /// The name of `$env:NAME`.
    PowerShell(&'a str),
    /// Both parts of `{env:NAME}` or `{file:PATH}`.
    Tagged(&'a str, &'a str),
}

impl<'a> Reference<'a> {
    pub fn braced(self) -> Option<&'a str> {
        if let Self::Braced(inside) = self { Some(inside) } else { None }
    }

    /// The reference at the start of `text`, and the text after it.
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        if let Some(rest) = text.strip_prefix("${{") {
            let (inside, rest) = up_to_brace(rest)?;
            Some((Self::DoubleBraced(inside.trim()), rest.strip_prefix('}')?))
        } else if let Some(rest) = text.strip_prefix("${") {
            up_to_brace(rest).map(|(inside, rest)| (Self::Braced(inside), rest))
        } else if let Some(rest) = text.strip_prefix("$env:") {
            let (name, rest) = first_word(rest);
            Some((Self::PowerShell(name), rest))
        } else if let Some(rest) = text.strip_prefix('$') {
            let (word, rest) = first_word(rest);
            Some((Self::Bare(word), rest))
        } else if text.starts_with("{env:") || text.starts_with("{file:") {
            let (inside, rest) = up_to_brace(&text[1..])?;
            let (tag, value) = inside.split_once(':').filter(|(_, value)| !value.is_empty())?;
            Some((Self::Tagged(tag, value), rest))
        } else {
            None
        }
    }
}

/// The texts before and after the first `}`.
fn up_to_brace(text: &str) -> Option<(&str, &str)> {
    let end = text.bytes().take(MAX_REFERENCE_BYTES).position(|byte| byte == b'}')?;
    Some((&text[..end], &text[end + 1..]))
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}

/// Reads `${NAME}` and `${NAME:-default}`.
pub fn with_variables(text: &str) -> Template {
    expand(text, |reference| shell_variable(reference.braced()?).map(Into::into))
}

/// Reads `NAME` or `NAME:-default`.
pub fn shell_variable(text: &str) -> Option<Piece> {
    let (name, default) = match text.split_once(":-") {
        Some((name, default)) => (name, Some(default.into())),
        None => (text, None),
    };
    is_identifier(name).then(|| Piece::Variable { name: name.into(), default })
}

/// For a client that reads an unset variable as empty. A credential must still be set, because without it a server
/// fails with an error that does not name the variable.
pub fn empty_if_unset(piece: Piece) -> Piece {
    match piece {
        Piece::Variable { name, default: None } if !is_credential_name(&name) => {
            Piece::Variable { name, default: Some(String::new()) }
        }
        other => other,
    }
}

/// Replaces each reference that `resolve` knows. The others stay text.
pub fn expand(text: &str, mut resolve: impl FnMut(Reference) -> Option<Template>) -> Template {
    let mut parts = Vec::new();
    // Everything before `copied` is in `parts`.
    let mut copied = 0;
    for (start, _) in text.match_indices(['$', '{']) {
        if start >= copied
            && let Some((reference, rest)) = Reference::parse(&text[start..])
            && let Some(resolved) = resolve(reference)
        {
            parts.extend([Template::literal(&text[copied..start]), resolved]);
            copied = text.len() - rest.len();
        }
    }
    parts.push(Template::literal(&text[copied..]));
    Template::join(parts)
}

#[cfg(test)]
mod tests {
    use super::{Reference, expand};
    use crate::template::Template;

    #[test]
    fn no_text_is_lost_between_references() {
        let words = ["$", "{", "}", "${", "${{", "}}", "env:", "file:", "A", ":-", "é"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let text: String = (0..random.usize(0..10)).map(|_| words[random.usize(..words.len())]).collect();
            let spell_again = |reference: Reference| {
                let spelled = match reference {
                    Reference::Braced(inside) => format!("${{{inside}}}"),
                    Reference::Bare(word) => format!("${word}"),
                    Reference::DoubleBraced(inside) => format!("${{{{{inside}}}}}"),
                    Reference::PowerShell(name) => format!("$env:{name}"),
                    Reference::Tagged(tag, value) => format!("{{{tag}:{value}}}"),
                };
                random.bool().then(|| Template::literal(&spelled))
            };
            assert_eq!(expand(&text, spell_again).as_literal(), Some(&*text));
        }
    }
}
