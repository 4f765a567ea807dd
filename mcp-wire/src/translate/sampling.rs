//! `sampling/createMessage`. Before 2025-11-25 it has no tools, and a message has exactly one block.

use super::output::{changed_tool, wrap_structured_content};
use super::untranslatable::{Untranslatable, require_capability, require_feature};
use crate::json::edit::{edit_object, is_array, is_object, is_text};
use crate::{Object, Revision, json};

const TOOLS: &str = "tools in sampling";

/// Edits the parameters for the client, and tells whether they changed.
pub(super) fn request(params: &mut Object<'_>, to: Revision, capabilities: &str) -> Result<bool, Untranslatable> {
    require_capability(capabilities, &["sampling"])?;
    if params.get("tools").is_some() || params.get("toolChoice").is_some() {
        require_capability(capabilities, &["sampling", "tools"])?;
        require_feature(TOOLS, Revision::V2025_11_25, to)?;
    }
    if to < Revision::V2025_11_25 {
        let split = one_block_per_message(params.get("messages").unwrap_or("[]"), to)?;
        return Ok(params.update("messages", |_| split));
    }
    let mut changed = params.update("tools", |tools| json::map_items(tools, |tool| changed_tool(tool, to)));
    if !to.is_modern() {
        changed |= params.update("messages", |messages| json::map_items(messages, with_wrapped_tool_results));
    }
    Ok(changed)
}

/// Edits the result for the server, and tells whether it changed. Several blocks that are not all text stay as they
/// are: it is better that the server refuses them than that it takes a part for the whole.
pub(super) fn response(result: &mut Object<'_>, to: Revision) -> bool {
    to < Revision::V2025_11_25 && result.update("content", single_block)
}

/// The messages with each list of blocks spread over several messages. `None` if there is no such list.
fn one_block_per_message(messages: &str, to: Revision) -> Result<Option<String>, Untranslatable> {
    let mut split = Vec::new();
    let mut changed = false;
    for message in json::items(messages) {
        let message = Object::parse(message);
        let content = message.get("content").unwrap_or("null");
        changed |= is_array(content);
        let blocks = if is_array(content) { json::items(content) } else { vec![content] };
        for (index, block) in blocks.into_iter().enumerate() {
            match json::get(block, &["type"]).and_then(json::unquote).as_deref() {
                Some("audio") => require_feature("audio", Revision::V2025_03_26, to)?,
                Some("tool_use" | "tool_result") => require_feature(TOOLS, Revision::V2025_11_25, to)?,
                _ => {}
            }
            // The other members go with the first block only, so that the output stays in proportion to the input.
            let role = if is_text(message.get("role"), "assistant") { "assistant" } else { "user" };
            let members = if index == 0 { message.clone() } else { Object::new().with_text("role", role) };
            split.push(members.with("content", block).to_json());
        }
    }
    Ok(changed.then(|| json::list(split)))
}

fn with_wrapped_tool_results(message: &str) -> Option<String> {
    let wrap_block = |block: &str| {
        edit_object(block, |block| {
            is_text(block.get("type"), "tool_result")
                && block.get_nullable("structuredContent").is_some_and(|value| !is_object(value))
                && wrap_structured_content(block)
        })
    };
    let wrap_content =
        |content: &str| if is_array(content) { json::map_items(content, wrap_block) } else { wrap_block(content) };
    edit_object(message, |message| message.update("content", wrap_content))
}

/// The one block that says the same as a list of blocks, if there is one.
fn single_block(content: &str) -> Option<String> {
    if !is_array(content) {
        return None;
    }
    let blocks = json::items(content);
    if let [block] = blocks[..] {
        return Some(block.into());
    }
    let mut texts = Vec::new();
    for block in &blocks {
        let [kind, text] = json::members(block, ["type", "text"]);
        texts.push(text.filter(|_| is_text(kind, "text")).and_then(json::unquote)?);
    }
    let first = Object::parse(blocks.first().unwrap_or(&"{}"));
    Some(first.with_text("type", "text").with_text("text", &texts.join("\n")).to_json())
}
