//! The request that the browser takes to the login page, and the check of the answer that it brings back.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use url::Url;

use super::callback::Answer;
use super::discovery::Discovered;
use super::error::LoginError;
use super::metadata::Metadata;
use crate::config::OAuth;
use crate::excerpt::excerpt;

/// The scope that asks for a refresh token.
pub const OFFLINE_ACCESS: &str = "offline_access";

pub struct Authorization {
    pub page: Url,
    /// Ties the browser's answer to this request.
    pub state: String,
    /// The PKCE code verifier (RFC 7636).
    pub verifier: String,
}

impl Authorization {
    pub fn new(
        oauth: &OAuth,
        discovered: &Discovered,
        client_id: &str,
        redirect: &str,
        scopes: &[String],
    ) -> Result<Self, LoginError> {
        let state = random_text()?;
        let verifier = random_text()?;
        host_abi::conceal(&verifier);

        // Each name appears once: a later source replaces an earlier one.
        let mut page = discovered.login_page.clone();
        let mut query: BTreeMap<String, String> = page.query_pairs().into_owned().collect();
        let mut set = |name: &str, value: &str| query.insert(name.into(), value.into());
        set("response_type", "code");
        set("client_id", client_id);
        set("redirect_uri", redirect);
        set("state", &state);
        set("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)));
        set("code_challenge_method", "S256");
        if !scopes.is_empty() {
            set("scope", &scopes.join(" "));
        }
        // Without it, an OpenID provider ignores the scope (OpenID Connect Core, section 11).
        if scopes.iter().any(|scope| scope == OFFLINE_ACCESS) {
            set("prompt", "consent");
        }
        match &discovered.resource {
            Some(resource) => set("resource", resource),
            None => query.remove("resource"),
        };
        query.extend(oauth.authorization_params.clone());
        page.query_pairs_mut().clear().extend_pairs(&query);
        Ok(Self { page, state, verifier })
    }
}

/// 256 random bits, in characters that are safe in a URL.
pub fn random_text() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// The code in an answer. Not even an error is believed if it comes from another issuer (RFC 9207).
pub fn code_in<'a>(answer: &'a Answer, metadata: &Metadata) -> Result<&'a str, LoginError> {
    let parameter = |name: &str| answer.get(name).map(String::as_str);
    let has_no_issuer_to_compare = metadata.is_from_row && metadata.issuer.is_none();
    let must_match = metadata.promises_iss || (parameter("iss").is_some() && !has_no_issuer_to_compare);
    if must_match && parameter("iss") != metadata.issuer.as_deref() {
        return Err(LoginError::WrongIssuer);
    }
    match (parameter("code"), parameter("error")) {
        (Some(code), None) => {
            host_abi::conceal(code);
            Ok(code)
        }
        (_, error) => {
            let description = parameter("error_description").unwrap_or_default();
            Err(LoginError::Denied(excerpt(&format!("{} {description}", error.unwrap_or("it sent no code")))))
        }
    }
}
