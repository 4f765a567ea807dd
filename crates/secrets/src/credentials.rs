//! Tells credentials from ordinary settings, the same way in the host and in its plugins.

use serde_json::Value;

/// What stands in for a secret in logs and dumps.
pub const MASK: &str = "<redacted>";
/// From this length on, a text is unlikely to turn up by chance: `format=json` must not hide every "json".
pub const DISTINCTIVE: usize = 8;

const FRAGMENTS: [&str; 8] = ["KEY", "PASSWORD", "SECRET", "TOKEN", "PASSWD", "PASSPHRASE", "CREDENTIAL", "COOKIE"];
const WORDS: [&str; 3] = ["PAT", "PASS", "AUTH"];
const HARMLESS: [&str; 5] = ["bearer", "basic", "token", "true", "false"];

/// Whether a variable of this name is taken to hold a credential.
///
/// ```
/// use cordis_secrets::credentials::is_credential_name;
///
/// assert!(is_credential_name("github_token") && is_credential_name("GH_PAT"));
/// assert!(!is_credential_name("PATH") && !is_credential_name("XAUTHORITY"));
/// ```
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    FRAGMENTS.iter().any(|fragment| name.contains(fragment)) || name.split(['_', '-']).any(|word| WORDS.contains(&word))
}

/// Like [`is_credential_name`], with the names that headers and connection strings use.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    is_credential_name(&name) || ["authorization", "pwd", "_pw"].iter().any(|word| name.ends_with(word))
}

/// Like [`is_secret_name`], for the environment, where two such names hold folders.
pub fn is_secret_variable(name: &str) -> bool {
    is_secret_name(name) && !matches!(name, "PWD" | "OLDPWD")
}

/// Whether the argument after this one is a secret, as after `--api-key` but not after `--no-auth`.
pub fn is_secret_option(word: &str) -> bool {
    word.starts_with('-') && !word.starts_with("--no-") && !word.contains(['=', ' ']) && is_secret_name(word)
}

/// Whether a word in a secret's place is only a scheme such as `Bearer`, or a switch.
pub fn is_harmless(word: &str) -> bool {
    HARMLESS.iter().any(|known| word.eq_ignore_ascii_case(known))
}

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
    match value.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(value)) {
        Some(Ok(json)) => {
            secrets.extend(is_named.then(|| value.into()));
            in_json("", &json, is_named, &mut secrets);
        }
        _ if is_named => secrets.extend(with_parts(value).chain(url_passwords(value)).map(Into::into)),
        _ => {
            // A script's `$TOKEN` only refers to one.
            let named =
                named_secrets(value).filter(|word| word.contains(char::is_alphanumeric) && !word.starts_with('$'));
            secrets.extend(named.chain(in_connection_string(value)).chain(url_secrets(value)).map(Into::into));
        }
    }
    secrets
}

/// As in `Server=h;Password=x`. There only a semicolon ends a value, so a password may hold anything else.
fn in_connection_string(text: &str) -> impl Iterator<Item = &str> {
    let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
    let pairs = pairs.filter(|(name, _)| name.chars().all(|c| c.is_alphanumeric() || c == ' '));
    let is_one = pairs.clone().nth(1).is_some();
    let secrets = pairs.filter(move |(name, _)| is_one && is_secret_name(name.trim())).map(|(_, value)| value.trim());
    secrets.filter(|value| !value.is_empty() && !is_harmless(value))
}

fn in_json(key: &str, json: &Value, is_in_secret: bool, secrets: &mut Vec<String>) {
    match json {
        Value::Object(members) => {
            let is_in_secret = is_in_secret || is_secret_name(key);
            members.iter().for_each(|(key, member)| in_json(key, member, is_in_secret, secrets));
        }
        Value::Array(items) => items.iter().for_each(|item| in_json(key, item, is_in_secret, secrets)),
        Value::String(text) => {
            let whole = (is_in_secret && text.len() >= DISTINCTIVE).then(|| text.clone());
            for secret in whole.into_iter().chain(secrets_in(key, text)) {
                // As it stands in the JSON too, so that it can be masked there.
                let quoted = Value::from(secret.as_str()).to_string();
                secrets.extend(Some(&quoted[1..quoted.len() - 1]).filter(|escaped| *escaped != secret).map(Into::into));
                secrets.push(secret);
            }
        }
        // A short one is a setting, as in `"maxTokens": 4096`.
        Value::Number(number) if is_secret_name(key) => {
            secrets.extend(Some(number.to_string()).filter(|digits| digits.len() >= DISTINCTIVE));
        }
        _ => {}
    }
}

