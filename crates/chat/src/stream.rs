//! Puts the model's reply together from the chunks of its stream.

use cordis_host::Arguments;
use mcp_wire::json::{mend_surrogates, unquote};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{MAX_MESSAGE_BYTES, ModelError, error_message, is_transient_status};
use crate::excerpt::excerpt;
use crate::message::{Reply, ToolCall};

/// The limit on a reply's text, reasoning and calls together, and also on one event of the stream.
pub const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_CALLS: usize = 256;
pub const TOO_LARGE: ModelError = ModelError::TooLarge { max_bytes: MAX_REPLY_BYTES, max_calls: MAX_CALLS };

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// In place of `delta`, in an answer that is not streamed.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<Content>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    // No standard gives the next three a type, so an unexpected one must not fail the reply.
    reasoning: Option<Value>,
    reasoning_details: Option<Value>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`content` is neither text nor a list of parts")]
enum Content {
    Text(String),
    Parts(Vec<Value>),
}

impl Content {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Parts(parts) => {
                parts.iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str()).collect()
            }
        }
    }
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of text; from some endpoints the object itself.
    arguments: Option<Box<RawValue>>,
}

/// The first choice of a chunk. A chunk that only counts tokens has none.
fn read_choice(json: &[u8]) -> Result<Option<Choice>, ModelError> {
    let json = String::from_utf8_lossy(json);
    let chunk: Chunk = serde_json::from_slice(mend_surrogates(&json).as_deref().unwrap_or(json.as_bytes()))
        .map_err(|error| ModelError::Unreadable(excerpt(&error.to_string(), MAX_MESSAGE_BYTES)))?;
    match chunk.error {
        Some(error) if error["code"].as_u64().is_some_and(is_transient_status) => {
            Err(ModelError::TransientFailure(error_message(&error)))
        }
        Some(error) => Err(ModelError::Reported(error_message(&error))),
        None => Ok(chunk.choices.into_iter().flatten().next()),
    }
}

/// A reply of which more may come.
#[derive(Default)]
pub struct ReplyBuilder {
    reply: Reply,
    /// The size of all that has been added, apart from the text.
    other_bytes: usize,
}

impl ReplyBuilder {
    pub fn has_text(&self) -> bool {
        !self.reply.text.is_empty()
    }

    pub fn has_finish_reason(&self) -> bool {
        self.reply.finish_reason.is_some()
    }

    /// Takes one chunk, and returns the text that it adds.
    pub fn add_chunk(&mut self, json: &[u8]) -> Result<&str, ModelError> {
        match read_choice(json)? {
            Some(choice) => self.add_choice(choice),
            None => Ok(""),
        }
    }

    /// Takes a completion that was not streamed, and returns its text.
    pub fn add_whole(&mut self, json: &[u8]) -> Result<&str, ModelError> {
        let choice = read_choice(json)?.ok_or_else(|| ModelError::Unreadable("it has no choices".into()))?;
        self.add_choice(choice)
    }

    fn add_choice(&mut self, choice: Choice) -> Result<&str, ModelError> {
        let is_streamed = choice.delta.is_some();
        let mut delta = choice.delta.or(choice.message).unwrap_or_default();
        self.add_reasoning(&mut delta, is_streamed);
        for call in delta.tool_calls.into_iter().flatten() {
            self.add_to_calls(call, is_streamed)?;
        }
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            self.reply.finish_reason = Some(reason);
        }
        if let Some(reason @ ("insufficient_system_resource" | "error")) = self.reply.finish_reason.as_deref() {
            return Err(ModelError::TransientFailure(reason.into()));
        }

