//! What a client says about itself: once in a legacy handshake, or in each modern request.

use std::sync::Arc;

use mcp_wire::protocol::{extension, meta};
use mcp_wire::{Field, LogLevel, Message, Object, Revision, RpcError, json};
use serde_json::json;

const MAX_NAME_BYTES: usize = 256;

pub struct Profile {
    pub revision: Revision,
    /// As JSON. `None` for a legacy client whose handshake we have not seen.
    capabilities: Option<String>,
    /// Its `clientInfo`, as JSON.
    info: Option<String>,
    pub name: Option<Arc<str>>,
}

impl Profile {
    pub fn unknown(revision: Revision) -> Self {
        Self { revision, capabilities: None, info: None, name: None }
    }

    fn new(revision: Revision, capabilities: Option<&str>, info: Option<&str>) -> Self {
        let name = info.and_then(|info| json::unquote(json::get(info, &["name"])?));
        let name = name.map(|name| name[..name.floor_char_boundary(MAX_NAME_BYTES)].into());
        Self { revision, capabilities: Some(capabilities.unwrap_or("{}").into()), info: info.map(Into::into), name }
    }

    /// A client that proposes a revision which we do not know is offered our latest one with a handshake.
    pub fn of_handshake(params: &str) -> Self {
        let [proposed, capabilities, info] = json::members(params, ["protocolVersion", "capabilities", "clientInfo"]);
        let known = proposed.and_then(json::unquote).and_then(|name| Revision::parse(&name));
        Self::new(known.filter(|known| !known.is_modern()).unwrap_or(Revision::LATEST_LEGACY), capabilities, info)
    }

    /// What is kept of a handshake that was answered with this revision. The `clientInfo` is not, as it may hold icons.
    pub fn agreed(self, revision: Revision) -> Self {
        Self { revision, info: None, ..self }
    }

    pub fn is_modern(&self) -> bool {
        self.revision.is_modern()
    }

    pub fn capabilities(&self) -> &str {
        self.capabilities.as_deref().unwrap_or("{}")
    }

    pub fn declares(&self, path: &[&str]) -> bool {
        json::get(self.capabilities(), path).is_some()
    }

    /// Whether it is an agent that begins its first turn without our tools unless they come at once. Claude Code waits
    /// for 2 s, and Codex for 1 s.
    pub fn is_hurried(&self) -> bool {
        self.name.as_deref().is_some_and(|name| ["claude-code", "codex"].iter().any(|agent| name.starts_with(agent)))
    }

    /// Whether it gives its model the whole JSON of a resource that was read, as Codex does. The members that a modern
    /// result has besides would then be text that the model does not get from a legacy server directly.
    pub fn shows_whole_reads(&self) -> bool {
        self.is_modern() && self.name.as_deref() == Some("codex-mcp-client")
    }

    /// Whether it declares a capability that `other` does not.
    pub fn declares_more_than(&self, other: &Self) -> bool {
        Object::parse(self.capabilities()).iter().any(|(capability, _)| !other.declares(&[capability]))
    }

    /// Whether the client is known not to show MCP Apps.
    pub fn lacks_apps(&self) -> bool {
        self.capabilities.is_some() && !self.declares(&["extensions", extension::APPS])
    }

    /// The client as the `mcp-client` plugin presents it to servers. `request` is the one that this profile is from.
    pub fn description(&self, request: &Message) -> String {
        let mut description = Object::new().with_text("protocolVersion", self.revision.as_str());
        description.set("capabilities", self.capabilities());
        if let Some(info) = &self.info {
            description.set("clientInfo", info.as_str());
        }
        if !self.is_modern() {
            let mut others = Object::parse(request.body());
            others.retain(|key, _| !["protocolVersion", "capabilities", "clientInfo"].contains(&key));
            if !others.is_empty() {
                description.set("others", others.to_json());
            }
        }
        description.to_json()
    }
}

/// What servers are told of a gateway that has several clients: all that it can pass on to any of them. Give it to
/// [`Builder::client`](cordis_host::Builder::client).
pub fn shared_client() -> String {
    let capabilities = json!({
        "sampling": {},
        "elicitation": {"form": {}, "url": {}},
        "roots": {},
        "extensions": {extension::APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}},
    });
    json!({"capabilities": capabilities}).to_string()
}

/// What a request's `_meta` says, each part as JSON. Each request picks its era, so one client may use both.
#[derive(Clone, Copy, Default)]
pub struct Metadata<'a> {
    pub version: Option<&'a str>,
    capabilities: Option<&'a str>,
    info: Option<&'a str>,
    pub progress_token: Option<&'a str>,
    log_level: Option<&'a str>,
    /// Whether it has a log level, or a key that is not among these.
    pub has_more: bool,
}

impl<'a> Metadata<'a> {
    pub fn of(request: &'a Message) -> Self {
        const KEYS: [&str; 5] =
            [meta::VERSION, meta::CLIENT_CAPABILITIES, meta::CLIENT_INFO, meta::PROGRESS_TOKEN, meta::LOG_LEVEL];
        let Some(object) = request.field(Field::Meta) else { return Self::default() };
        let (mut found, mut has_unknown) = ([None; KEYS.len()], false);
        // The message has been checked, so this fails only for a `_meta` that is no object, which then says nothing.
        let _ = json::Cursor::new(object).object(
            |key| KEYS.iter().position(|known| *known == key),
            |position, cursor| {
                let value = cursor.raw()?;
                match position {
                    Some(position) => found[position] = Some(value).filter(|value| *value != "null"),
                    None => has_unknown = true,
                }
                Ok(())
            },
        );
        let [version, capabilities, info, progress_token, log_level] = found;
        Self { version, capabilities, info, progress_token, log_level, has_more: has_unknown || log_level.is_some() }
    }

    pub fn is_modern(self) -> bool {
        self.version.is_some() || self.capabilities.is_some()
    }

    /// Checks a request that is meant to be modern.
    pub fn check(self) -> Result<(), RpcError> {
        let missing = |key| RpcError::invalid_params(format!("_meta lacks {key}"));
        let version = self.version.and_then(json::unquote).ok_or_else(|| missing(meta::VERSION))?;
        if version != Revision::MODERN.as_str() {
            return Err(unsupported_version(&version));
        }
        if !self.capabilities.is_some_and(|object| object.starts_with('{')) {
            return Err(missing(meta::CLIENT_CAPABILITIES));
        }
        if self.log_level.is_some() && self.log_level().is_none() {
            return Err(RpcError::invalid_params(format!("{} is no log level", meta::LOG_LEVEL)));
        }
        Ok(())
    }

    /// The profile in a modern request.
    pub fn profile(self) -> Result<Profile, RpcError> {
        self.check()?;
        Ok(Profile::new(Revision::MODERN, self.capabilities, self.info))
    }

    pub fn log_level(self) -> Option<LogLevel> {
        LogLevel::parse(&json::unquote(self.log_level?)?)
    }
}

pub fn supported_versions() -> String {
    json!(Revision::ALL.map(Revision::as_str)).to_string()
}

pub fn unsupported_version(requested: &str) -> RpcError {
    let data = Object::new().with("supported", supported_versions()).with_text("requested", requested);
    RpcError::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(data.to_json())
}
