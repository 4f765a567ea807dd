//! Finds out which revision a server speaks.
//!
//! `auto` opens with `initialize`, not with the `server/discover` probe that the specification suggests. A modern
//! server must answer `initialize` with an error, while legacy servers meet the probe with anything from silence to an
//! exit, and some that speak both eras keep to that of the first request. So the probe comes last, and no second
//! process is needed.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mcp_wire::protocol::{self, LEGACY, MODERN, meta, method};
use mcp_wire::{Message, RpcError, encode, json};
use serde_json::{Value, json};

use super::{FAREWELL_TIMEOUT, Request, Session};
use crate::config::Protocol;
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::negotiated::{NegotiatedSession, Offers};

/// How long a process that has just refused `initialize`, without saying what it wants, gets to answer the probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

fn offers_in(result: &Message) -> Result<Offers, Failure> {
    if is_own_gateway(result) {
        return Err(Failure::Invalid("the server is this very gateway; remove its row".into()));
    }
    Ok(Offers::in_result(result))
}

/// Whether this process is a gateway, and the answer comes from itself or from one that it serves.
fn is_own_gateway(result: &Message) -> bool {
    let gateways = std::env::var(protocol::GATEWAYS_VARIABLE).unwrap_or_default();
    gateways.ends_with(&format!("-{}", std::process::id()))
        && gateways.split(',').any(|gateway| result.body().contains(&json::quote(gateway)))
}

fn client_info() -> Value {
    json!({"name": "cordis-mcp", "version": env!("CARGO_PKG_VERSION")})
}

/// Forms only. Roots in particular would make some servers drop the folders that they were configured with.
fn capabilities() -> Value {
    json!({"elicitation": {}})
}

/// The members of `_meta` that each modern request carries.
pub fn modern_metadata() -> &'static str {
    static OBJECT: LazyLock<String> = LazyLock::new(|| {
        json!({meta::VERSION: MODERN, meta::CLIENT_INFO: client_info(), meta::CLIENT_CAPABILITIES: capabilities()})
            .to_string()
    });
    json::inside_braces(&OBJECT)
}

pub async fn negotiate(session: &Session) -> Result<NegotiatedSession, Failure> {
    find_terms(session).await.map(|terms| NegotiatedSession { is_established: true, ..terms })
}

async fn find_terms(session: &Session) -> Result<NegotiatedSession, Failure> {
    let protocol = session.settings.protocol;
    if protocol == Protocol::Modern {
        return discover(session).await.map_err(|failure| match failure {
            Failure::Rpc(_) => Failure::Invalid(format!("{failure}; it may not speak `protocol: modern`")),
            other => other,
        });
    }
    let refusal = match initialize(session, LEGACY[0]).await {
        Err(refusal) if is_about_the_request(&refusal) => refusal,
        outcome => return outcome,
    };
    let supported = supported_versions(&refusal);
    let lists = |known: &&str| supported.iter().any(|version| version == known);
    if protocol == Protocol::Auto && lists(&MODERN) {
        return discover(session).await;
    }
    if !supported.is_empty() {
        let older = LEGACY.into_iter().find(lists);
        return initialize(session, older.ok_or_else(|| no_common_version(&supported.join(", ")))?).await;
    }
    // A server should answer a revision that it does not know with one that it does, but some refuse it instead.
    for older in LEGACY[1..].iter().filter(|_| objects_to_version(&refusal)) {
        match initialize(session, older).await {
            Err(again) if objects_to_version(&again) => {}
            outcome => return outcome,
        }
    }
    if protocol == Protocol::Auto {
        let limit = if session.pid().is_some() { PROBE_TIMEOUT } else { session.settings.startup_timeout };
        match session.runtime.timeout(limit, discover(session)).await {
            Ok(outcome) if outcome.as_ref().err().is_none_or(says_more) => return outcome,
            // If the server is no modern one either, what it said first is the cause.
            _ => {}
        }
    }
    Err(refusal)
}

fn objects_to_version(failure: &Failure) -> bool {
    let is_refusal = !matches!(failure, Failure::Invalid(_)) && is_about_the_request(failure);
    is_refusal && failure.to_string().to_ascii_lowercase().contains("version")
}

fn says_more(failure: &Failure) -> bool {
    !supported_versions(failure).is_empty()
        || matches!(failure, Failure::LoginNeeded(_))
        || failure.status() == Some(401)
}

