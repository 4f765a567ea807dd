//! Where requests go, and which key may go with them.

use cordis_http::{Client, HeaderValue};
use cordis_os::Environment;
use cordis_secrets::origin::is_loopback;
use cordis_secrets::text::conceal;
use url::Url;

const OWN_KEY: &str = "CORDIS_MCP_API_KEY";
const OPENAI_KEY: &str = "OPENAI_API_KEY";
const DEEPSEEK_KEY: &str = "DEEPSEEK_API_KEY";
const OPENAI_URLS: [&str; 2] = ["OPENAI_BASE_URL", "OPENAI_API_BASE"];

/// Tells a user which variable holds the key.
pub const KEY_HELP: &str = "The key is CORDIS_MCP_API_KEY, for any endpoint; else DEEPSEEK_API_KEY, for DeepSeek; else \
    OPENAI_API_KEY, for the endpoint in OPENAI_BASE_URL or, if that is unset, for OpenAI and this machine.";

const URL_EXPECTED: &str = "the base URL must be a URL that starts with http:// or https://";

/// Why an endpoint cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message says what it means")]
pub enum EndpointError {
    #[error("no endpoint is named")]
    NoUrl,
    #[error("no model is named")]
    NoModel,
    #[error("{URL_EXPECTED}")]
    InvalidUrl(#[source] url::ParseError),
    #[error("{URL_EXPECTED}")]
    UnsupportedScheme,
    #[error("{variable} holds a character that cannot be sent in a header")]
    InvalidKey { variable: &'static str },
    #[error(transparent)]
    Http(#[from] cordis_http::Error),
}

/// A model at an OpenAI-compatible endpoint.
pub struct Endpoint {
    /// The URL for chat completions. Its query and its password are secrets.
    pub(crate) url: Url,
    pub(crate) model: String,
    pub(crate) key: Option<Key>,
    pub(crate) http: Client,
}

pub struct Key {
    /// The environment variable that the key came from.
    pub variable: &'static str,
    pub authorization: HeaderValue,
}

impl Endpoint {
    /// The key and any proxy come from `environment`, and so do the URL and the model unless they are given.
    pub fn new(
        base_url: Option<String>,
        model: Option<String>,
        environment: &Environment,
    ) -> Result<Self, EndpointError> {
        let variable = |name: &str| {
            let value = environment.var(name)?.to_str()?.trim();
            (!value.is_empty()).then(|| value.to_owned())
        };
        for key in [OWN_KEY, OPENAI_KEY, DEEPSEEK_KEY].into_iter().filter_map(variable) {
            conceal(&key);
        }
        let base_url = base_url
            .or_else(|| variable("CORDIS_MCP_BASE_URL"))
            .or_else(|| OPENAI_URLS.into_iter().find_map(variable))
            .ok_or(EndpointError::NoUrl)?;
        let model = model
            .or_else(|| ["CORDIS_MCP_MODEL", "OPENAI_MODEL"].into_iter().find_map(variable))
            .filter(|model| !model.is_empty())
            .ok_or(EndpointError::NoModel)?;
        let url = completions_url(&base_url)?;
        conceal_secrets_in(&url);
        let key = key_for(&url, variable).map(|(variable, key)| Key::new(variable, &key)).transpose()?;
        if let Some(key) = &key
            && url.scheme() == "http"
            && !is_loopback(&url)
        {
            tracing::warn!("{} goes to the endpoint unencrypted, as its URL is not https", key.variable);
        }
        let http = Client::new(environment.clone());
        http.check(&url)?;
        Ok(Self { url, model, key, http })
    }

    /// The URL without its secrets.
    pub(crate) fn address(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }
}

impl Key {
    fn new(variable: &'static str, key: &str) -> Result<Self, EndpointError> {
        let mut authorization =
            HeaderValue::from_str(&format!("Bearer {key}")).map_err(|_| EndpointError::InvalidKey { variable })?;
        authorization.set_sensitive(true);
        Ok(Self { variable, authorization })
    }
}

fn conceal_secrets_in(url: &Url) {
    for secret in [url.password(), url.query()].into_iter().flatten() {
        conceal(secret);
    }
    for (_, value) in url.query_pairs() {
        conceal(&value);
    }
}

fn completions_url(base_url: &str) -> Result<Url, EndpointError> {
    let mut url = Url::parse(base_url).map_err(EndpointError::InvalidUrl)?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(EndpointError::UnsupportedScheme);
    }
    let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
    url.set_path(&format!("{base}/chat/completions"));
    Ok(url)
}

/// The variable whose key is meant for `url`, and its value. A provider's key is often set in every shell, so naming
/// another provider's URL must not send it there.
fn key_for(url: &Url, variable: impl Fn(&str) -> Option<String>) -> Option<(&'static str, String)> {
    let is_at = |other: &str| Url::parse(other).is_ok_and(|other| other.origin() == url.origin());
    let takes_openai_key = match OPENAI_URLS.into_iter().find_map(&variable) {
        Some(paired) => is_at(&paired),
        None => is_at("https://api.openai.com") || is_loopback(url),
    };
    [(OWN_KEY, true), (DEEPSEEK_KEY, is_at("https://api.deepseek.com")), (OPENAI_KEY, takes_openai_key)]
        .into_iter()
        .find_map(|(name, applies)| Some((name, variable(name).filter(|_| applies)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_only_where_it_is_meant_to() {
        let chosen = |url: &str, more: &[(&str, &str)]| {
            let set = [&[(OPENAI_KEY, "o"), (DEEPSEEK_KEY, "d")], more].concat();
            let variable =
                |name: &str| set.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
            key_for(&url.parse().unwrap(), variable).map(|(name, _)| name)
        };
        assert_eq!(chosen("https://api.openai.com/v1", &[]), Some(OPENAI_KEY));
        assert_eq!(chosen("https://api.deepseek.com", &[]), Some(DEEPSEEK_KEY));
        assert_eq!(chosen("http://[::1]:8080/v1", &[]), Some(OPENAI_KEY));
        for other in ["http://api.openai.com/v1", "https://api.openai.com.example/v1", "https://localhost.example"] {
            assert_eq!(chosen(other, &[]), None);
            assert_eq!(chosen(other, &[(OWN_KEY, "c")]), Some(OWN_KEY));
        }
        let paired = [("OPENAI_BASE_URL", "https://models.example/v1")];
        assert_eq!(chosen("https://models.example/beta", &paired), Some(OPENAI_KEY));
        assert_eq!(chosen("https://api.openai.com/v1", &paired), None);
        assert_eq!(chosen("http://localhost/v1", &paired), None);
    }

    #[test]
    fn the_path_is_added_once_and_the_query_stays() {
        for base in ["http://h/v1?a=b", "http://h/v1/?a=b", "http://h/v1/chat/completions?a=b"] {
            assert_eq!(completions_url(base).unwrap().as_str(), "http://h/v1/chat/completions?a=b");
        }
        assert!(completions_url("localhost:8080").is_err());
    }
}
