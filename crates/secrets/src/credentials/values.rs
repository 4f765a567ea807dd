//! The secrets in one named value, such as an environment variable.

use serde_json::Value;

use super::assignments::{connection_string_passwords, connection_string_secrets, named_secrets, quoted_secrets};
use super::mask::DISTINCTIVE;
use super::names::{is_reference, is_secret_name, is_secret_variable};
use super::urls::{url_passwords, url_secrets};

/// What must not be shown of a value with this name: all of it if the name says so, and whatever in it has the shape
/// of a secret.
///
/// ```
/// use cordis_secrets::credentials::secrets_in;
///
/// assert_eq!(secrets_in("SETTINGS", r#"{"apiKey": "abc", "region": "eu-west-1"}"#), ["abc"]);
/// assert!(secrets_in("PWD", "/home/me").is_empty());
/// ```
pub fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let is_named = is_secret_variable(name) && !value.is_empty();
    let mut secrets = Vec::new();
    // Some servers take their headers, their settings or a whole key file as one JSON value.
    if value.trim_start().starts_with(['{', '['])
        && let Ok(json) = serde_json::from_str(value)
    {
        if is_named {
            secrets.push(value.into());
        }
        collect_from_json("", &json, is_named, &mut secrets);
    } else if is_named {
        secrets.extend(with_parts(value).chain(passwords_in(value)).map(Into::into));
    } else {
        // A script's `$TOKEN` only refers to a secret.
        let named = named_secrets(value).filter(|word| word.contains(char::is_alphanumeric) && !word.starts_with('$'));
        let assigned = named.chain(quoted_secrets(value)).chain(connection_string_secrets(value));
        secrets.extend(assigned.chain(url_secrets(value)).map(Into::into));
    }
    secrets.retain(|secret| !is_reference(secret));
    secrets
}

/// The passwords of the URLs and connection strings in a value.
///
/// ```
/// use cordis_secrets::credentials::passwords_in;
///
/// assert!(passwords_in("Server=db;Pwd={a;b}").eq(["a;b"]));
/// assert!(passwords_in("host=db password='a b'").eq(["a b"]));
/// assert_eq!(passwords_in("di=01;34:key=1;token=2").count(), 0);
/// ```
pub fn passwords_in(value: &str) -> impl Iterator<Item = &str> {
    url_passwords(value).chain(connection_string_passwords(value))
}

/// `is_in_secret` says that a key further out is a credential's name.
fn collect_from_json(key: &str, json: &Value, is_in_secret: bool, secrets: &mut Vec<String>) {
    match json {
        Value::Object(members) => {
            for (inner_key, member) in members {
                collect_from_json(inner_key, member, is_in_secret || is_secret_name(key), secrets);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| collect_from_json(key, item, is_in_secret, secrets)),
        Value::String(text) => {
            let mut found = secrets_in(key, text);
            if is_in_secret && text.len() >= DISTINCTIVE {
                found.insert(0, text.clone());
            }
            for secret in found {
                // It must also be masked where it stands in the JSON, with escapes.
                let quoted = Value::from(secret.as_str()).to_string();
                let escaped = &quoted[1..quoted.len() - 1];
                if escaped != secret {
                    secrets.push(escaped.into());
                }
                secrets.push(secret);
            }
        }
        // A short number is a setting, as in `"maxTokens": 4096`.
        Value::Number(number) if is_secret_name(key) && number.to_string().len() >= DISTINCTIVE => {
            secrets.push(number.to_string());
        }
        _ => {}
    }
}

/// A secret, and the parts of it that a server might repeat alone: the token after `Bearer`, or one cookie.
pub fn with_parts(secret: &str) -> impl Iterator<Item = &str> {
    let after_scheme = secret.split_once(' ').map(|(_, token)| token.trim()).filter(|token| !token.is_empty());
    let starts_with_scheme = secret.contains(' ') && !secret.contains('=');
    let words = secret.split([' ', ';', ',']).skip(usize::from(starts_with_scheme));
    let cookie_values = words.clone().filter_map(|word| Some(word.split_once('=')?.1));
    let long_parts = words.chain(cookie_values).filter(|part| part.len() >= DISTINCTIVE);
    [secret].into_iter().chain(after_scheme).chain(long_parts)
}

#[cfg(test)]
mod tests {
    use super::super::mask::{MASK, masked};
    use super::*;

    #[test]
    fn a_password_is_masked_whole_whatever_it_holds() {
        for (template, passwords) in [
            (
                "pg://me:#@db/x",
                &["12/ab", "12?ab", "12#ab", "12/a@b", "a@b/c", "/ab", "12/", "zq://zr", "z/q://zr"][..],
            ),
            ("Server=db;Pwd={#};Uid=me", &["zq;zr", "zq}};zr", "zq=1;zr=2"]),
            ("Server=db;Password=\"#\"", &["zq;zr", "zq\"\";zr"]),
            ("host=db password='#' user=me", &["zq zr", r"zq\' zr"]),
            ("run --password \"#\" --port 80", &["zq zr", "zq$zr;zs"]),
        ] {
            for password in passwords {
                let value = template.replace('#', password);
                let shown = masked(&value, &secrets_in("DATABASE", &value));
                assert!(shown.contains(MASK) && !shown.contains('z') && !shown.contains(password), "{value}: {shown}");
            }
        }
    }

    #[test]
    fn a_query_stays_secret_when_it_holds_an_at_sign() {
        assert!(secrets_in("URL", "http://h:80/?mail=a@b&id=abcdefgh").contains(&"abcdefgh".into()));
    }

    #[test]
    fn a_reference_to_a_secret_is_none() {
        for value in ["${credential:A}", "Bearer ${credential:A}"] {
            assert_eq!(secrets_in("API_KEY", value), [""; 0]);
        }
        for value in ["key ${credential:A}", "pg://me:${credential:A}@db", "run --token \"$A\""] {
            assert_eq!(secrets_in("OTHER", value), [""; 0]);
        }
        assert!(!secrets_in("API_KEY", "abc${credential:A}").is_empty());
    }
}
