//! Makes names valid. A name depends only on the file that it comes from, so a second import finds it again.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 32;
const HASH_BYTES: usize = 3;

/// The runs of `text` that `keep` accepts, joined by `separator`.
fn joined(text: &str, keep: fn(char) -> bool, separator: &str) -> String {
    text.split(|c| !keep(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(separator)
}

fn without_punctuation(name: &str) -> String {
    joined(name, |c| c.is_ascii_alphanumeric() || "_-".contains(c), "-")
}

fn with_hash(name: &str, salt: usize) -> String {
    let stem: String = without_punctuation(name).chars().take(MAX_LENGTH - 1 - 2 * HASH_BYTES).collect();
    let digest = Sha256::digest(format!("{salt} {name}"));
    format!("{}-{}", if stem.is_empty() { "server" } else { &stem }, hex::encode(&digest[..HASH_BYTES]))
}

/// Makes `name` a valid `serverName`. If that loses more than punctuation, it ends in a hash of the original.
pub fn valid_name(name: &str) -> String {
    let tidy = without_punctuation(name);
    if name.is_ascii() && (1..=MAX_LENGTH).contains(&tidy.len()) { tidy } else { with_hash(name, 0) }
}

/// A valid name for each, no two alike. Names that are valid already stay as they are.
pub fn distinct_names<'a>(names: impl Iterator<Item = &'a String> + Clone) -> Vec<String> {
    let mut taken: HashSet<_> = names.clone().cloned().collect();
    let choose = |name: &String| {
        let mut candidates = [valid_name(name)].into_iter().chain((0..).map(|salt| with_hash(name, salt)));
        candidates
            .find(|candidate| candidate == name || taken.insert(candidate.clone()))
            .expect("the candidates never end")
    };
    names.map(choose).collect()
}

/// A name for an environment variable. For a secret it looks like a credential's name, so that the host hides the value
/// from logs and from other servers.
pub fn variable_name(words: &str, is_secret: bool) -> String {
    let name = joined(words, |c| c.is_ascii_alphanumeric(), "_").to_ascii_uppercase();
    let prefix = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "MCP_" };
    let suffix = if is_secret && !cordis_secrets::credentials::is_credential_name(&name) { "_SECRET" } else { "" };
    format!("{prefix}{name}{suffix}")
}
