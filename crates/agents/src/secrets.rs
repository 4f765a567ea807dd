//! Finds the texts of a server that have a secret written into them. In doubt a text counts as a secret: a false alarm
//! only costs a private file or a variable, but a leak cannot be taken back.

use std::collections::HashMap;

use cordis_secrets::credentials::{
    is_credential_name, is_harmless, is_secret_name, is_secret_option, named_secrets, random_runs, url_secrets,
};

use crate::names::variable_name;
use crate::server::Server;
use crate::template::{Piece, Template, UNKNOWN, is_identifier};

const PUBLIC_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];

/// Whether a secret is written into any text of the server.
pub fn has_secret(server: &mut Server) -> bool {
    !secrets_of(server).is_empty()
}

/// Has each text with a secret read from a variable instead, and notes which.
pub fn replace_secrets(servers: &mut [Server]) {
    // The secret that each variable stands for. Two different secrets never share a variable.
    let mut assigned = HashMap::new();
    for server in servers {
        let server_name = server.name.clone();
        let mut notes = Vec::new();
        for (field, text) in secrets_of(server) {
            let stem = match field.strip_prefix("env.") {
                Some(name) if is_identifier(name) && is_credential_name(name) => name.into(),
                _ => variable_name(&format!("{server_name} {field}"), true),
            };
            let mut names = [stem.clone()].into_iter().chain((2..).map(|count| format!("{stem}_{count}")));
            let name = names.find(|name| assigned.entry(name.clone()).or_insert_with(|| text.clone()) == text);
            let name = name.expect("the candidates never end");
            notes.push(format!("{field} holds a secret, so it is read from {name}: set that, or use --write"));
            *text = Piece::variable(name).into();
        }
        server.notes.extend(notes);
    }
}

/// Each text that holds a secret, with the name of its field.
fn secrets_of(server: &mut Server) -> Vec<(String, &mut Template)> {
    // Each candidate is the name of a field, whether its place marks it as a secret, and its text.
    let mut texts = vec![(server.address_field().into(), false, &mut server.address)];
    let mut previous = String::new();
    for (index, arg) in server.args.iter_mut().enumerate() {
        let outline = arg.outline();
        let is_header = matches!(previous.as_str(), "-H" | "--header") && !outline.contains([UNKNOWN, '$']);
        let is_named = is_header || (is_secret_option(&previous) && !outline.starts_with("--"));
        texts.push((format!("args.{index}"), is_named, arg));
        previous = outline;
    }
    texts.extend(server.env.iter_mut().map(|(name, text)| (format!("env.{name}"), is_secret_name(name), text)));
    for (name, text) in &mut server.headers {
        texts.push((format!("headers.{name}"), !PUBLIC_HEADERS.contains(&name.to_ascii_lowercase().as_str()), text));
    }
    texts.extend(server.oauth.client_secret.as_mut().map(|text| ("oauth.clientSecret".into(), true, text)));
    let found = texts.into_iter().filter(|(_, is_named, text)| holds_secret(text, *is_named));
    found.map(|(field, _, text)| (field, text)).collect()
}

/// `is_named` says that the place of the text marks it as a secret.
fn holds_secret(text: &Template, is_named: bool) -> bool {
    let outline = text.outline();
    let has_secret_default = text.pieces.iter().any(|piece| {
        matches!(piece, Piece::Variable { name, default: Some(default) } if is_secret_name(name) && is_spelled_out(default))
    });
    has_secret_default
        || ((is_named || text.is_confidential) && is_spelled_out(&outline))
        || url_secrets(&outline).chain(named_secrets(&outline)).any(is_spelled_out)
        || outline.split_whitespace().any(has_token)
}

/// Whether a value is there to be read, as opposed to coming from a variable or being a mere switch.
fn is_spelled_out(value: &str) -> bool {
    let is_reference = |word: &str| word.contains(UNKNOWN) || (word.starts_with("${") && word.ends_with('}'));
    value.split([' ', ';']).any(|word| !(word.is_empty() || is_reference(word) || is_harmless(word)))
}

/// Something random, as in a URL that is its own key. Paths and image digests are random too, but public.
fn has_token(word: &str) -> bool {
    let is_public = word.starts_with(['/', '.', UNKNOWN]) || word.contains("@sha256:");
    !is_public && random_runs(word).next().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::references::with_variables;

    #[test]
    fn secrets_are_told_from_settings_by_their_shape() {
        let check = |expected, texts: &[&str]| {
            texts.iter().for_each(|text| assert_eq!(holds_secret(&with_variables(text), false), expected, "{text}"));
        };
        check(true, &["--api-key=abc", "GH_PAT=abc", "run --token abc", "Authorization: Basic abc", "Bearer abc"]);
        check(true, &[r#"{"apiKey": "abc"}"#, r#"{\"apiKey\":\"abc\"}"#, "Server=db;Pwd=abc", "${A_TOKEN:-abc}"]);
        check(true, &["postgres://me:abc@${HOST}/db", "https://h/?key=abc", "https://h/?x=abcdefgh"]);
        check(true, &["https://h/s/3f2b8c1e-9d4a-4b7e-a1c2-5e6f7a8b9c0d/mcp", "ghp_a1B2c3D4e5F6g7H8i9J0"]);
        check(false, &["-y", "@scope/server-keycloak@2025.4.8", "ghcr.io/org/token-server:latest", "API_KEY"]);
        check(false, &["--token=${T}", "Bearer ${T}", "postgres://me:${PW}@db", "https://h/?key=${K}&format=json"]);
        check(false, &["--auth=false", "/nix/store/a1b2c3d4e5f6g7h8i9j0k1l2/bin/x", "${PORT:-80}"]);
    }
}
