//! The body of a request for a chat completion.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cordis_host::{Arguments, Attachment, AttachmentStore, Tool};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::message::{Message, Reply, ToolCall, ToolResult};
use crate::schema;

/// Mistral refuses a message with neither text nor calls.
const NO_ANSWER: &str = "[No answer.]";
const MAX_NAME_LENGTH: usize = 64;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    messages: Vec<Value>,
    /// Endpoints refuse an empty list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Definition<'a>>,
}

#[derive(Serialize)]
struct Definition<'a> {
    r#type: &'static str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: String,
    parameters: Box<RawValue>,
}

/// Reads the images from `store`, so it blocks.
pub fn body(model: &str, history: &[Message], tools: &[Tool], store: Option<&AttachmentStore>) -> String {
    let mut messages = Vec::new();
    for group in history.chunk_by(|a, b| matches!((a, b), (Message::Result(_), Message::Result(_)))) {
        // A tool's message takes only text, and nothing may come between the results of one reply's calls. So their
        // images follow in a message of their own.
        let mut parts = Vec::new();
        for entry in group {
            messages.push(message(entry));
            if let (Message::Result(result), Some(store)) = (entry, store) {
                parts.extend(image_parts(result, store));
            }
        }
        if !parts.is_empty() {
            messages.push(json!({"role": "user", "content": parts}));
        }
    }
    let body = Body { model, stream: true, messages, tools: tools.iter().map(definition).collect() };
    serde_json::to_string(&body).expect("all keys are strings")
}

fn message(message: &Message) -> Value {
    match message {
        Message::System { text } => json!({"role": "system", "content": text}),
        Message::User { text } => json!({"role": "user", "content": text}),
        Message::Assistant(Reply { text, reasoning, calls, .. }) => {
            let text = if text.is_empty() && calls.is_empty() { NO_ANSWER } else { text };
            let mut message = json!({"role": "assistant", "content": text});
            reasoning.write_to(&mut message);
            if !calls.is_empty() {
                message["tool_calls"] = calls.iter().map(call).collect();
            }
            message
        }
        Message::Result(ToolResult { id, text, is_error, .. }) => {
            let content = if *is_error { format!("Error: {text}") } else { text.clone() };
            json!({"role": "tool", "tool_call_id": id, "content": content})
        }
    }
}

/// llama.cpp refuses a whole request for malformed arguments in its history, and OpenAI for a malformed name. The
/// call's result quotes them instead.
fn call(ToolCall { id, name, arguments, extra_content, .. }: &ToolCall) -> Value {
    let arguments = arguments.parse::<Arguments>().unwrap_or_default();
    let allowed = |character: char| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' };
    let name: String =
        if name.is_empty() { "_".into() } else { name.chars().take(MAX_NAME_LENGTH).map(allowed).collect() };
    let mut call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.as_str()}});
    if let Some(extra) = extra_content {
        call["extra_content"] = extra.clone();
    }
    call
}

fn image_parts(result: &ToolResult, store: &AttachmentStore) -> Vec<Value> {
    if result.images.is_empty() {
        return Vec::new();
    }
    let text = |text: String| json!({"type": "text", "text": text});
    let image = |image: &Attachment| match store.read(image) {
        Ok(bytes) => {
            let url = format!("data:{};base64,{}", image.mime_type, BASE64_STANDARD.encode(bytes));
            json!({"type": "image_url", "image_url": {"url": url}})
        }
        Err(error) => {
            tracing::warn!("an image is left out: {error}");
            text(format!("[image not shown: {error}]"))
        }
    };
    let mut parts = vec![text(format!("The images that the tool call {} returned:", result.id))];
    parts.extend(result.images.iter().map(image));
    parts
}

fn definition(tool: &Tool) -> Definition<'_> {
    let parameters = schema::parameters(tool.field("inputSchema").map_or("{}", RawValue::get));
    let function = Function { name: tool.name(), description: tool.description(), parameters };
    Definition { r#type: "function", function }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_name_is_replayed_as_a_valid_one() {
        for (given, replayed) in [("", "_"), ("functions.a b", "functions_a_b"), ("mcp__s__a-b", "mcp__s__a-b")] {
            let made = ToolCall { name: given.into(), ..ToolCall::default() };
            assert_eq!(call(&made)["function"]["name"], replayed);
        }
    }
}
