//! The client as whom we present ourselves to a server.

use std::borrow::Cow;

use host_abi::Client;
use mcp_wire::protocol::meta;
use mcp_wire::{Object, Revision, json, translate};

const OWN_INFO: &str = concat!(r#"{"name":"cordis-mcp","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
/// What we can do for a program that describes no client. An empty `elicitation` means forms in every revision.
const OWN_CAPABILITIES: &str = r#"{"elicitation":{},"roots":{}}"#;

pub struct Identity {
    /// The revision that the client speaks, if the host runs for one client.
    revision: Option<Revision>,
    /// `clientInfo`, as JSON.
    pub info: String,
    capabilities: String,
    /// The other members of a legacy client's `initialize`, such as `_meta`, as a JSON object.
    pub others: String,
    /// Whether the host has exactly one client, so that the server may be told who makes a request.
    pub is_of_only_client: bool,
    /// The members of `_meta` that each modern request carries, without the braces.
    pub modern_metadata: String,
}

impl Identity {
    pub fn new(client: &Client, offers_roots: bool) -> Self {
        let description = client.description.as_deref().unwrap_or("{}");
        let [version, info, capabilities, others] =
            json::members(description, ["protocolVersion", "clientInfo", "capabilities", "others"]);
        let mut identity = Self {
            revision: version.and_then(json::unquote).and_then(|version| Revision::parse(&version)),
            info: info.unwrap_or(OWN_INFO).into(),
            capabilities: allowed_capabilities(capabilities.unwrap_or(OWN_CAPABILITIES), offers_roots).into(),
            others: others.unwrap_or("{}").into(),
            is_of_only_client: client.caller.audience().is_some(),
            modern_metadata: String::new(),
        };
        let metadata = Object::new()
            .with_text(meta::VERSION, Revision::MODERN.as_str())
            .with(meta::CLIENT_INFO, identity.info.as_str())
            .with(meta::CLIENT_CAPABILITIES, identity.capabilities_for(Revision::MODERN))
            .to_json();
        identity.modern_metadata = json::inside_braces(&metadata).into();
        identity
    }

    /// The revision to propose in `initialize`.
    pub fn legacy_revision(&self) -> Revision {
        self.revision.filter(|revision| !revision.is_modern()).unwrap_or(Revision::LATEST_LEGACY)
    }

    pub fn capabilities_for(&self, server: Revision) -> Cow<'_, str> {
        translate::client_capabilities(&self.capabilities, self.revision.unwrap_or(Revision::LATEST_LEGACY), server)
    }
}

/// A client's capabilities, without `roots` unless the row offers them: roots can widen what a server may touch.
pub fn allowed_capabilities(capabilities: &str, offers_roots: bool) -> Cow<'_, str> {
    if offers_roots {
        return capabilities.into();
    }
    let mut allowed = Object::parse(capabilities);
    if allowed.remove("roots").is_some() { allowed.to_json().into() } else { capabilities.into() }
}
