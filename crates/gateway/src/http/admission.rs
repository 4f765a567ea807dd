//! Who may talk to the gateway. Any local process and any web page can reach a loopback port.

use std::net::IpAddr;

use hyper::{HeaderMap, StatusCode, header};
use subtle::ConstantTimeEq;

use crate::tokens::TokenStore;

/// What a request must have to be let in.
pub struct Admission {
    /// The gateway's own bearer token.
    pub token: String,
    /// Where the named tokens are, which are accepted too.
    pub named_tokens: Option<TokenStore>,
    /// The names that `Host` may have, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
    /// The values that `Origin` may have, besides those on loopback.
    pub origins: Vec<String>,
}

impl Admission {
    /// Checks `Host` and `Origin`.
    pub(super) fn check_source(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        // A name that we do not know may be an attacker's, rebound to this address. An IP address cannot be.
        let is_own = |host: &str| {
            address_of(host).is_some()
                || self.hosts.iter().any(|allowed| without_port(allowed).eq_ignore_ascii_case(host))
        };
        if !text(header::HOST).map(without_port).is_some_and(is_own) {
            return Err((StatusCode::FORBIDDEN, "this Host is not allowed; see --allow-host"));
        }
        let is_local = |origin: &str| {
            origin
                .split_once("://")
                .and_then(|(_, authority)| address_of(without_port(authority)))
                .is_some_and(|address| address.is_loopback())
        };
        let is_allowed = |origin: &str| {
            is_local(origin)
                || self.origins.iter().any(|allowed| allowed.trim_end_matches('/').eq_ignore_ascii_case(origin))
        };
        if !text(header::ORIGIN).is_none_or(is_allowed) {
            return Err((StatusCode::FORBIDDEN, "this Origin is not allowed; see --allow-origin"));
        }
        Ok(())
    }

    pub(super) fn is_own_token(&self, token: &str) -> bool {
        token.as_bytes().ct_eq(self.token.as_bytes()).into()
    }
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn without_port(authority: &str) -> &str {
    authority
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(authority, |(host, _)| host)
}

fn address_of(host: &str) -> Option<IpAddr> {
    if host.eq_ignore_ascii_case("localhost") {
        Some([127, 0, 0, 1].into())
    } else {
        host.trim_matches(['[', ']']).parse().ok()
    }
}