        let mut text = delta.content.map(Content::into_text).unwrap_or_default();
        text.extend(delta.refusal);
        let start = self.reply.text.len();
        if start + text.len() + self.other_bytes > MAX_REPLY_BYTES {
            return Err(TOO_LARGE);
        }
        self.reply.text += &text;
        Ok(&self.reply.text[start..])
    }

    fn add_reasoning(&mut self, delta: &mut Delta, is_streamed: bool) {
        let reasoning = &mut self.reply.reasoning;
        if let Some(piece) = &delta.reasoning_content {
            self.other_bytes += piece.len();
            reasoning.content.get_or_insert_default().push_str(piece);
        }
        if let Some(Value::String(piece)) = &delta.reasoning {
            self.other_bytes += piece.len();
            reasoning.text.push_str(piece);
        }
        if let Some(Value::Array(details)) = delta.reasoning_details.take() {
            for detail in details {
                self.other_bytes +=
                    if is_streamed { reasoning.add_fragment(detail) } else { reasoning.add_block(detail) };
            }
        }
        if let Some(extra) = delta.extra_content.take() {
            self.other_bytes += extra.to_string().len();
            reasoning.extra_content = Some(extra);
        }
    }

    fn add_to_calls(&mut self, delta: CallDelta, is_streamed: bool) -> Result<(), ModelError> {
        let calls = &mut self.reply.calls;
        let continued = if is_streamed { continued_call(calls, &delta) } else { None };
        let call = match continued {
            Some(position) => &mut calls[position],
            None if calls.len() == MAX_CALLS => return Err(TOO_LARGE),
            None => calls.push_mut(ToolCall { index: delta.index, ..ToolCall::default() }),
        };
        if call.id.is_empty() {
            call.id = delta.id.unwrap_or_default();
            self.other_bytes += call.id.len();
        }
        if let Some(extra) = delta.extra_content {
            self.other_bytes += extra.to_string().len();
            call.extra_content = Some(extra);
        }
        let function = delta.function.unwrap_or_default();
        // Some endpoints repeat the whole name in each chunk.
        if let Some(piece) = function.name.filter(|name| *name != call.name) {
            self.other_bytes += piece.len();
            call.name += &piece;
        }
        if let Some(json) = function.arguments {
            let piece = unquote(json.get()).unwrap_or(json.get().into());
            self.other_bytes += piece.len();
            call.arguments += &piece;
        }
        Ok(())
    }

    /// The complete reply. Each call gets an id of its own, and missing arguments become `{}`.
    pub fn finish(self) -> Reply {
        let mut reply = self.reply;
        let is_cut_short = reply.is_cut_short();
        let mut ids = std::collections::HashSet::new();
        for (position, call) in reply.calls.iter_mut().enumerate() {
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("call_{:016x}", getrandom::u64().unwrap_or(position as u64));
            }
            if call.arguments.trim().is_empty() && !is_cut_short {
                call.arguments = "{}".into();
            }
        }
        reply
    }

    /// What can be kept of a reply that broke off: the text that the user has read, but no calls, as they may be
    /// incomplete.
    pub fn into_partial(self) -> Option<Reply> {
        if !self.has_text() {
            return None;
        }
        let mut reply = self.reply;
        reply.calls.clear();
        reply.reasoning.drop_signed_parts();
        Some(reply)
    }
}

/// The position of the call that `delta` continues. Ollama has left the index out, and has given every call the same
/// index, so a new id starts a new call too.
fn continued_call(calls: &[ToolCall], delta: &CallDelta) -> Option<usize> {
    let id = delta.id.as_deref().unwrap_or_default();
    let position = calls.iter().rposition(|call| {
        let index_matches = delta.index.is_none() || call.index == delta.index;
        let id_matches = id.is_empty() || call.id.is_empty() || call.id == id;
        index_matches && id_matches
    })?;
    let has_neither_index_nor_id = delta.index.is_none() && id.is_empty();
    let function = delta.function.as_ref();
    if has_neither_index_nor_id && function.is_some_and(|function| starts_call_after(&calls[position], function)) {
        return None;
    }
    Some(position)
}

