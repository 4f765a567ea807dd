//! `${credential:NAME}` in the fields of a row that has `expandTemplates`.

use std::collections::BTreeSet;

use cordis_secrets::credentials::basic_credentials;
use host_abi::Fault;
use url::Url;

use super::fields::Fields;

const OPENING: &str = "${credential:";
/// Stands for a `url` with a template while the other fields are checked, as any part of it may be missing until then.
const PLACEHOLDER_URL: &str = "https://unresolved.invalid/";

/// The credentials that a row names and that have no value.
#[derive(Debug, thiserror::Error)]
#[error(
    "no value for the credential {}; set it as an environment variable where cordis-mcp is started",
    Vec::from_iter(names.iter().cloned()).join(", ")
)]
pub struct MissingCredentials {
    pub server_name: String,
    names: BTreeSet<String>,
}

/// Checks that each template is well formed, and replaces a `url` that has one with a placeholder.
pub fn check(fields: &mut Fields) -> Result<(), Fault> {
    for (field, text) in texts(fields) {
        if text.match_indices(OPENING).any(|(start, _)| split_template(&text[start..]).is_none()) {
            let rule = "a credential's name has only letters, digits and _, starts with no digit, and ends with }";
            return Err(Fault::new([field], format!("has a malformed template: {rule}")));
        }
    }
    if fields.url.contains(OPENING) {
        fields.url = PLACEHOLDER_URL.into();
    }
    Ok(())
}

/// Replaces each template with its value, which the host masks from then on. An empty value counts as missing.
/// Returns all that is masked.
pub fn expand<'a>(
    fields: &mut Fields,
    look_up: impl Fn(&str) -> Option<&'a str>,
) -> Result<Vec<String>, MissingCredentials> {
    let mut secrets = Vec::new();
    let url_has_template = fields.url.contains(OPENING);
    let mut missing = BTreeSet::new();
    for (_, text) in texts(fields) {
        *text = substitute(text, |name| match look_up(name) {
            Some(value) if !value.is_empty() => {
                secrets.extend(spellings(value));
                value
            }
            _ => {
                missing.insert(name.to_owned());
                ""
            }
        });
    }
    if !missing.is_empty() {
        return Err(MissingCredentials { server_name: fields.server_name.clone(), names: missing });
    }
    // A server sees, and may repeat, these parts of the address in another encoding than the value has.
    if url_has_template && let Ok(url) = Url::parse(&fields.url) {
        let basic = basic_credentials(&url);
        secrets.extend([basic.as_deref(), url.password(), url.query()].into_iter().flatten().map(String::from));
    }
    for secret in &secrets {
        host_abi::conceal(secret);
    }
    Ok(secrets)
}

/// A value as it is, without the space around it, and as URLs encode it.
fn spellings(value: &str) -> [String; 4] {
    let in_form: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
    [value.into(), value.trim().into(), in_form.replace('+', "%20"), in_form]
}

/// Each text in which templates count, with the name of its field.
fn texts(fields: &mut Fields) -> impl Iterator<Item = (&'static str, &mut String)> {
    [("command", &mut fields.command), ("cwd", &mut fields.cwd), ("url", &mut fields.url)]
        .into_iter()
        .chain(fields.args.iter_mut().map(|text| ("args", text)))
        .chain(fields.env.values_mut().map(|text| ("env", text)))
        .chain(fields.headers.values_mut().map(|text| ("headers", text)))
}

/// The name in the template with which `text` starts, and the text after the template.
fn split_template(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.strip_prefix(OPENING)?.split_once('}')?;
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((name, rest))
}

/// Values are inserted as they are, and not searched for templates in turn.
fn substitute<'a>(mut text: &str, mut value_of: impl FnMut(&str) -> &'a str) -> String {
    let mut expanded = String::new();
    while let Some(start) = text.find(OPENING)
        && let Some((name, rest)) = split_template(&text[start..])
    {
        expanded.push_str(&text[..start]);
        expanded.push_str(value_of(name));
        text = rest;
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_templates_change_and_values_are_not_expanded(around in "[${}:aé]{0,8}", value in "[a$]{0,3}") {
            let value = value + "${credential:B}";
            let text = [&around, "${credential:A}", &around, "${credential:_1}"].concat();
            prop_assert_eq!(substitute(&text, |_| &value), [&*around, &value, &around, &value].concat());
        }
    }
}
