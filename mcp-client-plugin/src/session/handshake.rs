//! Finds out which revision a server speaks.
//!
//! `auto` opens with `initialize`, not with the `server/discover` probe that the specification suggests. A modern
//! server must answer `initialize` with an error, while legacy servers meet the probe with anything from silence to an
//! exit, and some that speak both eras keep to that of the first request. So the probe comes last, and no second
//! process is needed.

use std::sync::Arc;
use std::time::Duration;

use mcp_wire::protocol::{self, method};
use mcp_wire::{Message, Object, Revision, RpcError, encode, json};

use super::connection::Session;
use super::request::Request;
use crate::config::Protocol;
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::negotiated::{NegotiatedSession, Offers};
use crate::quirks::handshake::{
    legacy_revision, may_ignore_for_initialized, refuses_the_revision, with_plain_elicitation,
};

/// How long a process that has just refused `initialize`, without saying what it wants, gets to answer the probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the deletion of a session that cannot be used may hold up the next attempt.
const DELETE_TIMEOUT: Duration = Duration::from_millis(1500);

/// Fails if this process is a gateway, and the result comes from itself or from a gateway that it serves.
fn refuse_own_gateway(session: &Session, result: &Message) -> Result<(), Failure> {
    let variable = session.runtime.variables().find(|(name, _)| *name == protocol::GATEWAYS_VARIABLE);
    let Some(gateways) = variable.and_then(|(_, value)| value.to_str()) else { return Ok(()) };
    let is_gateway = gateways.ends_with(&format!("-{}", std::process::id()));
    if is_gateway && gateways.split(',').any(|gateway| result.body().contains(&json::quote(gateway))) {
        return Err(Failure::Invalid("the server is this very gateway; remove its row".into()));
    }
    Ok(())
}

pub async fn negotiate(session: &Session) -> Result<NegotiatedSession, Failure> {
    find_revision(session).await.map(|negotiated| NegotiatedSession { is_established: true, ..negotiated })
}

async fn find_revision(session: &Session) -> Result<NegotiatedSession, Failure> {
    // A background host speaks both eras, but rounds and tasks pass through it unchanged only in that of its server.
    let protocol = match session.link.shared_revision() {
        Some(revision) if revision.is_modern() => Protocol::Modern,
        _ => session.settings.protocol,
    };
    if protocol == Protocol::Modern {
        return discover(session).await.map_err(|failure| match failure {
            Failure::Rpc(_) => Failure::Invalid(format!("{failure}; it may not speak `protocol: modern`")),
            other => other,
        });
    }
    let identity = session.identity();
    let propose = async |revision| initialize(session, revision, &identity.capabilities_for(revision)).await;
    let preferred = identity.legacy_revision();
    let refusal = match propose(preferred).await {
        Err(refusal) if refusal.is_about_the_request() => refusal,
        outcome => return outcome,
    };
    let supported = supported_versions(&refusal);
    let is_supported = |ours: &Revision| supported.iter().any(|version| version == ours.as_str());
    let mut legacy_revisions = Revision::ALL.into_iter().filter(|revision| !revision.is_modern());
    if protocol == Protocol::Auto && is_supported(&Revision::MODERN) {
        return discover(session).await;
    }
    if !supported.is_empty() {
        let common = legacy_revisions.find(is_supported);
        return propose(common.ok_or_else(|| no_common_version(&supported.join(", ")))?).await;
    }
    if let Some(plainer) = with_plain_elicitation(&identity.capabilities_for(preferred)) {
        match initialize(session, preferred, &plainer).await {
            Err(again) if again.is_about_the_request() => {}
            outcome => return outcome,
        }
    }
    if refuses_the_revision(&refusal) {
        for other in legacy_revisions.filter(|revision| *revision != preferred) {
            match propose(other).await {
                Err(again) if refuses_the_revision(&again) => {}
                outcome => return outcome,
            }
        }
    }
    if protocol == Protocol::Auto {
        let limit = if session.pid().is_some() { PROBE_TIMEOUT } else { session.settings.startup_timeout };
        match session.runtime.timeout(limit, discover(session)).await {
            Ok(Ok(negotiated)) => return Ok(negotiated),
            Ok(Err(failure)) if explains_more(&failure) => return Err(failure),
            // If the server is no modern one either, what it said first is the cause.
            _ => {}
        }
    }
    Err(refusal)
}

