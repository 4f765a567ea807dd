//! Finds a server's authorization server (RFC 9728), and that one's metadata (RFC 8414, OpenID Connect Discovery).

use cordis_secrets::origin::{is_loopback, same_origin};
use serde_json::Value;
use url::{Host, Url};

use super::metadata::{Metadata, texts};
use crate::config::OAuth;
use crate::excerpt::excerpt;
use crate::oauth::challenge::Challenge;
use crate::oauth::web::{Web, WebError};

const RESOURCE: &str = "/.well-known/oauth-protected-resource";
const OAUTH: &str = "/.well-known/oauth-authorization-server";
const OPENID: &str = "/.well-known/openid-configuration";
const UNNAMED: &str = "which it does not name";
/// How many of the authorization servers that a server names are tried.
const MAX_ISSUERS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("the server does not ask for a login, and names no authorization server")]
    NotProtected,
    #[error("the authorization server {0} publishes no metadata; `oauth.issuer` can name another")]
    NoMetadata(String),
    #[error("{0} holds no metadata of an authorization server; check `oauth.metadataUrl`")]
    NoMetadataAt(String),
    #[error("cannot read {address}: HTTP {status}")]
    Unreadable { address: String, status: u16 },
    #[error(
        "the server's metadata is about another resource, {0}; check `url`, or if you trust the server with tokens \
         for that resource, set `oauth.resource` to it"
    )]
    OtherResource(String),
    #[error(
        "the metadata of {asked} is that of another issuer, {found}; if you trust that one, set `oauth.issuer` to it"
    )]
    OtherIssuer { asked: String, found: String },
    #[error("the server names {0} as its issuer, which is no public host name; if you trust it, set `oauth.issuer`")]
    InternalIssuer(String),
    #[error("the authorization server does not support PKCE with S256, which MCP requires")]
    NoPkce,
    #[error("the authorization server does not support the authorization code flow")]
    NoCodeFlow,
    #[error(
        "the authorization server does not say that it supports PKCE with S256, which MCP requires; if you know that \
         it does, set `oauth.issuer` to {0}"
    )]
    UnstatedPkce(String),
    #[error(transparent)]
    Web(#[from] WebError),
}

/// What a login needs to know before it begins.
pub struct Discovered {
    pub metadata: Metadata,
    pub login_page: Url,
    /// The value of the `resource` parameter, unless that is left out.
    pub resource: Option<String>,
    /// Those that the server suggests.
    pub scopes: Vec<String>,
}

/// `server` is the row's URL without its query.
pub async fn discover(web: &Web, server: &Url, challenge: Option<&Challenge>) -> Result<Discovered, DiscoveryError> {
    let oauth = &web.oauth;
    let mut search = Search { web, oauth, server, probe_error: None };
    let about = search.resource_metadata(challenge.and_then(|asked| asked.resource_metadata.as_deref())).await?;
    let issuers = oauth.issuer.clone().map_or_else(|| texts(&about["authorization_servers"]), |issuer| vec![issuer]);
    let mut metadata = if let Some(metadata) = Metadata::from_row(oauth) {
        metadata
    } else if let Some(address) = &oauth.metadata_url {
        search.metadata_at(address).await?
    } else if issuers.is_empty() {
        search.as_its_own_issuer(challenge.is_some()).await?
    } else {
        search.first_valid_issuer(&issuers).await?
    };
    metadata.registration_endpoint = oauth.registration_url.clone().or(metadata.registration_endpoint);
    check_pkce(&metadata, oauth)?;
    if metadata.response_types.as_ref().is_some_and(|types| !types.iter().any(|kind| kind == "code")) {
        return Err(DiscoveryError::NoCodeFlow);
    }
    let login_page = web.admit(&metadata.authorization_endpoint)?;
    web.admit(&metadata.token_endpoint)?;
    let resource = oauth.resource.as_deref().or(about["resource"].as_str()).unwrap_or(server.as_str());
    let challenged = challenge.map(|asked| asked.scopes.clone()).filter(|scopes| !scopes.is_empty());
    Ok(Discovered {
        metadata,
        login_page,
        resource: (!resource.is_empty()).then(|| resource.into()),
        scopes: challenged.unwrap_or_else(|| texts(&about["scopes_supported"])),
    })
}

struct Search<'a> {
    web: &'a Web,
    oauth: &'a OAuth,
    server: &'a Url,
    /// Why a probe has failed, other than that nothing is there. It is the error if no later probe succeeds.
    probe_error: Option<DiscoveryError>,
}

