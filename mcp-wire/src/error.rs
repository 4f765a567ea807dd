//! The error of a JSON-RPC response.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A JSON-RPC error.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message} (error {code})")]
pub struct RpcError {
    /// One of the constants of this type, or a code of the server's own.
    pub code: i64,
    /// For a person.
    pub message: String,
    /// Details, whose shape depends on the code, as they are written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<RawValue>>,
}

impl PartialEq for RpcError {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code && self.message == other.message && self.data_json() == other.data_json()
    }
}

impl RpcError {
    /// The message is not JSON.
    pub const PARSE: i64 = -32700;
    /// The message is not a request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The method is not offered.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name an unknown tool.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL: i64 = -32603;
    /// No resource has this URI. The modern era says [`Self::INVALID_PARAMS`] instead.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// The mirrored HTTP headers differ from the body.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The client lacks a capability; `data.requiredCapabilities` names it.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The revision is not spoken; `data.supported` lists those that are.
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// The user must first visit the URLs in `data.elicitations`. Only 2025-11-25 has this code.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    /// An error without details.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// The same error with this JSON as its details. Text that is not JSON gives none.
    #[must_use]
    pub fn with_data(self, json: impl Into<String>) -> Self {
        Self { data: RawValue::from_string(json.into()).ok(), ..self }
    }

    /// The details as JSON.
    pub fn data_json(&self) -> Option<&str> {
        self.data.as_deref().map(RawValue::get)
    }

    /// The error for a request whose params are wrong.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// The error for a method that is not offered.
    pub fn method_not_found() -> Self {
        Self::new(Self::METHOD_NOT_FOUND, "Method not found")
    }
}
