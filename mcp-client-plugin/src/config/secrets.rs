//! Says which fields of a config hold which kind of secret. It also works on a config that is not valid.

use cordis_secrets::credentials::{
    DISTINCTIVE, masked, secrets_in, secrets_in_argument, secrets_in_header, secrets_in_urls, secrets_in_variable,
};
use serde_json::Value;

/// The secrets, and the config with them masked.
pub fn find_secrets(as_typed: &Value) -> (Vec<String>, Value) {
    let mut secrets = Vec::new();
    let mut config = as_typed.clone();
    for (field, value) in config.as_object_mut().into_iter().flatten() {
        // Without a space after its colon, YAML reads a whole `NAME:value` as a key.
        let run_together = value.as_object().into_iter().flatten().filter_map(|(key, _)| key.split_once([':', '=']));
        secrets.extend(run_together.flat_map(|(_, value)| secrets_in_header(value.trim())));
        let mut previous = String::new();
        for_each_text(field, value, &mut |key, text| {
            let found = secrets_in_field(field, key, &previous, text);
            previous.clone_from(text);
            if !found.is_empty() {
                *text = masked(text, &found);
                secrets.extend(found);
            }
        });
    }
    // The same secret may stand a second time where nothing gives it away.
    let distinctive: Vec<_> = secrets.iter().filter(|secret| secret.len() >= DISTINCTIVE).collect();
    for field in ["args", "env", "url"] {
        if let Some(value) = config.get_mut(field) {
            for_each_text(field, value, &mut |_, text| *text = masked(text, &distinctive));
        }
    }
    (secrets, config)
}

/// `key` is the innermost key around `text`, and `previous` the text before it in the same field.
fn secrets_in_field(field: &str, key: &str, previous: &str, text: &str) -> Vec<String> {
    match field.to_ascii_lowercase().as_str() {
        "headers" | "header" => secrets_in_header(text),
        "args" => secrets_in_argument(previous, text),
        "env" => match text.split_once(['=', ':']) {
            // By mistake, `env` is written as a list of `NAME=value`.
            Some((name, value)) if key == field => secrets_in_variable(name, value),
            _ => secrets_in_variable(key, text),
        },
        "url" if !text.contains("://") => secrets_in_urls(&format!("http://{text}")),
        "command" => secrets_in_variable("", text),
        "oauth" => secrets_in(key, text),
        _ => secrets_in_urls(text),
    }
}

fn for_each_text(key: &str, value: &mut Value, visit: &mut dyn FnMut(&str, &mut String)) {
    match value {
        Value::String(text) if !text.is_empty() => visit(key, text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(key, item, visit)),
        Value::Object(members) => members.iter_mut().for_each(|(key, member)| for_each_text(key, member, visit)),
        _ => {}
    }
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
