//! A server's results, for a client of another revision.

use std::borrow::Cow;

use super::capabilities::remove_within;
use super::content::{self, ALL_BLOCKS_SINCE};
use super::output::{changed_tool, wrap_structured_content};
use crate::json::edit::{changed_or, edit_object, is_object, is_text};
use crate::protocol::{self, meta, method};
use crate::{Object, Revision, json};

const COMPLETE: &str = r#""complete""#;

/// The result of any method from a server of revision `from`, for a client of revision `to`.
pub fn result<'a>(method: &str, result: &'a str, from: Revision, to: Revision) -> Cow<'a, str> {
    translate(method, result, from, to, None)
}

/// [`result`], and for a modern client [`sign`] in the same pass.
pub fn signed_result<'a>(
    method: &str,
    result: &'a str,
    from: Revision,
    to: Revision,
    server_info: &str,
) -> Cow<'a, str> {
    translate(method, result, from, to, Some(server_info))
}

fn translate<'a>(
    method: &str,
    result: &'a str,
    from: Revision,
    to: Revision,
    server_info: Option<&str>,
) -> Cow<'a, str> {
    if !from.is_modern() && !to.is_modern() && suits_legacy_client(method, result, to) {
        return result.into();
    }
    let edited = edit_object(result, |result| {
        // Only in the modern era does this name have a meaning.
        let is_complete = !from.is_modern() || result.text("resultType").is_none_or(|kind| kind == "complete");
        let mut changed = match method {
            method::CALL_TOOL | method::TASK_RESULT if is_complete => call_result(result, from, to),
            method::CALL_TOOL if !to.is_modern() => fail_unfinished_call(result, to),
            method::GET_PROMPT => prompt_result(result, to),
            method::LIST_TOOLS => result.update("tools", |tools| json::map_items(tools, |it| changed_tool(it, to))),
            _ => false,
        };
        if to.is_modern() {
            changed |= add_modern_members(result, is_complete, protocol::is_cacheable(method));
            changed |= server_info.is_some_and(|info| set_server_info(result, info));
        } else if from.is_modern() {
            changed |= remove_modern_members(result);
        }
        changed
    });
    changed_or(edited, result)
}

/// A modern result that names `server_info` as its server. The other keys of its `_meta` stay.
pub fn sign<'a>(result: &'a str, server_info: &str) -> Cow<'a, str> {
    let signed = edit_object(result, |result| set_server_info(result, server_info));
    changed_or(signed, result)
}

fn set_server_info(result: &mut Object<'_>, server_info: &str) -> bool {
    let metadata = result.get("_meta").map(Object::parse).unwrap_or_default();
    if metadata.get(meta::SERVER_INFO) == Some(server_info) {
        return false;
    }
    let metadata = metadata.with(meta::SERVER_INFO, server_info).to_json();
    result.set("_meta", metadata);
    true
}

/// Recognises most of a legacy server's results that need no change, without parsing them.
fn suits_legacy_client(method: &str, result: &str, to: Revision) -> bool {
    match method {
        method::CALL_TOOL | method::TASK_RESULT => {
            to >= ALL_BLOCKS_SINCE
                && result.starts_with(r#"{"content":["#)
                && !json::contains(result, "structuredContent")
        }
        method::GET_PROMPT => to >= ALL_BLOCKS_SINCE,
        method::LIST_TOOLS => false,
        _ => true,
    }
}

fn call_result(result: &mut Object<'_>, from: Revision, to: Revision) -> bool {
    let announces_task = result.get("content").is_none() && result.get("task").is_some();
    if announces_task && to == Revision::V2025_11_25 {
        return false;
    }
    let mut changed = ensure_content(result, from, to);
    if to < ALL_BLOCKS_SINCE {
        changed |= result.update("content", |blocks| json::map_items(blocks, |block| content::block(block, to)));
    }
    match result.get_nullable("structuredContent") {
        // Null is a value only in the modern era. A legacy server means that there is none.
        Some("null") if !from.is_modern() => changed |= result.remove("structuredContent").is_some(),
        Some(value) if !to.is_modern() && !is_object(value) => changed |= wrap_structured_content(result),
        _ => {}
    }
    changed
}

/// Every revision requires `content`, and a client from before structured output sees nothing else.
fn ensure_content(result: &mut Object<'_>, from: Revision, to: Revision) -> bool {
    let content = result.get("content");
    if to < Revision::V2025_06_18
        && let Some(structured) = result.get("structuredContent")
        && content.is_none_or(|blocks| from != to && is_empty_array(blocks))
    {
        result.set("content", json::list([content::text_block(structured)]));
        return true;
    }
    let is_missing = content.is_none();
    if is_missing {
        result.set("content", "[]");
    }
    is_missing
}

fn is_empty_array(json: &str) -> bool {
    json.strip_prefix('[').is_some_and(|rest| rest.trim_ascii_start().starts_with(']'))
}

/// Without its `resultType`, a result that is not final would look like a call that succeeded and said nothing.
fn fail_unfinished_call(result: &mut Object<'_>, to: Revision) -> bool {
    let kind = result.text("resultType").unwrap_or_default();
    let explanation = format!("The server answered with a result of type `{kind}`, which protocol {to} does not have.");
    *result = Object::new().with("content", json::list([content::text_block(&explanation)])).with("isError", "true");
    true
}

fn prompt_result(result: &mut Object<'_>, to: Revision) -> bool {
    let translate_message =
        |message: &str| edit_object(message, |message| message.update("content", |block| content::block(block, to)));
    to < ALL_BLOCKS_SINCE && result.update("messages", |messages| json::map_items(messages, translate_message))
}

fn add_modern_members(result: &mut Object<'_>, is_complete: bool, is_cacheable: bool) -> bool {
    let kind = result.get("resultType");
    let occurs_once = result.iter().filter(|(key, _)| *key == "resultType").count() == 1;
    let mut changed = !occurs_once || (is_complete && kind != Some(COMPLETE));
    if changed {
        let kind = kind.filter(|_| !is_complete).map_or(Cow::Borrowed(COMPLETE), |kind| kind.to_owned().into());
        result.set("resultType", kind);
    }
    if is_complete && is_cacheable {
        if !result.get("ttlMs").is_some_and(|ttl| ttl.parse::<f64>().is_ok_and(|ttl| ttl >= 0.0 && ttl.fract() == 0.0))
        {
            result.set("ttlMs", "0");
            changed = true;
        }
        if !["public", "private"].iter().any(|scope| is_text(result.get("cacheScope"), scope)) {
            result.set("cacheScope", r#""private""#);
            changed = true;
        }
    }
    changed
}

fn remove_modern_members(result: &mut Object<'_>) -> bool {
    let mut changed = remove_within(result, "_meta", meta::SERVER_INFO);
    for key in ["resultType", "ttlMs", "cacheScope"] {
        changed |= result.remove(key).is_some();
    }
    changed
}
