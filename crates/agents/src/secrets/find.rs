//! Finds the secrets that are written into the texts of a server. In doubt a text counts as a secret, because a leak
//! cannot be taken back.

use std::ops::Range;

use cordis_secrets::credentials::{
    is_harmless, is_secret_name, is_secret_option, named_secrets, random_runs, url_passwords, url_secrets,
};

use super::harmless::{is_commit, is_setting, names_a_secret, resembles_token};
use crate::server::Server;
use crate::template::{Piece, Template, UNKNOWN, is_identifier};

/// One text of a server.
pub struct Text<'a> {
    /// Where it stands in the row, such as `env.API_KEY` or `args.2`.
    pub field: String,
    /// The variable, header or option that it is the value of, or else its field.
    pub name: String,
    pub template: &'a mut Template,
    /// Whether its name or its place says that it is a secret, whatever it looks like.
    is_marked: bool,
    /// The length of the `--option=` or `Header: ` that it starts with.
    label_length: usize,
}

/// Whether a secret is written into any text of the server.
pub fn has_secret(server: &mut Server) -> bool {
    texts_of(server).iter().any(Text::holds_secret)
}

/// All texts of the server in which a row resolves `${credential:NAME}`.
pub fn texts_of(server: &mut Server) -> Vec<Text<'_>> {
    let mut texts = vec![Text::unmarked(server.address_field(), &mut server.address)];
    let mut previous = String::new();
    for (index, argument) in server.args.iter_mut().enumerate() {
        let outline = argument.outline();
        texts.push(Text::argument(index, &previous, argument));
        previous = outline;
    }
    for (name, template) in &mut server.env {
        let is_marked = names_a_secret(name, &template.outline());
        texts.push(Text { name: name.clone(), is_marked, ..Text::unmarked(&format!("env.{name}"), template) });
    }
    for (name, template) in &mut server.headers {
        let is_marked = !is_setting(name, &template.outline());
        texts.push(Text { name: name.clone(), is_marked, ..Text::unmarked(&format!("headers.{name}"), template) });
    }
    if let Some(template) = &mut server.oauth.client_secret {
        texts.push(Text {
            name: "client secret".into(),
            is_marked: true,
            ..Text::unmarked("oauth.clientSecret", template)
        });
    }
    texts.extend(server.cwd.as_mut().map(|template| Text::unmarked("cwd", template)));
    texts
}

impl<'a> Text<'a> {
    fn unmarked(field: &str, template: &'a mut Template) -> Self {
        Self { field: field.into(), name: field.into(), template, is_marked: false, label_length: 0 }
    }

    fn argument(index: usize, previous: &str, template: &'a mut Template) -> Self {
        let outline = template.outline();
        let mut text = Self::unmarked(&format!("args.{index}"), template);
        let is_word = |name: &str| is_identifier(&name.replace('-', "_"));
        if matches!(previous, "-H" | "--header") && !outline.contains([UNKNOWN, '$']) {
            text.is_marked = true;
            if let Some((name, value)) = outline.split_once(':').filter(|(name, _)| is_word(name)) {
                text.name = name.into();
                text.is_marked = !is_setting(name, value.trim());
                text.label_length = outline.len() - value.trim_start().len();
            }
        } else if is_secret_option(previous) && !outline.starts_with("--") {
            text.name = previous.into();
            text.is_marked = names_a_secret(previous, &outline);
        } else if let Some((name, value)) = outline.split_once('=')
            // Other words before `=` may be Base64, whose padding that is.
            && is_word(name) && (name.starts_with("--") || is_secret_name(name)) && !value.trim_matches('=').is_empty()
        {
            text.name = name.into();
            text.is_marked = names_a_secret(name, value);
            text.label_length = name.len() + 1;
        }
        text
    }

    pub fn holds_secret(&self) -> bool {
        self.secret_part().is_some() || self.template.pieces.iter().any(has_secret_default)
    }

    /// The part of the template's outline that holds all of its secrets. Only in a URL is it clear where a secret ends,
    /// so elsewhere this is all that follows the label.
    pub fn secret_part(&self) -> Option<Range<usize>> {
        let outline = self.template.outline();
        let value = without_scheme(&outline[self.label_length..]);
        let value_start = outline.len() - value.len();
        let is_plain_setting = is_setting(&self.name, value) && !resembles_token(value) && !value.contains("://");
        let is_marked = self.is_marked || (self.template.is_confidential && !is_plain_setting);
        if is_marked && is_spelled_out(value) {
            return Some(value_start..outline.len());
        }
        let found = secrets_by_shape(&outline);
        let start = found.iter().map(|secret| secret.start).min()?;
        let end = found.iter().map(|secret| secret.end).max()?;
        if start < value_start {
            Some(0..outline.len())
        } else if is_plain_url(value) {
            Some(whole_url_parts(&outline, start..end))
        } else {
            Some(value_start..outline.len())
        }
    }
}

/// Whether this is a `${API_KEY:-default}` whose default is written out.
pub fn has_secret_default(piece: &Piece) -> bool {
    matches!(piece, Piece::Variable { name, default: Some(default) } if names_a_secret(name, default) && is_spelled_out(default))
}