impl Search<'_> {
    /// Null if the server has none.
    async fn resource_metadata(&mut self, pointer: Option<&str>) -> Result<Value, DiscoveryError> {
        let pointer = pointer.filter(|address| Url::parse(address).is_ok_and(|url| self.is_public_or_near(&url)));
        let (origin, path) = origin_and_path(self.server);
        let mut guesses = vec![
            format!("{origin}{RESOURCE}{path}"),
            format!("{origin}{path}{RESOURCE}"),
            format!("{origin}{RESOURCE}"),
        ];
        guesses.dedup();
        guesses.retain(|guess| Some(guess.as_str()) != pointer);
        for address in pointer.into_iter().chain(guesses.iter().map(String::as_str)) {
            let about = self.probe(address).await;
            let unnamed = about["authorization_servers"].is_array().then_some(UNNAMED);
            let Some(resource) = about["resource"].as_str().or(unnamed) else { continue };
            // With a configured resource, the server has no say in whom the token is for.
            if self.oauth.resource.is_some() || covers(resource, self.server) {
                return Ok(about);
            }
            let mismatch = DiscoveryError::OtherResource(excerpt(resource));
            // A guess may have found the metadata of a neighbour.
            if Some(address) == pointer {
                return Err(mismatch);
            }
            self.probe_error = Some(mismatch);
        }
        Ok(Value::Null)
    }

    /// The metadata at an address that the row names.
    async fn metadata_at(&mut self, address: &str) -> Result<Metadata, DiscoveryError> {
        self.probe_error = None;
        let Some(metadata) = Metadata::read(&self.probe(address).await) else {
            return Err(self.probe_error.take().unwrap_or_else(|| DiscoveryError::NoMetadataAt(excerpt(address))));
        };
        let found = metadata.issuer.as_deref().unwrap_or(UNNAMED);
        if !self.oauth.accepts(found) {
            return Err(DiscoveryError::OtherIssuer { asked: excerpt(address), found: excerpt(found) });
        }
        Ok(metadata)
    }

    async fn first_valid_issuer(&mut self, issuers: &[String]) -> Result<Metadata, DiscoveryError> {
        self.probe_error = None;
        for issuer in issuers.iter().take(MAX_ISSUERS) {
            // Some servers give the address of the metadata document in place of the issuer.
            if let Some(metadata) = self.issuer_metadata(issuer.trim_end_matches(OPENID).trim_end_matches(OAUTH)).await
            {
                return Ok(metadata);
            }
        }
        Err(self.probe_error.take().unwrap_or_else(|| DiscoveryError::NoMetadata(excerpt(&issuers[0]))))
    }

    /// Revision 2025-03-26: the metadata is at the server itself, or else the endpoints are at fixed paths there.
    async fn as_its_own_issuer(&mut self, is_protected: bool) -> Result<Metadata, DiscoveryError> {
        let (origin, path) = origin_and_path(self.server);
        let with_path = (!path.is_empty()).then_some(self.server.as_str());
        for issuer in with_path.into_iter().chain([&*origin]) {
            if let Some(metadata) = self.issuer_metadata(issuer).await {
                return Ok(metadata);
            }
        }
        if let Some(error) = self.probe_error.take().or((!is_protected).then_some(DiscoveryError::NotProtected)) {
            return Err(error);
        }
        Ok(Metadata::at_default_paths(&origin))
    }

    async fn issuer_metadata(&mut self, issuer: &str) -> Option<Metadata> {
        let url = self.admit_issuer(issuer).map_err(|error| self.note(error)).ok()?;
        let (origin, path) = origin_and_path(&url);
        let mut addresses = vec![format!("{origin}{OAUTH}{path}"), format!("{origin}{OPENID}{path}")];
        if !path.is_empty() {
            addresses.extend([format!("{origin}{path}{OPENID}"), format!("{origin}{OAUTH}")]);
        }
        for address in addresses {
            let Some(metadata) = Metadata::read(&self.probe(&address).await) else { continue };
            match metadata.issuer.as_deref() {
                Some(found) if OAuth::is_same_issuer(found, issuer) => return Some(metadata),
                found => {
                    let found = excerpt(found.unwrap_or(UNNAMED));
                    self.note(DiscoveryError::OtherIssuer { asked: excerpt(issuer), found });
                }
            }
        }
        None
    }

    fn admit_issuer(&self, issuer: &str) -> Result<Url, DiscoveryError> {
        let url = self.web.admit(issuer)?;
        if self.is_public_or_near(&url) || self.oauth.issuer.is_some() {
            Ok(url)
        } else {
            Err(DiscoveryError::InternalIssuer(excerpt(issuer)))
        }
    }

    /// Whether `url` has a public host name or is on the server's own host. A server must not direct us to other
    /// addresses, which may be those of a private network.
    fn is_public_or_near(&self, url: &Url) -> bool {
        let is_public = matches!(url.host(), Some(Host::Domain(name))
            if name.trim_end_matches('.').rsplit('.').next() != Some("localhost"));
        is_public || url.host() == self.server.host() || (is_loopback(url) && is_loopback(self.server))
    }

    /// The JSON at an address, or null.
    async fn probe(&mut self, address: &str) -> Value {
        match self.web.send("GET", address, &[], &[]).await {
            Ok((200, document)) => return document,
            Ok((status @ (300..400 | 408 | 429 | 500..), _)) => {
                self.note(DiscoveryError::Unreadable { address: excerpt(address), status });
            }
            Ok(_) => {}
            Err(error) => self.note(error.into()),
        }
        Value::Null
    }

    /// Keeps the first error, unless a later one is the first that the user can fix.
    fn note(&mut self, error: DiscoveryError) {
        let is_fixable = |error: &DiscoveryError| {
            matches!(error, DiscoveryError::OtherIssuer { .. } | DiscoveryError::OtherResource(_))
        };
        if self.probe_error.as_ref().is_none_or(|first| !is_fixable(first) && is_fixable(&error)) {
            self.probe_error = Some(error);
        }
    }
}

/// The specification refuses metadata that is silent on PKCE. Whoever chooses the server vouches for it instead.
fn check_pkce(metadata: &Metadata, oauth: &OAuth) -> Result<(), DiscoveryError> {
    let is_chosen = oauth.issuer.is_some() || oauth.metadata_url.is_some() || metadata.is_from_row;
    match &metadata.pkce_methods {
        Some(methods) if !methods.iter().any(|method| method == "S256") => Err(DiscoveryError::NoPkce),
        None if !is_chosen => {
            Err(DiscoveryError::UnstatedPkce(excerpt(metadata.issuer.as_deref().unwrap_or_default())))
        }
        _ => Ok(()),
    }
}

/// The path has no slash at its end.
fn origin_and_path(url: &Url) -> (String, &str) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// Whether a resource is the server, or a path above it.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        same_origin(&resource, server)
            && resource.fragment().is_none()
            && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
    })
}
