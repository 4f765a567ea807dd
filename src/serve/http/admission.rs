//! Who may talk to the gateway. Any local process and any web page can reach a loopback port.

use std::fs;
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use axum::http::{HeaderMap, StatusCode, header};
use subtle::ConstantTimeEq;

use crate::paths;
use crate::serve::random_token;

const TOKEN_VARIABLE: &str = "CORDIS_MCP_TOKEN";

pub struct Admission {
    token: String,
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Admission {
    pub fn new(hosts: Vec<String>, origins: Vec<String>) -> anyhow::Result<Self> {
        let token = match std::env::var(TOKEN_VARIABLE) {
            Ok(token) if !token.trim().is_empty() => token.trim().into(),
            Err(std::env::VarError::NotUnicode(_)) => bail!("{TOKEN_VARIABLE} is not text"),
            _ => {
                let path = paths::state()?.join("token");
                let token = kept_token(&path).with_context(|| {
                    format!("cannot use {} for the token (set {TOKEN_VARIABLE} instead)", path.display())
                })?;
                tracing::info!("clients need the bearer token in {}", path.display());
                token
            }
        };
        ensure!(
            token.bytes().all(|byte| matches!(byte, b' '..=b'~')),
            "the token must be printable ASCII, or no client could send it; set {TOKEN_VARIABLE} to another"
        );
        cordis_mcp::text::conceal(&token);
        Ok(Self { token, hosts, origins })
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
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
        match text(header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, token))
                if scheme.eq_ignore_ascii_case("bearer")
                    && bool::from(token.trim().as_bytes().ct_eq(self.token.as_bytes())) =>
            {
                Ok(())
            }
            _ => Err((StatusCode::UNAUTHORIZED, "send the gateway's token as `Authorization: Bearer TOKEN`")),
        }
    }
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

/// Makes the token on first use. Hosts that start together end up with the same.
fn kept_token(path: &Path) -> anyhow::Result<String> {
    if let Some(folder) = path.parent().filter(|_| !path.exists()) {
        cordis_os::folders::create_private(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(draft, "{}", random_token()?)?;
        draft.as_file().sync_data()?;
        match draft.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => return Err(failure.error.into()),
            _ => {}
        }
    }
    ensure!(path.metadata()?.mode() & 0o077 == 0, "others can read it; delete it to get a new token");
    let token = fs::read_to_string(path)?.trim().to_owned();
    ensure!(!token.is_empty(), "it is empty; delete it to get a new token");
    Ok(token)
}
