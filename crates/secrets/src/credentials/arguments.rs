//! The secrets in what a server is started or reached with: arguments, variables, headers and URLs.

use url::Url;

use super::mask::DISTINCTIVE;
use super::names::{is_reference, is_secret_name, is_secret_option};
use super::urls::{basic_credentials, url_queries, url_secrets};
use super::values::{secrets_in, with_parts};

/// Any header may be a credential, so its whole value is a secret.
pub fn secrets_in_header(value: &str) -> Vec<String> {
    with_parts(value).filter(|secret| !is_reference(secret)).map(Into::into).collect()
}

/// Like [`secrets_in`], with all that [`secrets_in_urls`] finds.
pub fn secrets_in_variable(name: &str, value: &str) -> Vec<String> {
    [secrets_in(name, value), secrets_in_urls(value)].concat()
}

/// The secrets in one argument of a command line, given the argument before it.
pub fn secrets_in_argument(previous: &str, argument: &str) -> Vec<String> {
    if let Some(header) = argument.strip_prefix("--header=") {
        return secrets_in_argument("--header", header);
    }
    // A token can start with a dash too.
    let is_option = argument.starts_with("--") || (argument.starts_with('-') && argument.len() < DISTINCTIVE);
    if is_secret_option(previous) && !is_option {
        return secrets_in_header(argument);
    }
    let name_and_value = argument
        .split_once(['=', ':'])
        .filter(|(name, value)| !name.contains([' ', '/', '{']) && !value.starts_with("//"))
        .map(|(name, value)| (name, value.trim()));
    match name_and_value {
        Some((_, value)) if matches!(previous, "-H" | "--header") && !value.is_empty() => secrets_in_header(value),
        Some((name, value)) if is_secret_name(name) => secrets_in_variable(name, value),
        _ => secrets_in_variable("", argument),
    }
}

/// Like [`url_secrets`], with each whole query, and with the header that a user and a password become.
pub fn secrets_in_urls(text: &str) -> Vec<String> {
    let parsed = text.split_whitespace().filter(|word| word.contains("://")).filter_map(|word| Url::parse(word).ok());
    let headers = parsed.filter_map(|url| basic_credentials(&url));
    let written = url_secrets(text).chain(url_queries(text)).filter(|secret| !is_reference(secret));
    written.map(Into::into).chain(headers).collect()
}
