//! The secrets in URLs.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use super::mask::DISTINCTIVE;
use super::names::{is_password_name, is_secret_name};

/// The parts of a URL as it is written. A parser is no help here: it refuses or misreads an unescaped password.
struct UrlParts<'a> {
    /// The user name and the password.
    user: &'a str,
    /// With the host.
    path: &'a str,
    /// With the fragment.
    query: &'a str,
}

impl<'a> UrlParts<'a> {
    /// `url` has no scheme, and `at` is the position of the `@` that ends its user.
    fn split(url: &'a str, at: Option<usize>) -> Self {
        // In compact JSON, a later member's `@` is no part of the URL.
        let is_past_the_end = |at: usize| url[..at].split(':').next().is_some_and(|name| name.contains('"'));
        let (user, rest) = match at {
            Some(at) if !is_past_the_end(at) => (&url[..at], &url[at + 1..]),
            _ => ("", url),
        };
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        Self { user, path, query }
    }
}

/// The ways to read a URL, given without its scheme. There are two if it could have an unescaped password:
/// `me:12/ab@db` is either a port and a path, or a password and a host. What is secret in either reading is a secret.
fn readings(url: &str, is_http: bool) -> Vec<UrlParts<'_>> {
    let authority = url.split(['/', '?', '#']).next().unwrap_or(url);
    let standard_at = authority.rfind('@');
    let standard = UrlParts::split(url, standard_at);
    if authority.starts_with('[') || !authority.contains(':') {
        return vec![standard];
    }
    let has_port = authority.rsplit(':').next().is_some_and(|port| port.parse::<u16>().is_ok());
    // A password does not reach into the next member of compact JSON. A `://` starts the next URL only if what stands
    // before it can be a whole URL, and otherwise belongs to the password.
    let next_url = url.find("://").filter(|next| has_port || url[..*next].contains('@'));
    let end = next_url.into_iter().chain(url.find("\",\"")).min().unwrap_or(url.len());
    let last_at = url[..end].rfind('@');
    // A path on the web often starts with `/@`, as that of a scope in a registry does.
    let starts_the_path = last_at == Some(authority.len() + 1) && url[authority.len()..].starts_with('/');
    if last_at <= standard_at || (is_http && has_port && starts_the_path) {
        return vec![standard];
    }
    let with_raw_password = UrlParts::split(url, last_at);
    if has_port || standard_at.is_some() { vec![standard, with_raw_password] } else { vec![with_raw_password] }
}

fn urls(text: &str) -> impl Iterator<Item = UrlParts<'_>> {
    // The first URL of a word runs to the word's end, as its query may hold others.
    let outermost = text.split_whitespace().filter_map(|word| word.split_once("://"));
    outermost.flat_map(|(scheme, url)| {
        let inner = url.split("://").skip(1).flat_map(|inner| readings(inner, false));
        readings(url, scheme.ends_with("http") || scheme.ends_with("https")).into_iter().chain(inner)
    })
}

/// The passwords of the URLs in `text`, as they are written.
///
/// ```
/// use cordis_secrets::credentials::url_passwords;
///
/// assert!(url_passwords("pg://me:p@ss@db/app pg://me:a/b#c?d@db pg://db?password=e").eq(["p@ss", "a/b#c?d", "e"]));
/// assert!(url_passwords("pg://me:12/ab@db pg://me:a@b/c@db").eq(["12/ab", "a", "a@b/c"]));
/// assert!(url_passwords("http://me:12/ab/@proxy").eq(["12/ab/"]));
/// assert!(url_passwords("me:abc@tcp(db:3306)/app").eq(["abc"]));
/// assert_eq!(url_passwords(r#"/bin:/pool/@/bin {"url":"http://h:80/","alias":"@/b"}"#).count(), 0);
/// assert_eq!(url_passwords("https://host/users/@me http://[::1]:80/@me http://host:4873/@scope/pkg").count(), 0);
/// ```
pub fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    let in_urls = urls(text).flat_map(|UrlParts { user, path, query }| {
        let pairs = path.split([';', '&']).chain(query.split([';', '&'])).filter_map(|pair| pair.split_once('='));
        user.split_once(':').into_iter().chain(pairs.filter(|(name, _)| is_password_name(name)))
    });
    let in_go_addresses = text.split_whitespace().filter_map(user_in_go_address);
    in_urls.chain(in_go_addresses).map(|(_, password)| password).filter(|password| !password.is_empty())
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
/// path, and each value of the query that is long or has a credential's name.
pub fn url_secrets(text: &str) -> impl Iterator<Item = &str> {
    let others = urls(text).flat_map(|UrlParts { user, path, query }| {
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
    const MIN_LENGTH: usize = 20;
    // How often a token goes from letters to digits or back, at least. Words with a version number do so less often.
    const MIN_SWITCHES: usize = 4;
    let is_switch = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric) && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    };
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    runs.filter(move |run| {
        run.len() >= MIN_LENGTH
            && (run.as_bytes().windows(2).filter(is_switch).count() >= MIN_SWITCHES || has_random_case(run))
    })
}

/// One token in ten has hardly any digits. Names in camel case have fewer capitals, or change their case less often.
fn has_random_case(run: &str) -> bool {
    let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
    let changes = run.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() != pair[1].is_ascii_lowercase());
    !run.contains(['-', '_']) && capitals * 10 >= run.len() * 3 && changes.count() * 3 >= run.len()
}

/// What follows `Basic ` in the header that a URL's user and password become.
pub fn basic_credentials(url: &url::Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (pair != ":").then(|| BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()))
}
