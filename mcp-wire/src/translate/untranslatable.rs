//! Why a server's request cannot go to a client.

use crate::Revision;
use crate::json;

/// Why a server's request cannot go to a client.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Untranslatable {
    /// The request needs a capability that the client has not declared.
    #[error("the client has not declared the capability `{}`", .0.join("."))]
    MissingCapability(&'static [&'static str]),
    /// The client's revision has no way to say what the server asks.
    #[error("the client speaks protocol {revision}, which has no {feature}")]
    MissingFeature {
        /// What the request uses.
        feature: &'static str,
        /// The client's revision.
        revision: Revision,
    },
    /// The elicitation is neither a form nor a URL, and the client has not declared its mode.
    #[error("the client has not declared the elicitation mode `{0}`")]
    UnknownMode(String),
}

impl Untranslatable {
    /// The `requiredCapabilities` of a [`crate::RpcError::MISSING_CAPABILITY`] error, if a capability is the cause.
    pub fn required_capabilities(&self) -> Option<String> {
        match self {
            Self::MissingCapability(path) => Some(json::set("{}", path, "{}")),
            Self::UnknownMode(mode) => Some(json::set("{}", &["elicitation", mode], "{}")),
            Self::MissingFeature { .. } => None,
        }
    }
}

/// Fails unless the client has declared the capability at this path.
pub(super) fn require_capability(capabilities: &str, path: &'static [&'static str]) -> Result<(), Untranslatable> {
    match json::get(capabilities, path) {
        None | Some("false") => Err(Untranslatable::MissingCapability(path)),
        Some(_) => Ok(()),
    }
}

/// Fails if the client's revision is older than the one that introduced a feature.
pub(super) fn require_feature(feature: &'static str, since: Revision, client: Revision) -> Result<(), Untranslatable> {
    if client >= since { Ok(()) } else { Err(Untranslatable::MissingFeature { feature, revision: client }) }
}
