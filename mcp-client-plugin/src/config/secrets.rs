//! Finds the secrets in a config, even in one that is not valid.

use cordis_secrets::credentials::{
    DISTINCTIVE, is_secret_name, is_secret_option, masked, secrets_in, url_queries, url_secrets, with_parts,
};
use serde_json::Value;
use url::Url;

/// The secrets, and the config with them masked.
pub fn find_secrets(as_typed: &Value) -> (Vec<String>, Value) {
    let (mut secrets, mut config) = (Vec::new(), as_typed.clone());
    for (field, value) in config.as_object_mut().into_iter().flatten() {
        // Without a space after its colon, a whole `NAME:value` is a key.
        let run_together = value.as_object().into_iter().flatten().filter_map(|(key, _)| key.split_once([':', '=']));
        secrets.extend(run_together.flat_map(|(_, value)| in_header(value.trim())));
        let mut previous = String::new();
        each_text(field, value, &mut |key, text| {
            let found = match field.to_ascii_lowercase().as_str() {
                "headers" | "header" => in_header(text),
                "args" => in_argument(&std::mem::replace(&mut previous, text.clone()), text),
                "env" => text
                    .split_once(['=', ':'])
                    .filter(|_| key == field)
                    .map_or_else(|| in_variable(key, text), |(name, value)| in_variable(name, value)),
                "url" if !text.contains("://") => in_urls(&format!("http://{text}")),
                "command" => in_variable("", text),
                "oauth" => secrets_in(key, text),
                _ => in_urls(text),
            };
            if !found.is_empty() {
                *text = masked(text, &found);
                secrets.extend(found);
            }
        });
    }
    // The same secret may stand a second time where nothing gives it away.
    let known: Vec<_> = secrets.iter().filter(|secret| secret.len() >= DISTINCTIVE).collect();
    for field in ["args", "env", "url"].into_iter().filter(|_| !known.is_empty()) {
        let mut mask_known = |_: &str, text: &mut String| *text = masked(text, &known);
        config.get_mut(field).into_iter().for_each(|value| each_text(field, value, &mut mask_known));
    }
    (secrets, config)
}

fn each_text(key: &str, value: &mut Value, visit: &mut dyn FnMut(&str, &mut String)) {
    match value {
        Value::String(text) if !text.is_empty() => visit(key, text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(key, item, visit)),
        Value::Object(members) => members.iter_mut().for_each(|(key, member)| each_text(key, member, visit)),
        _ => {}
    }
}

fn in_header(value: &str) -> Vec<String> {
    with_parts(value).map(Into::into).collect()
}

fn in_variable(name: &str, value: &str) -> Vec<String> {
    [secrets_in(name, value), in_urls(value)].concat()
}

fn in_argument(previous: &str, argument: &str) -> Vec<String> {
    let (previous, argument) = argument.strip_prefix("--header=").map_or((previous, argument), |rest| ("-H", rest));
    // A token can start with a dash too.
    let is_option = argument.starts_with("--") || (argument.starts_with('-') && argument.len() < DISTINCTIVE);
    let named = argument
        .split_once(['=', ':'])
        .filter(|(name, value)| !name.contains([' ', '/', '{']) && !value.starts_with("//"));
    match named {
        _ if is_secret_option(previous) && !is_option => in_header(argument),
        Some((_, value)) if matches!(previous, "-H" | "--header") && !value.trim().is_empty() => {
            in_header(value.trim())
        }
        Some((name, value)) if is_secret_name(name) => in_variable(name, value.trim()),
        _ => in_variable("", argument),
    }
}

/// With the whole query, and with the header that a user and a password become.
fn in_urls(text: &str) -> Vec<String> {
    let parsed = text.split_whitespace().filter(|word| word.contains("://")).filter_map(|word| Url::parse(word).ok());
    let headers = parsed.filter_map(|url| super::basic_credentials(&url));
    url_secrets(text).chain(url_queries(text)).map(Into::into).chain(headers).collect()
}

#[cfg(test)]
mod tests {
    use cordis_secrets::credentials::MASK;
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_found_in_json_and_in_a_path() {
        let config = json!({"url": "https://h/s/a1B2c3D4e5F6g7H8i9J0/mcp", "env": {"H": r#"{"Authorization": "Bearer t1"}"#}, "args": [r#"{"apiKey":"t2","n":"1"}"#]});
        let expected = json!({"url": "https://h/s/<redacted>/mcp", "env": {"H": r#"{"Authorization": "<redacted>"}"#}, "args": [r#"{"apiKey":"<redacted>","n":"1"}"#]});
        assert_eq!(find_secrets(&config).1, expected);
    }

    #[test]
    fn secrets_are_found_whole_in_a_command_line_and_in_connection_strings() {
        let config = |secret: &str| {
            let args = ["--password", secret, "--token", "-v", &format!("--header=X-Api:{secret}")];
            let env = json!({"A": format!("Server=h;Password={secret};"), "B": format!("root:{secret}@/db"), "DB_PW": secret});
            [json!({"command": format!("npx server --api-key {secret}")}), json!({"args": args}), json!({"env": env})]
        };
        assert_eq!(config("-zq1aaaaa").map(|config| find_secrets(&config).1), config(MASK));
        assert_eq!(find_secrets(&config("$zq1&b,c=d")[2]).1, config(MASK)[2]);
    }

    #[test]
    fn secrets_are_found_where_people_put_them() {
        let config = json!({
            "serverName": "production",
            "url": "https://me:pw1@host/mcp?key=abc&format=json",
            "headers": {"Authorization": "Bearer tok", "X-Space": "production", "Cookie": "a=cookie-one; b=cookie-two"},
            "env": {"API_KEY": "k-123456789", "DB": "postgres://u:pw2@db/x", "PORT": "80", "COPY": "x k-123456789"},
            "args": ["--token", "t1", "--api-key=t2", "-H", "X-Key: t3", "--port", "80", "https://host/path"],
        });
        let (secrets, masked) = find_secrets(&config);
        for secret in ["pw1", "abc", "tok", "cookie-two", "k-123456789", "pw2", "t1", "t2", "t3", "bWU6cHcx"] {
            assert!(secrets.iter().any(|found| found == secret), "{secret} in {secrets:?}");
        }
        assert!(!secrets.iter().any(|found| ["json", "80", "Bearer"].contains(&found.as_str())));
        let expected = json!({
            "serverName": "production",
            "url": "https://me:<redacted>@host/mcp?<redacted>",
            "headers": {"Authorization": MASK, "X-Space": MASK, "Cookie": MASK},
            "env": {"API_KEY": MASK, "DB": "postgres://u:<redacted>@db/x", "PORT": "80", "COPY": "x <redacted>"},
            "args": ["--token", MASK, "--api-key=<redacted>", "-H", "X-Key: <redacted>", "--port", "80", "https://host/path"],
        });
        assert_eq!(masked, expected);
    }
}
