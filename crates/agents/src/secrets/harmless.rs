//! Tells settings from secrets where a name or a place alone would suggest a secret.
//!
//! A setting that is taken for a secret leaves the config, is masked in every message, and keeps a catalogue that
//! mentions it from being stored.

use cordis_secrets::credentials::{DISTINCTIVE, is_harmless, is_secret_name};

/// The last words of names that describe a setting, as in `AUTH_MODE`, `--token-file` and `X-MCP-Toolsets`.
const SETTING_WORDS: &str = "accept agent algorithm audience categories count dir directory domain enabled encoding \
    endpoint env environment expiry features file folder format groups header host issuer lang language length level \
    limit locale location method mode model name path port prefix project provider readonly realm ref region scheme \
    scope scopes size sock socket storage timeout tools toolsets transport ttl type uri url user username version";
/// Words that hold a part of a credential's name, and mean something else.
const LOOKALIKES: [&str; 9] =
    ["keyboard", "keycloak", "keynote", "keyspace", "keyword", "monkey", "secretary", "tokenizer", "turkey"];
/// The most digits of a number that is a limit or a port.
const MAX_SETTING_DIGITS: usize = 7;

/// Whether `value` under this name is a setting. It may still hold a secret by its shape, as a URL with a password does.
pub fn is_setting(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(['_', '-', '.']);
    let last_word = words.clone().next_back().unwrap_or_default();
    let is_number = value.len() <= MAX_SETTING_DIGITS && value.bytes().all(|byte| byte.is_ascii_digit());
    let ends_like_setting = SETTING_WORDS.split(' ').any(|word| word == last_word);
    (ends_like_setting && !(is_secret_name(&name) && resembles_token(value)))
        || (is_number && words.any(|word| ["max", "min", "tokens", "budget", "ms", "seconds"].contains(&word)))
        || (is_path_of_file(value) && !name.contains("pass") && !name.contains("pw"))
}

/// Whether the name says that `value` is a secret, as `API_KEY` does and `KEYCLOAK_ID` does not.
pub fn names_a_secret(name: &str, value: &str) -> bool {
    let without_lookalikes = LOOKALIKES.iter().fold(name.to_ascii_lowercase(), |name, word| name.replace(word, "x"));
    is_secret_name(&without_lookalikes) && !is_setting(name, value)
}

/// This little is enough under a name that could be either, such as `AUTH_HEADER`, and in a `.env` file.
pub fn resembles_token(value: &str) -> bool {
    let mixes = |run: &str| run.contains(char::is_alphabetic) && run.contains(char::is_numeric);
    let has_scheme = value.split_once(' ').is_some_and(|(scheme, _)| is_harmless(scheme));
    let has_symbols = value.contains(['$', '!', '#', '%', '^', '*', '+']);
    has_scheme
        || has_symbols
        || value.split(|c: char| !c.is_alphanumeric()).any(|run| run.len() >= DISTINCTIVE && mixes(run))
}

/// Base64 may start with a slash too, but it has no dot.
fn is_path_of_file(value: &str) -> bool {
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start)) || (value.starts_with('/') && value.contains('.'))
}

/// Whether this is the commit in `git+https://host/repo@COMMIT` or `github:owner/repo#COMMIT`.
pub fn is_commit(text_before: &str, word: &str) -> bool {
    let is_hash = word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash && text_before.ends_with(['@', '#']) && text_before.contains("git")
}
