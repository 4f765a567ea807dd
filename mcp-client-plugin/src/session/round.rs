//! The result of one round trip, which may not be the end of its request.

use mcp_wire::{Field, Message, RpcError, json};

use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::negotiated::NegotiatedSession;

pub struct Round {
    pub result: Message,
    pub result_type: ResultType,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResultType {
    Complete,
    InputRequired,
    /// A modern task.
    Task,
    /// That of an extension which only a modern caller can have declared.
    Unknown,
}

impl Round {
    /// Reads a result by the rules of the session that it came in. `resultType` means nothing in a legacy one.
    pub fn of(result: Message, negotiated: &NegotiatedSession) -> Self {
        let named = result.field(Field::ResultType).filter(|_| negotiated.is_modern());
        let result_type = named.map_or(ResultType::Complete, |named| match json::unquote(named).as_deref() {
            Some("complete") => ResultType::Complete,
            Some("input_required") => ResultType::InputRequired,
            Some("task") => ResultType::Task,
            _ => ResultType::Unknown,
        });
        Self { result, result_type }
    }

    /// The result, where only a complete one is allowed.
    pub fn into_complete(self, method: &str) -> Result<Message, Failure> {
        let fault = match self.result_type {
            ResultType::Complete => return Ok(self.result),
            ResultType::InputRequired => format!("the server requires input for {}, which takes none", excerpt(method)),
            ResultType::Task | ResultType::Unknown => {
                let named = self.result.field(Field::ResultType).unwrap_or_default();
                format!("the server's result is of the unknown type {}", excerpt(named))
            }
        };
        Err(Failure::Invalid(fault))
    }
}

/// Some failures prove that a request did not run, and let its sender start over. After the first round trip that is no
/// longer true of the call as a whole.
pub fn after_first_round(failure: Failure) -> Failure {
    let message = |failure| format!("{failure}; the server may have run a part of the request");
    match failure {
        Failure::Http(_) => Failure::Lost(message(failure)),
        Failure::SessionRefused(_) => Failure::Invalid(message(failure)),
        _ if failure.has_code(RpcError::HEADER_MISMATCH) => Failure::Invalid(message(failure)),
        _ => failure,
    }
}
