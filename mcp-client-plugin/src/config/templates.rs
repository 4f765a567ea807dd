//! `${credential:NAME}` in the fields of a row that has `expandTemplates`.

use std::collections::{BTreeMap, BTreeSet};

use cordis_secrets::credentials::basic_credentials;
use cordis_secrets::references::{OPENING, has_malformed, names_in, substitute};
use cordis_secrets::store::Secret;
use host_abi::Fault;
use sha2::{Digest, Sha256};
use url::Url;

use super::fields::Fields;
use super::secrets::find_secrets;

/// Stands for a `url` whose templates have no values yet, as any part of it may be missing until then.
const PLACEHOLDER_URL: &str = "https://unresolved.invalid/";

/// What each name in a row's templates stands for.
pub type Credentials = BTreeMap<String, Secret>;

/// The names in the row's templates.
pub fn names(fields: &mut Fields) -> BTreeSet<String> {
    texts(fields).flat_map(|(_, text)| names_in(text)).map(String::from).collect()
}

/// Checks that each template is well formed, and replaces a `url` that has one with a placeholder.
pub fn check(fields: &mut Fields) -> Result<(), Fault> {
    if let Some((field, _)) = texts(fields).find(|(_, text)| has_malformed(text)) {
        let rule = "a credential's name has only letters, digits and _, starts with no digit, and ends with }";
        return Err(Fault::new([field], format!("has a malformed template: {rule}")));
    }
    if fields.url.contains(OPENING) {
        fields.url = PLACEHOLDER_URL.into();
    }
    Ok(())
}

/// Replaces each template with its value, which the host masks from then on. Returns all that is masked.
///
/// A command that has not run is replaced with a digest of its text. The fields are then not fit for connecting, but
/// they tell this row from any other, and are the same in each host.
pub fn expand(fields: &mut Fields, credentials: &Credentials) -> Vec<String> {
    let mut secrets = Vec::new();
    let mut values = BTreeMap::new();
    for (name, secret) in credentials {
        let value = match secret {
            Secret::Value(value) => {
                secrets.extend(spellings(value));
                value.clone()
            }
            Secret::Command(command) => digest(command),
        };
        values.insert(name.as_str(), value);
    }
    let url_has_template = fields.url.contains(OPENING);
    let url_has_command = names_in(&fields.url).any(|name| matches!(credentials.get(name), Some(Secret::Command(_))));
    for (_, text) in texts(fields) {
        *text = substitute(text, |name| values.get(name).map(String::as_str));
    }
    if url_has_command {
        fields.url = format!("{PLACEHOLDER_URL}{}", digest(&fields.url));
    } else if url_has_template && let Ok(url) = Url::parse(&fields.url) {
        // A server sees, and may repeat, these parts of the address in another encoding than the value has.
        let basic = basic_credentials(&url);
        secrets.extend([basic.as_deref(), url.password(), url.query()].into_iter().flatten().map(String::from));
    }
    // A value may be a whole connection string, of which a server repeats only the password.
    secrets.extend(find_secrets(&serde_json::json!(fields)).0);
    for secret in &secrets {
        host_abi::conceal(secret);
    }
    secrets
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// A value as it is, without the space around it, and as URLs encode it.
fn spellings(value: &str) -> [String; 4] {
    let in_form: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
    [value.into(), value.trim().into(), in_form.replace('+', "%20"), in_form]
}

/// Each text in which templates count, with the name of its field.
fn texts(fields: &mut Fields) -> impl Iterator<Item = (&'static str, &mut String)> {
    let client_secret = fields.oauth.as_mut().and_then(|oauth| oauth.client_secret.as_mut());
    [("command", &mut fields.command), ("cwd", &mut fields.cwd), ("url", &mut fields.url)]
        .into_iter()
        .chain(fields.args.iter_mut().map(|text| ("args", text)))
        .chain(fields.env.values_mut().map(|text| ("env", text)))
        .chain(fields.headers.values_mut().map(|text| ("headers", text)))
        .chain(client_secret.map(|text| ("oauth", text)))
}
