//! A row's `oauth` field. The doc comments become the editor's help.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use host_abi::Fault;
use serde::{Deserialize, Serialize};
use url::Url;

use super::values::Millis;
#[cfg(test)]
use super::values::Scalar;

/// The fields in which a number is the text that was typed, as some client ids look like decimals.
pub const TEXT_FIELDS: [&str; 6] =
    ["clientId", "clientSecret", "credentialKey", "scope", "scopes", "authorizationParams"];
/// What the flow itself puts into the login page's address, or relies on being absent there.
const OWN_PARAMS: [&str; 11] = [
    "response_type",
    "response_mode",
    "client_id",
    "redirect_uri",
    "scope",
    "state",
    "code_challenge",
    "code_challenge_method",
    "resource",
    "request",
    "request_uri",
];
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The default of dsh, whose rows always have a `credentialKey`.
const DSH_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const AUTHORIZATION_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct OAuth {
    /// A client that you have registered with the authorization server.
    #[cfg_attr(test, schemars(with = "Option<Scalar>"))]
    pub client_id: Option<String>,
    /// That client's secret, if it has one.
    #[cfg_attr(test, schemars(with = "Option<Scalar>"))]
    pub client_secret: Option<String>,
    /// How that secret is sent. By default, as the authorization server's metadata suggests.
    pub client_auth_method: Option<ClientAuthMethod>,
    /// The https address of a client metadata document, for authorization servers that take one as the client id.
    pub client_metadata_url: Option<String>,
    /// The authorization server, in place of those that the server names. It is trusted to support PKCE.
    pub issuer: Option<String>,
    /// The address of the authorization server's metadata, in place of the usual ones.
    pub metadata_url: Option<String>,
    /// The login page of an authorization server that publishes no metadata. It needs a tokenUrl.
    pub authorization_url: Option<String>,
    /// The token endpoint that goes with the authorizationUrl.
    pub token_url: Option<String>,
    /// Where a client is registered, in place of the address in the metadata.
    pub registration_url: Option<String>,
    /// The `resource` parameter, in place of the server's own. Empty leaves it out.
    pub resource: Option<String>,
    /// The scopes to ask for, in place of those that the server suggests.
    scopes: Option<Vec<String>>,
    /// The same as `scopes`, in one text with spaces between them.
    scope: Option<String>,
    /// Whether to add the scope `offline_access` where the authorization server lists it. True, if not given.
    pub offline_access: Option<bool>,
    /// Further parameters for the login page, such as `prompt` or `audience`.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Scalar>"))]
    pub authorization_params: BTreeMap<String, String>,
    /// The whole redirect address, as it is registered. On this machine, one without a port gets any free one.
    pub redirect_uri: Option<String>,
    /// The port that the browser comes back to. Any free one, if not given.
    pub callback_port: Option<NonZeroU16>,
    /// The host of the redirect address.
    pub callback_host: Option<CallbackHost>,
    /// The name under which the login is stored, in place of the serverName.
    pub credential_key: Option<String>,
    /// The limit on each request to the authorization server: 30000, or 10000 in a row with a credentialKey.
    request_timeout_ms: Option<Millis>,
    /// The limit on a whole login, the time in the browser included. 600000, if not given.
    authorization_timeout_ms: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum ClientAuthMethod {
    #[serde(rename = "client_secret_basic")]
    Basic,
    #[serde(rename = "client_secret_post")]
    Post,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum CallbackHost {
    #[default]
    #[serde(rename = "127.0.0.1")]
    Address,
    #[serde(rename = "localhost")]
    Name,
}

impl OAuth {
    pub fn check(&self) -> Result<(), Fault> {
        let names_a_document =
            |url: &str| Url::parse(url).is_ok_and(|url| url.scheme() == "https" && url.path() != "/");
        let (field, fault) = if self.client_id.as_deref() == Some("") {
            ("clientId", "cannot be empty")
        } else if self.client_secret.is_some() && self.client_id.is_none() {
            ("clientSecret", "needs a clientId")
        } else if self.client_auth_method.is_some() && self.client_secret.is_none() {
            ("clientAuthMethod", "needs a clientSecret")
        } else if !self.client_metadata_url.as_deref().is_none_or(names_a_document) {
            ("clientMetadataUrl", "must be an https URL with a path")
        } else if let Some(field) = self.invalid_url() {
            (field, "must be a URL")
        } else if self.authorization_url.is_some() != self.token_url.is_some() {
            ("authorizationUrl", "and tokenUrl must be given together")
        } else if !self.redirect_uri.as_deref().is_none_or(is_redirect_uri) {
            ("redirectUri", "must be an http URL of localhost, 127.0.0.1 or [::1], or an https URL, without a #")
        } else if self.redirect_uri.is_some() && self.callback_host.is_some() {
            ("callbackHost", "cannot be given together with redirectUri")
        } else if !self.scopes.iter().flatten().all(|scope| is_scope(scope)) {
            ("scopes", "must have one scope in each item, without spaces or quotes")
        } else if self.scope.is_some() && self.scopes.is_some() {
            ("scope", "cannot be given together with scopes")
        } else if !self.scope.as_deref().unwrap_or_default().split_whitespace().all(is_scope) {
            ("scope", "must be scopes with spaces between them, without quotes")
        } else if self.credential_key.as_deref() == Some("") {
            ("credentialKey", "cannot be empty")
        } else if let Some(name) = OWN_PARAMS.into_iter().find(|name| self.authorization_params.contains_key(*name)) {
            return Err(Fault::new(["oauth", "authorizationParams", name], "belongs to the login itself"));
        } else {
            return Ok(());
        };
        Err(Fault::new(["oauth", field], fault))
    }

    fn invalid_url(&self) -> Option<&'static str> {
        let urls = [
            ("issuer", &self.issuer),
            ("metadataUrl", &self.metadata_url),
            ("authorizationUrl", &self.authorization_url),
            ("tokenUrl", &self.token_url),
            ("registrationUrl", &self.registration_url),
        ];
        let invalid = urls.into_iter().find(|(_, url)| url.as_deref().is_some_and(|url| Url::parse(url).is_err()));
        invalid.map(|(field, _)| field)
    }

    /// The scopes that the row asks for in either field, if it does.
    pub fn configured_scopes(&self) -> Option<Vec<String>> {
        match &self.scope {
            Some(scope) => Some(scope.split_whitespace().map(Into::into).collect()),
            None => self.scopes.clone(),
        }
    }

    pub fn request_timeout(&self) -> Duration {
        match self.request_timeout_ms {
            Some(limit) => limit.0,
            None if self.credential_key.is_some() => DSH_REQUEST_TIMEOUT,
            None => REQUEST_TIMEOUT,
        }
    }

    pub fn authorization_timeout(&self) -> Duration {
        self.authorization_timeout_ms.map_or(AUTHORIZATION_TIMEOUT, |limit| limit.0)
    }

    /// Whether the row's client and logins may belong to this issuer.
    pub fn accepts(&self, issuer: &str) -> bool {
        self.issuer.as_deref().is_none_or(|configured| Self::is_same_issuer(configured, issuer))
    }

    /// A slash at the end does not change where the metadata is.
    pub fn is_same_issuer(a: &str, b: &str) -> bool {
        a.trim_end_matches('/') == b.trim_end_matches('/')
    }

    /// Whether the secret is a form field, if the row says.
    pub fn secret_in_body(&self) -> Option<bool> {
        self.client_auth_method.map(|method| method == ClientAuthMethod::Post)
    }
}

/// The specification allows only these, as the code would otherwise cross a network in the clear.
fn is_redirect_uri(text: &str) -> bool {
    let Ok(url) = Url::parse(text) else { return false };
    let is_local = url.scheme() == "http" && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    (is_local || url.scheme() == "https") && url.fragment().is_none()
}

/// RFC 6749, section 3.3.
pub fn is_scope(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'))
}