/// As opposed to the credentials, the load or the way to the server.
fn is_about_the_request(failure: &Failure) -> bool {
    match failure {
        Failure::Status(refusal) => !matches!(refusal.status, 401 | 407 | 429 | 502..=504),
        other => matches!(other, Failure::Rpc(_) | Failure::Invalid(_)),
    }
}

fn supported_versions(failure: &Failure) -> Vec<String> {
    let listed = failure.rpc().and_then(|error| mcp_wire::json::get(error.data_json()?, &["supported"]));
    let versions = mcp_wire::json::items(listed.unwrap_or("[]"));
    versions.into_iter().filter_map(mcp_wire::json::unquote).map(Into::into).collect()
}

fn no_common_version(theirs: &str) -> Failure {
    Failure::Invalid(format!(
        "the server speaks protocol {}, which this client, or this row's `protocol`, does not",
        excerpt(theirs)
    ))
}

/// Deletes a session that it opens and cannot use. If it is cut short, closing the connection does that.
async fn initialize(session: &Session, proposed: &str) -> Result<NegotiatedSession, Failure> {
    let opening = Arc::new(NegotiatedSession::default());
    *session.opening.lock() = Some(Arc::clone(&opening));
    let outcome = shake_hands(session, proposed, &opening).await;
    session.opening.lock().take();
    if outcome.is_err() {
        let _ = session.runtime.timeout(FAREWELL_TIMEOUT, session.link.end_session(&opening)).await;
    }
    outcome
}

async fn shake_hands(
    session: &Session,
    proposed: &str,
    opening: &Arc<NegotiatedSession>,
) -> Result<NegotiatedSession, Failure> {
    let params =
        json!({"protocolVersion": proposed, "capabilities": capabilities(), "clientInfo": client_info()}).to_string();
    let request =
        Request { method: method::INITIALIZE, members: &[json::inside_braces(&params)], ..Request::default() };
    let result = session.attempt(opening, request).await?;
    let version =
        json::members(result.body(), ["protocolVersion"])[0].and_then(json::unquote).unwrap_or("(none)".into());
    // The SDKs still accept this draft, which differs from the first revision in nothing that we use.
    let version = protocol::legacy(if version == "2024-10-07" { "2024-11-05" } else { &version })
        .ok_or_else(|| no_common_version(&version))?;
    let terms = NegotiatedSession {
        version: Some(version),
        id: opening.id.clone(),
        offers: offers_in(&result)?,
        is_established: false,
    };
    match session.tell(&terms, method::INITIALIZED, &|out| encode::notification(out, method::INITIALIZED, &[])).await {
        // If the server minds, the first request will show it.
        Err(refusal) if is_about_the_request(&refusal) => {
            tracing::debug!("{}: {refusal}", session.settings.server_name)
        }
        told => told?,
    }
    Ok(terms)
}

async fn discover(session: &Session) -> Result<NegotiatedSession, Failure> {
    let opening = Arc::new(NegotiatedSession { version: Some(MODERN), ..NegotiatedSession::default() });
    let ask = || session.attempt(&opening, Request { method: method::DISCOVER, ..Request::default() });
    let is_version_error =
        |failure: &Failure| failure.rpc().is_some_and(|error| error.code == RpcError::UNSUPPORTED_VERSION);
    let result = match ask().await {
        // The specification says to try again with a version from the list, and ours is on it.
        Err(refusal)
            if is_version_error(&refusal) && supported_versions(&refusal).iter().any(|version| version == MODERN) =>
        {
            ask().await?
        }
        Err(refusal) if is_version_error(&refusal) && !supported_versions(&refusal).is_empty() => {
            return Err(no_common_version(&supported_versions(&refusal).join(", ")));
        }
        outcome => outcome?,
    };
    let offers = match json::members(result.body(), ["supportedVersions"]) {
        [Some(versions)] if !versions.contains(MODERN) => return Err(no_common_version(versions)),
        [Some(_)] => offers_in(&result)?,
        // It took a modern request but has told us nothing, so asking for tools is the way to find out.
        [None] => Offers { tools: true, ..Offers::default() },
    };
    Ok(NegotiatedSession { version: Some(MODERN), offers, ..NegotiatedSession::default() })
}
