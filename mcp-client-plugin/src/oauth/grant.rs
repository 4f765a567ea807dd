//! What a login has yielded, and the requests that get, renew and revoke its tokens.
//!
//! A refresh token goes only to the endpoint that issued it. Another discovery would let the server choose again.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::Client;
use super::web::{Web, WebError};

/// How many seconds before its end a token is renewed, at most.
const RENEWAL_MARGIN: u64 = 30;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// Tells this login from all others, however often its tokens are renewed. Earlier versions have not written it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub issuer: String,
    /// `None` if the parameter is left out.
    pub resource: Option<String>,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub client: Client,
    /// Those that were asked for.
    pub scopes: Vec<String>,
    /// `None` once both tokens have been refused.
    pub tokens: Option<Tokens>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds since 1970.
    pub renew_at: Option<u64>,
}

fn unix_now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// The seconds in `expires_in`, however they are written.
fn lifetime(answer: &Value) -> Option<u64> {
    answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok()).map(|seconds| seconds as u64)
}

impl Tokens {
    /// Reads a token endpoint's answer.
    fn issued(answer: &Value) -> Result<Self, WebError> {
        let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty());
        let access = text("access_token");
        let refresh = text("refresh_token");
        access.into_iter().chain(refresh).for_each(host_abi::conceal);
        // Some servers put a kind of account in `token_type`, so only the types known not to be Bearer are refused.
        let is_bearer =
            text("token_type").is_none_or(|kind| !["dpop", "mac", "pop"].contains(&&*kind.to_ascii_lowercase()));
        let access = access.filter(|token| is_bearer && token.bytes().all(|byte| byte.is_ascii_graphic()));
        Ok(Self {
            access: access.ok_or(WebError::Lacks("bearer token"))?.into(),
            refresh: refresh.map(Into::into),
            // Some servers write zero for "never".
            renew_at: lifetime(answer)
                .filter(|lifetime| *lifetime > 0)
                .map(|lifetime| unix_now().saturating_add(lifetime - RENEWAL_MARGIN.min(lifetime / 2))),
        })
    }

    /// Whether they should and can be renewed.
    pub fn are_due(&self) -> bool {
        self.refresh.is_some() && self.renew_at.is_some_and(|moment| moment <= unix_now())
    }
}

impl Grant {
    pub fn conceal(&self) {
        if let Some(secret) = &self.client.secret {
            host_abi::conceal(secret);
        }
        if let Some(tokens) = &self.tokens {
            host_abi::conceal(&tokens.access);
            if let Some(refresh) = &tokens.refresh {
                host_abi::conceal(refresh);
            }
        }
    }

    pub async fn redeem(&self, web: &Web, code: &str, verifier: &str, redirect: &str) -> Result<Tokens, WebError> {
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect),
        ];
        self.ask_for_tokens(web, form).await
    }

    pub async fn refresh(&self, web: &Web, token: &str) -> Result<Tokens, WebError> {
        let mut tokens =
            self.ask_for_tokens(web, vec![("grant_type", "refresh_token"), ("refresh_token", token)]).await?;
        tokens.refresh.get_or_insert_with(|| token.into());
        Ok(tokens)
    }

    /// Revoking a refresh token ends its access tokens too (RFC 7009).
    pub async fn revoke(&self, web: &Web) -> Result<(), WebError> {
        let Some((endpoint, tokens)) = self.revocation_endpoint.as_ref().zip(self.tokens.as_ref()) else {
            return Ok(());
        };
        let form = [("token", &**tokens.refresh.as_ref().unwrap_or(&tokens.access))];
        self.client.post(web, &self.issuer, endpoint, &form).await.map(drop)
    }

    async fn ask_for_tokens<'a>(&'a self, web: &Web, mut form: Vec<(&str, &'a str)>) -> Result<Tokens, WebError> {
        form.extend(self.resource.as_deref().map(|resource| ("resource", resource)));
        Tokens::issued(&self.client.post(web, &self.issuer, &self.token_endpoint, &form).await?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_renewed_shortly_before_its_end() {
        for (lifetime, expected) in [(json!(3600), Some(3570)), (json!("10"), Some(5)), (json!(0), None)] {
            let before = unix_now();
            let tokens = Tokens::issued(&json!({"access_token": "a", "expires_in": lifetime})).unwrap();
            assert_eq!(tokens.renew_at.is_some(), expected.is_some());
            let issued_at = tokens.renew_at.zip(expected).map(|(moment, after)| moment - after);
            assert!(issued_at.is_none_or(|moment| (before..=unix_now()).contains(&moment)));
        }
    }

    #[test]
    fn what_cannot_be_a_bearer_header_is_refused() {
        for answer in
            [json!({}), json!({"access_token": "a\r\nb: c"}), json!({"access_token": "a", "token_type": "DPoP"})]
        {
            assert!(matches!(Tokens::issued(&answer), Err(WebError::Lacks(_))));
        }
    }
}
