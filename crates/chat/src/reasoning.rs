//! The reasoning that comes with a reply. It is never shown, but providers want it back in later requests. Each field
//! goes back under the name that it came with, so no endpoint is sent a field that it does not use itself.

use serde::Serialize;
use serde_json::Value;

/// How many of the latest blocks a fragment may continue. This keeps the work for each fragment constant.
const MAX_OPEN_BLOCKS: usize = 64;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Reasoning {
    /// `reasoning_content`. Once an endpoint has sent the field it is kept even if empty, as DeepSeek requires.
    #[serde(rename = "reasoning", skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// `reasoning`, which OpenRouter, Ollama and vLLM use.
    #[serde(rename = "reasoningText", skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// OpenRouter's `reasoning_details`: blocks of text, summaries and encrypted data, some of them signed.
    #[serde(rename = "reasoningDetails", skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Value>,
    /// `extra_content`, where Gemini puts the thought signature of a reply without calls.
    #[serde(rename = "extraContent", skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Value>,
}

impl Reasoning {
    /// Adds a streamed fragment of `reasoning_details`, and returns about how many bytes that takes.
    ///
    /// A signature covers the whole text of its block, so the fragments of a block must go back as one entry.
    pub fn add_fragment(&mut self, fragment: Value) -> usize {
        let has_same_index = |block: &&mut Value| agree(&block["index"], &fragment["index"]);
        let latest = self.details.iter_mut().rev().take(MAX_OPEN_BLOCKS).find(has_same_index);
        match (latest, text_field(&fragment)) {
            (Some(block), Some(field)) if continues(block, &fragment, field) => merge(block, fragment, field),
            _ => self.add_block(fragment),
        }
    }

    /// Adds a whole entry of `reasoning_details`, and returns about how many bytes that takes.
    pub fn add_block(&mut self, block: Value) -> usize {
        let size = size_of::<Value>() + block.to_string().len();
        self.details.push(block);
        size
    }

    /// For a reply that broke off. A block may then lack its signature or belong to a call that is dropped, and a
    /// provider refuses every later request that holds such a block.
    pub fn drop_signed_parts(&mut self) {
        self.details.clear();
        self.extra_content = None;
    }

    /// Adds the fields to an assistant message of a request.
    pub fn write_to(&self, message: &mut Value) {
        if let Some(content) = &self.content {
            message["reasoning_content"] = content.as_str().into();
        }
        if !self.text.is_empty() {
            message["reasoning"] = self.text.as_str().into();
        }
        if !self.details.is_empty() {
            message["reasoning_details"] = self.details.clone().into();
        }
        if let Some(extra) = &self.extra_content {
            message["extra_content"] = extra.clone();
        }
    }
}

/// The field that arrives in pieces. An encrypted block has none: it always arrives whole.
fn text_field(block: &Value) -> Option<&'static str> {
    match block["type"].as_str()? {
        "reasoning.text" => Some("text"),
        "reasoning.summary" => Some("summary"),
        _ => None,
    }
}

/// The index alone does not tell, because OpenRouter has given every block of a stream the index 0.
fn continues(block: &Value, fragment: &Value, text_field: &str) -> bool {
    // The signature comes last, so text after it starts a new block.
    let is_text_after_signature =
        !is_blank(&block["signature"]) && is_blank(&fragment["signature"]) && !is_blank(&fragment[text_field]);
    block["type"] == fragment["type"]
        && agree(&block["id"], &fragment["id"])
        && agree(&block["signature"], &fragment["signature"])
        && !is_text_after_signature
}

/// Appends the fragment's text, fills in the fields that the block lacks, and returns the bytes added.
fn merge(block: &mut Value, fragment: Value, text_field: &str) -> usize {
    let Value::Object(fields) = fragment else { return 0 };
    let mut added = 0;
    for (name, value) in fields {
        match (&mut block[&name], value) {
            (Value::String(text), Value::String(piece)) if name == text_field => {
                added += piece.len();
                text.push_str(&piece);
            }
            (known, value) if is_blank(known) => {
                added += name.len() + value.to_string().len();
                *known = value;
            }
            _ => {}
        }
    }
    added
}

fn agree(one: &Value, other: &Value) -> bool {
    is_blank(one) || is_blank(other) || one == other
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn blocks_come_back_whole_wherever_they_are_split() {
        let text = |index: u64, text: &str| json!({"type": "reasoning.text", "index": index, "text": text});
        let summary = |index: u64, text: &str| json!({"type": "reasoning.summary", "index": index, "summary": text});
        for step in [0, 1] {
            for split in 0..=5 {
                let (start, end) = "think".split_at(split);
                let mut reasoning = Reasoning::default();
                let mut expected = Vec::new();
                for (index, signature) in [(0, "a"), (step, "b")] {
                    reasoning.add_fragment(text(index, start));
                    reasoning.add_fragment(text(index, end));
                    reasoning.add_fragment(json!({"type": "reasoning.text", "signature": signature}));
                    expected.push(text(index, "think"));
                    expected.last_mut().unwrap()["signature"] = signature.into();
                }
                for index in [2 * step, 4 * step] {
                    let encrypted = json!({"type": "reasoning.encrypted", "index": index + step, "data": "x"});
                    for fragment in [summary(index, start), summary(index, end), encrypted.clone(), encrypted.clone()] {
                        reasoning.add_fragment(fragment);
                    }
                    expected.extend([summary(index, "think"), encrypted.clone(), encrypted]);
                }
                assert_eq!(reasoning.details, expected, "step {step}, split {split}");
            }
        }
    }
}
