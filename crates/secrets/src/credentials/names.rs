//! The names of variables, headers and options that hold a credential.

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

/// Like [`is_secret_name`], for the environment, where `PWD` and `OLDPWD` hold folders.
pub fn is_secret_variable(name: &str) -> bool {
    is_secret_name(name) && !matches!(name, "PWD" | "OLDPWD")
}

/// The keys under which URLs and connection strings have a password.
pub(super) fn is_password_name(name: &str) -> bool {
    name.eq_ignore_ascii_case("password") || name.eq_ignore_ascii_case("pwd")
}

/// Whether the argument after this one is a secret, as after `--api-key` but not after `--no-auth`.
pub fn is_secret_option(word: &str) -> bool {
    word.starts_with('-') && !word.starts_with("--no-") && !word.contains(['=', ' ']) && is_secret_name(word)
}

/// Whether a word in a secret's place is only a scheme such as `Bearer`, or a switch.
pub fn is_harmless(word: &str) -> bool {
    HARMLESS.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// Whether a text in a secret's place only refers to stored credentials, as `Bearer ${credential:NAME}` does.
pub(super) fn is_reference(text: &str) -> bool {
    let is_one = |word: &str| {
        let name = word.strip_prefix("${credential:").and_then(|rest| rest.strip_suffix('}'));
        name.is_some_and(|name| !name.contains('}'))
    };
    text.split(' ').any(is_one) && text.split(' ').all(|word| is_one(word) || is_harmless(word))
}
