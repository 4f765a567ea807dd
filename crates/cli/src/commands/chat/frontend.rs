//! Shows a conversation. The model's text goes to standard output as it comes, and all else to standard error.

use std::io::{self, IsTerminal};

use console::style;
use cordis_chat::{AnswerOutput, Frontend, Refusal, ToolCall, ToolResult, excerpt, run_blocking};
use cordis_host::Listener;
use cordis_host::text::printable;

use super::approval::Approvals;
use crate::terminal::{self, Activity};

/// How much of a call or a result is shown.
const MAX_SHOWN_BYTES: usize = 160;

pub struct TerminalFrontend {
    pub approvals: Approvals,
}

impl Frontend for TerminalFrontend {
    type Answer = Answer;
    type Activity = Activity;

    fn begin_answer(&self, model: &str) -> Answer {
        Answer { spinner: Some(Activity::new(&format!("waiting for {model}"))), is_line_open: false }
    }

    async fn show_call(&self, call: &ToolCall) {
        let summary = format!("{} {}", call.name, call.arguments);
        note(&format!("-> {}", excerpt(&summary, MAX_SHOWN_BYTES))).await;
    }

    async fn approve(&mut self, call: &ToolCall) -> Result<(), Refusal> {
        self.approvals.approve(call).await
    }

    fn begin_calls(&self, calls: &[ToolCall]) -> (Activity, Listener) {
        let activity = Activity::new(&match calls {
            [call] => format!("calling {}", call.name),
            _ => format!("calling {} tools", calls.len()),
        });
        let listener = terminal::listener(&activity);
        (activity, listener)
    }

    async fn show_result(&self, result: &ToolResult) {
        let outcome = if result.is_error { " failed" } else { "" };
        let summary = format!("{}{outcome}: {}", result.name, result.text);
        note(&format!("<- {}", excerpt(&summary, MAX_SHOWN_BYTES))).await;
    }
}

/// One reply of the model, with a spinner until its text starts.
pub struct Answer {
    spinner: Option<Activity>,
    /// Whether the text so far lacks a final line feed.
    is_line_open: bool,
}

impl AnswerOutput for Answer {
    async fn write(&mut self, text: &str) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.spinner = None;
        self.is_line_open = !text.ends_with('\n');
        let text = if io::stdout().is_terminal() { printable(text).into_owned() } else { text.into() };
        run_blocking(move || terminal::write_stdout(&text)).await
    }

    async fn finish(&mut self) -> io::Result<()> {
        self.spinner = None;
        self.write(if self.is_line_open { "\n" } else { "" }).await
    }
}

/// Prints a remark for a person who is watching. Without a terminal it is left out, as the log tells what happened.
pub async fn note(text: &str) {
    if io::stderr().is_terminal() {
        let line = format!("{}\n", style(printable(text)).dim().for_stderr());
        run_blocking(move || terminal::write_stderr(&line)).await;
    }
}
