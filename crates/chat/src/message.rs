//! The messages of a conversation. Their serialized form is the log's format, which docs/chat.md describes.

use cordis_host::Attachment;
use serde::Serialize;
use serde_json::Value;

use crate::reasoning::Reasoning;

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Message {
    System { text: String },
    User { text: String },
    Assistant(Reply),
    Result(ToolResult),
}

/// What the model answered to one request.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    pub text: String,
    #[serde(flatten)]
    pub reasoning: Reasoning,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
}

impl Reply {
    /// Whether the endpoint stopped the model before it was done.
    pub fn is_cut_short(&self) -> bool {
        matches!(self.finish_reason.as_deref(), Some("length" | "content_filter"))
    }
}

/// A call that the model has asked for.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's public name.
    pub name: String,
    /// As the model wrote them, so not necessarily JSON.
    pub arguments: String,
    /// What the endpoint wants back unchanged, such as Gemini's thought signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) extra_content: Option<Value>,
    /// The call's number in the stream.
    #[serde(skip)]
    pub(crate) index: Option<u64>,
}

/// What the model is told about a call.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The tool's public name.
    pub name: String,
    /// Whether the call failed or did not run.
    pub is_error: bool,
    /// The result as text, or the reason for the failure.
    pub text: String,
    /// The result's images, if the model takes images.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Attachment>,
    /// The file with the whole text, if `text` has been cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole: Option<String>,
}

impl ToolResult {
    pub(crate) fn failed(call: &ToolCall, reason: impl ToString) -> Self {
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            is_error: true,
            text: reason.to_string(),
            images: Vec::new(),
            whole: None,
        }
    }
}
