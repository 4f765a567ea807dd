//! What a conversation needs from the program that shows it.

use std::io;

use cordis_host::Listener;

use crate::message::{ToolCall, ToolResult};

/// Shows a conversation to its user, and asks for their decisions. A cancelled turn drops the pending future.
pub trait Frontend {
    /// Receives the text of one reply.
    type Answer: AnswerOutput;
    /// Lives for as long as tool calls run, as a progress bar does.
    type Activity;

    /// A request is about to go to `model`.
    fn begin_answer(&self, model: &str) -> Self::Answer;

    /// The model has asked for this call.
    fn show_call(&self, call: &ToolCall) -> impl Future<Output = ()>;

    /// Decides whether a call may run. Its tool exists, and its arguments are a JSON object.
    fn approve(&mut self, call: &ToolCall) -> impl Future<Output = Result<(), Refusal>>;

    /// The calls of one reply are about to run. The listener gets their progress and their servers' forms.
    fn begin_calls(&self, calls: &[ToolCall]) -> (Self::Activity, Listener);

    /// This result is about to go to the model.
    fn show_result(&self, result: &ToolResult) -> impl Future<Output = ()>;
}

/// Where the text of one reply goes while it is streamed.
pub trait AnswerOutput {
    /// Shows the next piece of text, which may be empty.
    fn write(&mut self, text: &str) -> impl Future<Output = io::Result<()>>;

    /// No more text will come.
    fn finish(&mut self) -> impl Future<Output = io::Result<()>>;
}

/// Why a call may not run. The message is what the model reads.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// There is nobody to ask.
    #[error("refused: the user has not approved this tool, so it was not run")]
    NotApproved,
    /// The user said no.
    #[error("refused: the user declined this call, so it was not run")]
    Declined,
}
