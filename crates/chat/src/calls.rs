//! Runs the model's tool calls. Whatever goes wrong becomes a failed result, for the model to read.

use std::path::PathBuf;

use cordis_host::{Arguments, Block, CallError, Host, Listener, Output, Request, Route};
use cordis_secrets::text::redact;
use tokio_util::sync::CancellationToken;

use crate::blocking::run_blocking;
use crate::excerpt::excerpt;
use crate::log;
use crate::message::{ToolCall, ToolResult};

/// Who calls, for the call record.
const CLIENT_NAME: &str = "cordis-mcp chat";
const MAX_QUOTED_ARGUMENTS: usize = 1000;
/// How far a cut is moved, at most, to leave a secret whole.
const LONGEST_SECRET: usize = 4096;

#[derive(Clone)]
pub struct Caller {
    pub host: Host,
    pub route: Route,
    pub max_result_bytes: usize,
    /// The folder for the whole of results that are cut.
    pub whole_results: PathBuf,
}

impl Caller {
    /// The arguments, or the failed result of a call that cannot run. Nobody should be asked to approve such a call.
    pub fn check(&self, call: &ToolCall) -> Result<Arguments, Box<ToolResult>> {
        self.host.tool(&call.name).map_err(|error| ToolResult::failed(call, error))?;
        call.arguments.parse().map_err(|error| {
            let quoted = excerpt(&call.arguments, MAX_QUOTED_ARGUMENTS);
            ToolResult::failed(call, format!("not run: {error}. They were: {quoted}")).into()
        })
    }

    pub async fn run(
        &self,
        call: &ToolCall,
        arguments: Arguments,
        listener: Listener,
        cancel: &CancellationToken,
    ) -> ToolResult {
        let mut request = Request::call(&call.name, arguments).with_listener(listener);
        request.context.client = Some(CLIENT_NAME.into());
        let Some(outcome) = cancel.run_until_cancelled(self.host.request(request)).await else {
            return ToolResult::failed(call, "the user cancelled the call; it may have had its effect");
        };
        let caller = self.clone();
        let call = call.clone();
        run_blocking(move || {
            let result = outcome.and_then(|output| caller.project(&call, &output));
            caller.cut(result.unwrap_or_else(|error| ToolResult::failed(&call, error)))
        })
        .await
    }

    fn project(&self, call: &ToolCall, output: &Output) -> Result<ToolResult, CallError> {
        let projection = output.project(self.route)?;
        let images = projection.blocks.iter().filter_map(|block| match block {
            Block::Image(image) => Some(image.clone()),
            _ => None,
        });
        Ok(ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            is_error: output.is_error(),
            images: images.collect(),
            text: projection.into_text().into(),
            whole: None,
        })
    }

    fn cut(&self, mut result: ToolResult) -> ToolResult {
        let length = result.text.len();
        let kept = place_to_cut(&result.text, self.max_result_bytes);
        if kept == length {
            return result;
        }
        let remark = match log::store_result(&self.whole_results, &result.text) {
            Ok(path) => {
                result.whole = Some(path.display().to_string());
                format!("The whole result is in {}", path.display())
            }
            Err(error) => {
                tracing::error!("the whole result of {} is not kept: {error}", result.name);
                "The whole result could not be kept.".into()
            }
        };
        result.text = format!("{}\n[Cut after {kept} of {length} bytes.] {remark}", &result.text[..kept]);
        result
    }
}

/// At `limit`, or earlier if that is inside a secret: the log could not recognize and mask half of a secret.
fn place_to_cut(text: &str, limit: usize) -> usize {
    if text.len() <= limit {
        return text.len();
    }
    let masked = redact(&text[..text.floor_char_boundary(limit.saturating_add(LONGEST_SECRET))]);
    let mut step_back = 0;
    while step_back <= LONGEST_SECRET {
        let place = text.floor_char_boundary(limit.saturating_sub(step_back));
        // A cut is outside all secrets if the text before it is masked just as it is in the longer text.
        if masked.starts_with(&*redact(&text[..place])) {
            return place;
        }
        step_back = step_back * 2 + 8;
    }
    text.floor_char_boundary(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_leaves_no_part_of_a_secret() {
        cordis_secrets::text::conceal("zq-secret-at-the-cut");
        let text = format!("{} zq-secret-at-the-cut and more", "x".repeat(99));
        assert_eq!([50, 120, 999].map(|limit| place_to_cut(&text, limit)), [50, 120, text.len()]);
        assert!((80..=100).contains(&place_to_cut(&text, 115)));
    }
}