/// Whether a value is there to be read, as opposed to coming from a variable or being a mere switch.
pub fn is_spelled_out(value: &str) -> bool {
    let is_reference = |word: &str| word.contains(UNKNOWN) || (word.starts_with("${") && word.ends_with('}'));
    value.split([' ', ';']).any(|word| !(word.is_empty() || is_reference(word) || is_harmless(word)))
}

/// The token of `Bearer TOKEN`.
fn without_scheme(value: &str) -> &str {
    value.split_once(' ').filter(|(scheme, _)| is_harmless(scheme)).map_or(value, |(_, token)| token)
}

/// Where `text` has a password, a value after a credential's name, or something random.
fn secrets_by_shape(text: &str) -> Vec<Range<usize>> {
    // Each finder returns slices of the text that it is given.
    let start_of = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    let is_no_setting = |value: &&str| {
        let name = last_name_in(&text[..start_of(value)]);
        !is_setting(name, value) && (!is_secret_name(name) || names_a_secret(name, value))
    };
    let named = url_secrets(text).chain(named_secrets(text)).filter(is_no_setting);
    // Paths and image digests are random too, but public.
    let is_public = |word: &str| word.starts_with(['/', '.', UNKNOWN]) || word.contains("@sha256:");
    let random = text.split_whitespace().filter(|word| !is_public(word)).flat_map(random_runs);
    let random_in_urls = url_secrets(text).flat_map(random_runs);
    let all = url_passwords(text).chain(named).chain(random).chain(random_in_urls);
    let secrets = all.filter(|secret| is_spelled_out(secret) && !is_commit(&text[..start_of(secret)], secret));
    secrets.map(|secret| start_of(secret)..start_of(secret) + secret.len()).collect()
}

/// The name in a text that ends in `name=`, `--name ` or `"name": "`.
fn last_name_in(text: &str) -> &str {
    let text = text.trim_end_matches(['=', ':', ' ', '"', '\'', '\\']);
    text.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default()
}

/// Whether `text` is one URL, and not a connection string or a script that holds one.
fn is_plain_url(text: &str) -> bool {
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
        && !text.contains(|c: char| c.is_whitespace() || ";\"'".contains(c))
}

/// Widens `part` to the separators around it, because the random run in a token may be only a part of that token.
fn whole_url_parts(url: &str, part: Range<usize>) -> Range<usize> {
    let in_query = |at: usize| url[..at].contains('?');
    let before = if in_query(part.start) { "?&=" } else { ":/=" };
    let after = if in_query(part.end) { "&" } else { "/?@" };
    let start = url[..part.start].rfind(|c| before.contains(c)).map_or(0, |separator| separator + 1);
    let end = url[part.end..].find(|c| after.contains(c)).map_or(url.len(), |separator| part.end + separator);
    start..end
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::references::with_variables;

    fn check(expected: bool, arguments: &[&str]) {
        for argument in arguments {
            assert_eq!(Text::argument(0, "", &mut with_variables(argument)).holds_secret(), expected, "{argument}");
        }
    }

    #[test]
    fn secrets_are_told_from_settings_by_their_shape() {
        check(true, &["--api-key=abc", "GH_PAT=abc", "run --token abc", "Authorization: Basic abc", "Bearer abc"]);
        check(true, &[r#"{"apiKey": "abc"}"#, r#"{\"apiKey\":\"abc\"}"#, "Server=db;Pwd=abc", "${A_TOKEN:-abc}"]);
        check(true, &["postgres://me:abc@${HOST}/db", "https://h/?key=abc", "https://h/?x=abcdefgh"]);
        check(true, &["https://h/s/3f2b8c1e-9d4a-4b7e-a1c2-5e6f7a8b9c0d/mcp", "ghp_a1B2c3D4e5F6g7H8i9J0"]);
        check(false, &["-y", "@scope/server-keycloak@2025.4.8", "ghcr.io/org/token-server:latest", "API_KEY"]);
        check(false, &["--token=${T}", "Bearer ${T}", "postgres://me:${PW}@db", "https://h/?key=${K}&format=json"]);
        check(false, &["--auth=false", "/nix/store/a1b2c3d4e5f6g7h8i9j0k1l2/bin/x", "${PORT:-80}"]);
    }

    #[test]
    fn a_setting_with_a_credentials_word_in_its_name_is_no_secret() {
        check(false, &["MAX_TOKENS=4096", "--auth-mode=oauth", "--token-file=/run/t", "KEYCLOAK_ID=shop"]);
        check(false, &["GOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json", "SSH_KEY=~/.ssh/id", "run --max-tokens 80"]);
        check(false, &["https://h/mcp?features=database,docs&transport=streamable-http", "TOKEN_URL=https://h/token"]);
        check(false, &["git+https://h/repo@3f2b8c1e9d4a4b7ea1c25e6f7a8b9c0d1e2f3a4b"]);
        check(true, &["TOKEN_URL=https://user:pw@h", "KEYCLOAK_SECRET=abc", "API_TOKENS=abc", "PASSWORD=/a.b"]);
        check(true, &["AWS_SECRET=/abc/def", "KEY_NAME=a1B2c3D4e5F6g7H8i9J0", "API_KEY=1234"]);
        check(true, &["AUTH_HEADER=Basic abc", "API_KEY_PROJECT=abcd1234"]);
    }
}
