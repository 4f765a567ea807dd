//! Tells which era a request belongs to. Each request decides for itself, so one client may use both.

use mcp_wire::protocol::{LEGACY, MODERN, meta};
use mcp_wire::{Field, Message, RpcError, json};
use serde_json::json;

/// What a request's `_meta` says, each part as JSON.
#[derive(Clone, Copy)]
pub struct Metadata<'a> {
    pub version: Option<&'a str>,
    pub capabilities: Option<&'a str>,
    pub progress_token: Option<&'a str>,
}

impl<'a> Metadata<'a> {
    pub fn of(request: &'a Message) -> Self {
        let members = request
            .field(Field::Meta)
            .map(|object| json::members(object, [meta::VERSION, meta::CLIENT_CAPABILITIES, meta::PROGRESS_TOKEN]));
        let [version, capabilities, progress_token] = members.unwrap_or_default();
        Self { version, capabilities, progress_token }
    }

    pub fn is_modern(self) -> bool {
        self.version.is_some() || self.capabilities.is_some()
    }

    /// Checks a request that is meant to be modern.
    pub fn check(self) -> Result<(), RpcError> {
        let missing = |key| RpcError::new(RpcError::INVALID_PARAMS, format!("_meta lacks {key}"));
        let version = self.version.and_then(json::unquote).ok_or_else(|| missing(meta::VERSION))?;
        if version != MODERN {
            return Err(unsupported_version(&version));
        }
        self.capabilities
            .filter(|object| object.starts_with('{'))
            .map(drop)
            .ok_or_else(|| missing(meta::CLIENT_CAPABILITIES))
    }
}

pub fn supported_versions() -> Vec<&'static str> {
    [MODERN].into_iter().chain(LEGACY).collect()
}

pub fn unsupported_version(requested: &str) -> RpcError {
    let data = json!({"supported": supported_versions(), "requested": requested});
    RpcError::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(data.to_string())
}

/// Whether a client with these capabilities can be asked to fill in a form. An empty `elicitation` means forms.
pub fn takes_forms(capabilities: Option<&str>) -> bool {
    let elicitation = capabilities.and_then(|capabilities| json::members(capabilities, ["elicitation"])[0]);
    elicitation.is_some_and(|modes| matches!(json::members(modes, ["form", "url"]), [Some(_), _] | [None, None]))
}
