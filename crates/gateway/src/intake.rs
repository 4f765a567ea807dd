//! Turns away what a client sends that is no usable message.

use mcp_wire::{Kind, Message, RpcError, Unreadable, request_id_in_head};
use serde::de::IgnoredAny;

/// The limit on one message from a client.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

pub struct Rejection {
    /// The request's id as JSON, if it could be made out.
    pub id: Option<String>,
    pub error: RpcError,
}

impl Rejection {
    pub fn invalid(why: impl Into<String>) -> Self {
        Self { id: None, error: RpcError::new(RpcError::INVALID_REQUEST, why) }
    }

    pub fn too_large(id: Option<String>) -> Self {
        Self { id, ..Self::invalid(format!("a message may have at most {} MiB", MAX_MESSAGE_BYTES >> 20)) }
    }
}

pub fn accept(parsed: Result<Message, Unreadable>) -> Result<Message, Rejection> {
    match parsed {
        Ok(message) if !has_valid_id(&message) => Err(Rejection::invalid("`id` must be a string or a number")),
        Ok(message) => Ok(message),
        Err(unreadable) => {
            let is_json = unreadable.is_json || serde_json::from_str::<IgnoredAny>(&unreadable.text).is_ok();
            let code = if is_json { RpcError::INVALID_REQUEST } else { RpcError::PARSE };
            Err(Rejection {
                id: request_id_in_head(unreadable.text.as_bytes()),
                error: RpcError::new(code, format!("not a JSON-RPC message: {unreadable}")),
            })
        }
    }
}

fn has_valid_id(message: &Message) -> bool {
    // If a request with a null id were taken for a notification, its client would wait for good.
    let is_request_with_null_id = message.kind() == Kind::Notification && message.has_null_id();
    !is_request_with_null_id && !message.id().is_some_and(|id| id.starts_with(['{', '[', 't', 'f']))
}