/// Whether the failure of the probe tells the user more than the refusal of `initialize` has.
fn explains_more(failure: &Failure) -> bool {
    !supported_versions(failure).is_empty()
        || matches!(failure, Failure::LoginNeeded(_))
        || failure.status() == Some(401)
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
async fn initialize(session: &Session, proposed: Revision, capabilities: &str) -> Result<NegotiatedSession, Failure> {
    let opening = Arc::new(NegotiatedSession::default());
    *session.opening.lock() = Some(Arc::clone(&opening));
    let outcome = shake_hands(session, proposed, capabilities, &opening).await;
    session.opening.lock().take();
    if outcome.is_err() {
        let _ = session.runtime.timeout(DELETE_TIMEOUT, session.link.end_session(&opening)).await;
    }
    outcome
}

async fn shake_hands(
    session: &Session,
    proposed: Revision,
    capabilities: &str,
    opening: &Arc<NegotiatedSession>,
) -> Result<NegotiatedSession, Failure> {
    let params = Object::parse(&session.identity().others)
        .with_text("protocolVersion", proposed.as_str())
        .with("capabilities", capabilities)
        .with("clientInfo", session.identity().info.as_str());
    let request = Request { method: method::INITIALIZE, forwarded: &params.to_json(), ..Request::default() };
    let result = session.attempt(opening, &request).await?;
    let [version] = json::members(result.body(), ["protocolVersion"]);
    let version = version.and_then(json::unquote).unwrap_or("(none)".into());
    let version = legacy_revision(&version).ok_or_else(|| no_common_version(&version))?;
    refuse_own_gateway(session, &result)?;
    let negotiated = NegotiatedSession {
        version: Some(version),
        handshake: result.body().into(),
        id: opening.id.clone(),
        offers: Offers::in_result(&result),
        is_established: false,
    };
    let encode = |out: &mut Vec<u8>| encode::notification(out, method::INITIALIZED, &[]);
    match session.send_one_way(&negotiated, method::INITIALIZED, &encode).await {
        Err(refusal) if may_ignore_for_initialized(&refusal) => {
            tracing::debug!("{}: {refusal}", session.settings.server_name);
        }
        sent => sent?,
    }
    Ok(negotiated)
}

async fn discover(session: &Session) -> Result<NegotiatedSession, Failure> {
    let opening = Arc::new(NegotiatedSession { version: Some(Revision::MODERN), ..NegotiatedSession::default() });
    let request = Request { method: method::DISCOVER, ..Request::default() };
    let ask = || session.attempt(&opening, &request);
    let result = match ask().await {
        Err(refusal) if refusal.has_code(RpcError::UNSUPPORTED_VERSION) => {
            let supported = supported_versions(&refusal);
            if supported.is_empty() {
                return Err(refusal);
            }
            if !supported.iter().any(|version| version == Revision::MODERN.as_str()) {
                return Err(no_common_version(&supported.join(", ")));
            }
            // The specification says to try again with a version from the list, and ours is on it.
            ask().await?
        }
        outcome => outcome?,
    };
    if let [Some(versions)] = json::members(result.body(), ["supportedVersions"])
        && !versions.contains(Revision::MODERN.as_str())
    {
        return Err(no_common_version(versions));
    }
    refuse_own_gateway(session, &result)?;
    Ok(NegotiatedSession {
        version: Some(Revision::MODERN),
        handshake: result.body().into(),
        offers: Offers::in_result(&result),
        ..NegotiatedSession::default()
    })
}