/// A secret, and the parts of it that a server might repeat alone: the token after `Bearer`, or one cookie.
pub fn with_parts(secret: &str) -> impl Iterator<Item = &str> {
    let parts = secret.split([' ', ';', ',']).skip(usize::from(secret.contains(' ') && !secret.contains('=')));
    let parts = parts.flat_map(|part| [Some(part), part.split_once('=').map(|(_, cookie)| cookie)]).flatten();
    let after_scheme = secret.split_once(' ').map(|(_, token)| token.trim()).filter(|token| !token.is_empty());
    [secret].into_iter().chain(after_scheme).chain(parts.filter(|part| part.len() >= DISTINCTIVE))
}

/// The `x` of `API_KEY=x`, `"token": "x"`, `--password x` or `Bearer x`, inside a URL, a script or JSON.
///
/// ```
/// use cordis_secrets::credentials::named_secrets;
///
/// assert!(named_secrets("run --token a --port 80 -H 'Authorization: Basic b' PWD=c").eq(["a", "b", "c"]));
/// ```
pub fn named_secrets(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || "=:\"'`\\,&?;".contains(c);
    let (mut parts, mut is_due) = (text.split_inclusive(is_separator).peekable(), false);
    std::iter::from_fn(move || {
        while let Some(part) = parts.next() {
            let word = part.trim_end_matches(is_separator);
            if word.is_empty() {
                continue;
            }
            let is_key = part.ends_with(['=', ':']) || parts.peek().is_some_and(|next| [":", "=", "\""].contains(next));
            let is_secret = is_due && !word.starts_with("//") && !word.starts_with("--") && !is_harmless(word);
            let is_scheme = is_harmless(word) && word.parse::<bool>().is_err();
            is_due = (is_key && !word.contains('/') && is_secret_name(word.trim_start_matches('{')))
                || is_secret_option(word)
                || word.eq_ignore_ascii_case("bearer")
                || word.ends_with("Bearer")
                || (is_due && is_scheme);
            if is_secret {
                return Some(word);
            }
        }
        None
    })
}

/// The parts of a URL, as it is written. A parser would refuse one whose password is not escaped.
struct Url<'a> {
    /// All before the `@`.
    user: &'a str,
    /// With the host.
    path: &'a str,
    /// With the fragment.
    query: &'a str,
}

fn urls(text: &str) -> impl Iterator<Item = Url<'_>> {
    // The first URL of a word runs to its end, as its query may hold others.
    let firsts = text.split_whitespace().filter_map(|word| Some(word.split_once("://")?.1));
    firsts.flat_map(|rest| [rest].into_iter().chain(rest.split("://").skip(1))).filter_map(|rest| {
        let authority = rest.split(['/', '?', '#']).next()?;
        let is_port = |text: &str| text.parse::<u16>().is_ok() && !rest[authority.len()..].starts_with('#');
        let is_cut_short = !authority.starts_with('[')
            && !authority.contains('@')
            && authority.rsplit_once(':').is_some_and(|(_, after)| !is_port(after));
        let at = if is_cut_short { rest.split("://").next()? } else { authority }.rfind('@');
        // In compact JSON, a later member's `@` is no part of the URL.
        let at = at.filter(|at| !rest[..*at].split(':').next().is_some_and(|name| name.contains('"')));
        let (user, rest) = at.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        Some(Url { user, path, query })
    })
}

