//! Errors that do not carry the id of the request that they answer. These can only make a request fail.

use mcp_wire::{Message, RpcError};

/// Whether an error without an id is meant for the only open request.
///
/// JSON-RPC leaves the id out when a request could not be read. But SharpLensMcp and pgedge-postgres-mcp also answer
/// notifications that way, and such an error must not fail a request that is still running.
pub fn is_meant_for_request(error: &RpcError, is_initialize: bool, follows_notification: bool) -> bool {
    let may_answer_notification = follows_notification || error.code == RpcError::METHOD_NOT_FOUND;
    is_initialize || error.code == RpcError::PARSE || !may_answer_notification
}

/// The error of a response with an id that we never gave out. In the HTTP response to a request, it fails that request.
///
/// Needed by the Python SDK, which writes `"server-error"`, and by AWS AgentCore.
pub fn under_foreign_id(response: &Message) -> Option<RpcError> {
    response.error()
}