/// Without an index or an id, the only sign of a new call is a name that follows complete arguments.
fn starts_call_after(call: &ToolCall, function: &FunctionDelta) -> bool {
    let name = function.name.as_deref().unwrap_or_default();
    let has_arguments = function.arguments.as_ref().is_some_and(|json| json.get() != "\"\"");
    let names_a_call = !name.is_empty() && (has_arguments || name != call.name);
    names_a_call && call.arguments.ends_with('}') && call.arguments.parse::<Arguments>().is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The name and the arguments of each call that these deltas make, one to a chunk.
    #[track_caller]
    fn check(deltas: Value, expected: &[(&str, &str)]) {
        let mut builder = ReplyBuilder::default();
        for delta in deltas.as_array().unwrap() {
            builder.add_chunk(json!({"choices": [{"delta": {"tool_calls": [delta]}}]}).to_string().as_bytes()).unwrap();
        }
        let reply = builder.finish();
        assert_eq!(reply.calls.iter().map(|call| (&*call.name, &*call.arguments)).collect::<Vec<_>>(), expected);
        let ids: std::collections::HashSet<_> = reply.calls.iter().map(|call| call.id.as_str()).collect();
        assert!(ids.len() == expected.len() && !ids.contains(""));
    }

    #[test]
    fn calls_are_told_apart_in_each_dialect() {
        let delta = |index: Option<u64>, id: Option<&str>, name: Option<&str>, arguments: Value| {
            let function = json!({"name": name, "arguments": arguments});
            json!({"index": index, "id": id, "function": function})
        };
        let both = [("a", r#"{"n":1}"#), ("b", "{}")];
        let interleaved = json!([
            delta(Some(0), Some("1"), Some("a"), json!("{\"n\"")),
            delta(Some(1), Some("2"), Some("b"), Value::Null),
            delta(Some(0), Some(""), Some("a"), json!(":1}")),
        ]);
        check(interleaved, &both);
        for (indexes, ids) in [
            ([Some(0), Some(0)], [Some("1"), Some("2")]),
            ([None, None], [Some("1"), Some("2")]),
            ([Some(0), Some(1)], [None, None]),
            ([None, None], [None, Some("")]),
            ([Some(0), Some(u64::MAX)], [Some("1"), Some("1")]),
        ] {
            let first = delta(indexes[0], ids[0], Some("a"), json!({"n": 1}));
            check(json!([first, delta(indexes[1], ids[1], Some("b"), json!(""))]), &both);
        }
    }

    #[test]
    fn failures_keep_their_cause_and_a_lone_surrogate_is_no_failure() {
        let add = |chunk: &str| {
            ReplyBuilder::default().add_chunk(chunk.as_bytes()).map(String::from).map_err(|why| why.to_string())
        };
        assert_eq!(add(r#"{"choices":[{"delta":{"content":"a\ud83d"}}]}"#).unwrap(), "a\u{fffd}");
        assert!(add(r#"{"choices":[{"finish_reason":"error"}]}"#).unwrap_err().contains("in mid-answer"));
        assert!(
            add(r#"{"error":{"message":"failed","metadata":{"raw":"why"}}}"#).unwrap_err().ends_with("failed: why")
        );
    }

    #[test]
    fn a_reply_is_bounded() {
        let calls: Vec<_> = (0..=MAX_CALLS).map(|index| json!({"index": index})).collect();
        let long = "x".repeat(MAX_REPLY_BYTES + 1);
        let deltas = [
            json!({"tool_calls": calls}),
            json!({"reasoning_content": long}),
            json!({"reasoning": long}),
            json!({"reasoning_details": [{"data": long}]}),
        ];
        for delta in deltas {
            let chunk = json!({"choices": [{"delta": delta}]}).to_string();
            assert!(matches!(ReplyBuilder::default().add_chunk(chunk.as_bytes()), Err(ModelError::TooLarge { .. })));
        }
    }
}
