//! Replaces the secrets in a server's texts with references: to variables, or to the secret store.

use std::collections::HashMap;
use std::ops::Range;

use cordis_config::{Node, Value};
use cordis_secrets::credentials::is_credential_name;
use cordis_secrets::references::{OPENING, reference_to, substitute};
use cordis_secrets::store::{Secret, Secrets};

use super::find::{Text, has_secret_default, is_spelled_out, texts_of};
use crate::names::variable_name;
use crate::server::Server;
use crate::template::{Piece, Template, is_identifier};

/// Has each text with a secret read from a variable instead, and notes which. This is for rows that are only printed.
pub fn replace_secrets(servers: &mut [Server]) {
    // The secret that each variable stands for. Two different secrets never share a variable.
    let mut assigned = HashMap::new();
    for server in servers {
        let server_name = server.name.clone();
        let mut notes = Vec::new();
        for Text { field, template, .. } in texts_of(server).into_iter().filter(Text::holds_secret) {
            let stem = match field.strip_prefix("env.") {
                Some(name) if is_identifier(name) && is_credential_name(name) => name.into(),
                _ => variable_name(&format!("{server_name} {field}"), true),
            };
            let name = first_name(&stem, |name| {
                assigned.entry(name.to_owned()).or_insert_with(|| template.clone()) == template
            });
            notes.push(format!("{field} holds a secret, so it is read from {name}: set that, or use --write"));
            *template = Piece::variable(name).into();
        }
        server.notes.extend(notes);
    }
}

/// Moves the secrets of a server into `secrets`, and leaves `${credential:NAME}` in their places. Returns the names.
///
/// A name is used again only for the same value. A new one is never a name that `is_taken` accepts.
pub fn move_secrets(server: &mut Server, secrets: &mut Secrets, is_taken: impl Fn(&str) -> bool) -> Vec<String> {
    let server_name = server.name.clone();
    let has_own_references = server.expand_templates;
    let mut texts = texts_of(server);
    let looks_like_reference = |text: &Text| text.template.outline().contains(OPENING);
    if has_own_references {
        texts.retain(|text| !looks_like_reference(text));
    }
    if !texts.iter().any(Text::holds_secret) {
        return Vec::new();
    }
    let mut names = Vec::new();
    for text in texts {
        // What only looks like a reference must reach the server as it is. It does as a value, which is not expanded.
        let must_stay_text = looks_like_reference(&text);
        let part = if must_stay_text { Some(0..usize::MAX) } else { text.secret_part() };
        let stem = variable_name(&format!("{server_name} {}", text.name), true);
        replace_part(text.template, part.unwrap_or_default(), |value| {
            let secret = Secret::Value(value.into());
            let name = first_name(&stem, |name| secrets.get(name).map_or(!is_taken(name), |stored| *stored == secret));
            secrets.insert(name.clone(), secret);
            names.push(name.clone());
            reference_to(&name)
        });
    }
    server.expand_templates |= !names.is_empty();
    names
}

/// Has `store` replace what is written out in this part of the template's outline, and each default that is a secret.
fn replace_part(template: &mut Template, part: Range<usize>, mut store: impl FnMut(&str) -> String) {
    let mut offset = 0;
    for piece in &mut template.pieces {
        let piece_start = offset;
        offset += Template::from(piece.clone()).outline().len();
        let is_all_secret = has_secret_default(piece);
        let (Piece::Text(written) | Piece::Variable { default: Some(written), .. }) = piece else { continue };
        let within = |at: usize| at.saturating_sub(piece_start).min(written.len());
        let secret = if is_all_secret { 0..written.len() } else { within(part.start)..within(part.end) };
        let value = &written[secret.clone()];
        if is_spelled_out(value) || value.contains(OPENING) {
            let reference = store(value);
            written.replace_range(secret, &reference);
        }
    }
}

/// The first of `STEM`, `STEM_2`, `STEM_3` and so on that fits.
fn first_name(stem: &str, mut fits: impl FnMut(&str) -> bool) -> String {
    let mut names = [stem.into()].into_iter().chain((2..).map(|count| format!("{stem}_{count}")));
    names.find(|name: &String| fits(name)).expect("the candidates never end")
}

/// A row's `config` as it was before [`move_secrets`], to compare it with another server. It must not be shown.
pub fn with_stored_values(config: &Node, secrets: &Secrets) -> Node {
    let mut config = config.clone();
    if let Value::Map(members) = &mut config.value
        && let Some(index) = members.iter().position(|member| member.key == "expandTemplates")
    {
        members.remove(index);
        put_values_back(&mut config, secrets);
    }
    config
}

fn put_values_back(node: &mut Node, secrets: &Secrets) {
    let value_of = |name: &str| match secrets.get(name)? {
        Secret::Value(value) => Some(value.as_str()),
        Secret::Command(_) => None,
    };
    match &mut node.value {
        Value::Text(text) => *text = substitute(text, value_of),
        // A reference in an expression stands inside a string literal.
        Value::Expression(source) => {
            let escape = |name: &str| Some((name.to_owned(), value_of(name)?.escape_default().to_string()));
            let escaped: HashMap<_, _> = cordis_secrets::references::names_in(source).filter_map(escape).collect();
            *source = substitute(source, |name| escaped.get(name).map(String::as_str));
        }
        _ => node.children_mut().into_iter().for_each(|child| put_values_back(child, secrets)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::references::with_variables;

    /// The argument as it stands in the row. Putting the values back must give the server as it was.
    fn moved(argument: &str) -> String {
        let mut server = Server::new("s".into());
        server.args = vec![with_variables(argument)];
        let before = server.to_row("s");
        let mut secrets = Secrets::default();
        move_secrets(&mut server, &mut secrets, |_| false);
        let restored = with_stored_values(server.to_row("s").get("config").unwrap(), &secrets);
        assert_eq!(Some(&restored), before.get("config"));
        substitute(&server.args[0].outline(), |_| Some("#"))
    }

    #[test]
    fn what_is_no_secret_stays_in_the_row() {
        for (argument, expected) in [
            ("--api-key=ab&c d", "--api-key=#"),
            ("Bearer abc", "Bearer #"),
            ("postgres://me:p@ss/w@db:5432/app", "postgres://me:#@db:5432/app"),
            ("--url=https://h/mcp?key=a/b:c&format=json", "--url=https://h/mcp?key=#&format=json"),
            ("https://h/s/v1.a1B2c3D4e5F6g7H8i9J0.x/mcp", "https://h/s/#/mcp"),
            ("pg://me:abc@${HOST}/db", "pg://me:#@\u{fffc}/db"),
            ("https://h/${A_TOKEN:-abc}", "https://h/#"),
            ("run --password 'a b' now", "#"),
            ("a1B2c3D4e5F6g7H8i9J0key=", "#"),
        ] {
            assert_eq!(moved(argument), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn moving_changes_no_value(argument in r"(--token=|pg://me:|@db|\?key=|Bearer |\$\{A\}|\$\{KEY:-é\}|\$\{credential:B\}|[aé'&/ ]){0,8}") {
            moved(&argument);
        }
    }
}