/// The passwords of the URLs in `text`, as they are written.
///
/// ```
/// use cordis_secrets::credentials::url_passwords;
///
/// assert!(url_passwords("pg://me:p@ss@db/app pg://me:a/b#c?d@db pg://db?password=e").eq(["p@ss", "a/b#c?d", "e"]));
/// assert!(url_passwords("me:abc@tcp(db:3306)/app").eq(["abc"]));
/// assert_eq!(url_passwords(r#"/bin:/pool/@/bin http://h:80/@/a {"alias":"@/b"}"#).count(), 0);
/// assert_eq!(url_passwords("https://host:8080/users/@me http://[::1]/@me").count(), 0);
/// ```
pub fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    let is_password = |name: &str| ["password", "pwd"].iter().any(|word| name.eq_ignore_ascii_case(word));
    let passwords = urls(text).flat_map(move |Url { user, path, query }| {
        let pairs = path.split([';', '&']).chain(query.split([';', '&'])).filter_map(|pair| pair.split_once('='));
        user.split_once(':').into_iter().chain(pairs.filter(move |(name, _)| is_password(name)))
    });
    let passwords = passwords.chain(text.split_whitespace().filter_map(user_in_go_address));
    passwords.map(|(_, password)| password).filter(|password| !password.is_empty())
}

/// Go's database drivers write an address without a scheme: `me:pw@tcp(host)/db`, or `me:pw@/db`.
fn user_in_go_address(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let (user, place) = word.rsplit("://").next()?.rsplit_once('@')?;
    let (name, password) = user.split_once(':')?;
    let is_local =
        !word.contains("://") && is_name(name) && place.split('?').next()?.strip_prefix('/').is_some_and(is_name);
    (is_local || place.starts_with("tcp(") || place.starts_with("unix(")).then_some((name, password))
}

/// The queries of the URLs in `text`.
pub fn url_queries(text: &str) -> impl Iterator<Item = &str> {
    urls(text).filter_map(|url| url.query.split('#').next()).filter(|query| !query.is_empty())
}

/// What is secret in the URLs in `text`: a password, a user name without one, which is a token, a random part of the
/// path, and each value of the query that is long or has a telling name.
pub fn url_secrets(text: &str) -> impl Iterator<Item = &str> {
    let others = urls(text).flat_map(|Url { user, path, query }| {
        let token = Some(user).filter(|user| user.len() >= DISTINCTIVE && !user.contains(':'));
        let pairs = query.split(['&', '#']).map(|pair| pair.split_once('=').unwrap_or(("", pair)));
        let values =
            pairs.filter(|(name, value)| value.len() >= DISTINCTIVE || (!value.is_empty() && is_secret_name(name)));
        let path = path.split_once('/').map_or("", |(_, path)| path);
        token.into_iter().chain(random_runs(path)).chain(values.map(|(_, value)| value))
    });
    url_passwords(text).chain(others)
}

/// The runs in `text` that look random, as in a URL that is its own key.
///
/// ```
/// use cordis_secrets::credentials::random_runs;
///
/// assert!(random_runs("/s/a1B2c3D4e5F6g7H8i9J0/server-keycloak-2025-4-8").eq(["a1B2c3D4e5F6g7H8i9J0"]));
/// ```
pub fn random_runs(text: &str) -> impl Iterator<Item = &str> {
    const SHORTEST: usize = 20;
    // How often a token goes from letters to digits or back, at least. Words with a version number do so less often.
    const TURNS: usize = 4;
    let is_turn = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric) && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    };
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    runs.filter(move |run| run.len() >= SHORTEST && run.as_bytes().windows(2).filter(is_turn).count() >= TURNS)
}

/// `text` with [`MASK`] wherever one of the secrets stands, also where they overlap.
///
/// ```
/// assert_eq!(cordis_secrets::credentials::masked("a=bcd e", &["bc", "cd"]), "a=<redacted> e");
/// ```
pub fn masked(text: &str, secrets: &[impl AsRef<str>]) -> String {
    let found = secrets.iter().flat_map(|secret| text.match_indices(secret.as_ref()));
    // What is masked already stays one mask, though a secret be as short as one of its letters.
    let mut places: Vec<_> = found.chain(text.match_indices(MASK)).filter(|(_, secret)| !secret.is_empty()).collect();
    places.sort_unstable();
    let (mut shown, mut done) = (String::new(), 0);
    for (start, secret) in places {
        if start >= done {
            shown.extend([&text[done..start], MASK]);
        }
        done = done.max(start + secret.len());
    }
    shown + &text[done..]
}
