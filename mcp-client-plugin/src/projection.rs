//! What a model or a person reads of a result. Each block gives at least one line, and base64 data is never shown.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use host_abi::{Attachment, Block, Image, ImageStore, Output};
use mcp_wire::json::{self, Cursor, JsonError};
use mcp_wire::{Field, Message, protocol};

/// How much of a name or a type is shown.
const MAX_NAME: usize = 2048;
const MAX_TYPE: usize = 40;

/// A server's answer to a call.
pub struct ToolResult {
    pub message: Message,
    /// False for a task or a request for input, which the caller follows up itself.
    pub is_final: bool,
}

impl ToolResult {
    pub fn reports_failure(&self) -> bool {
        self.message.field(Field::IsError) == Some("true")
    }

    /// The projection for a reader that takes no images.
    pub fn text(&self) -> String {
        match self.project(None).first() {
            // Without images, all blocks are joined into one.
            Some(Block::Text { text }) => text.to_string(),
            _ => String::new(),
        }
    }
}

impl Output for ToolResult {
    const FORMAT: &'static str = protocol::RESULT_FORMAT;

    fn is_error(&self) -> bool {
        self.reports_failure()
    }

    fn is_final(&self) -> bool {
        self.is_final
    }

    fn value(&self) -> &str {
        self.message.body()
    }

    fn project(&self, store: Option<&ImageStore>) -> Vec<Block> {
        let parts = read_content(self.message.field(Field::Content).unwrap_or("[]"));
        let mut stored = store_images(&parts, store).map(Vec::into_iter);
        let mut blocks = Vec::new();
        for part in parts {
            match (part, &mut stored) {
                (Part::Text(text), _) => add_text(&mut blocks, text),
                (Part::Image { .. }, Ok(attachments)) => blocks.extend(attachments.next().map(Block::Image)),
                (Part::Image { mime_type, data }, Err(why)) => {
                    add_text(&mut blocks, format!("[image not shown ({}): {why}]", summary(mime_type, data)))
                }
            }
        }
        if blocks.iter().all(|block| matches!(block, Block::Text { text } if text.trim().is_empty())) {
            // `toolResult` is what the draft before the first revision had in place of content.
            match self
                .message
                .field(Field::StructuredContent)
                .or_else(|| json::members(self.message.body(), ["toolResult"])[0])
            {
                Some(structured) => blocks = vec![Block::text(structured)],
                None if blocks.iter().all(|block| matches!(block, Block::Text { text } if text.is_empty())) => {
                    blocks = vec![Block::text("[empty result]")]
                }
                None => {}
            }
        }
        blocks
    }
}

fn add_text(blocks: &mut Vec<Block>, addition: String) {
    match blocks.last_mut() {
        Some(Block::Text { text }) => {
            text.push('\n');
            text.push_str(&addition);
        }
        _ => blocks.push(Block::text(addition)),
    }
}

enum Part<'a> {
    Text(String),
    /// Both as JSON.
    Image {
        mime_type: Option<&'a str>,
        data: Option<&'a str>,
    },
}

/// The members of a block that a projection needs. All but `text` are JSON.
#[derive(Default)]
struct Members<'a> {
    text: Option<String>,
    others: [Option<&'a str>; KEYS.len()],
}

const KEYS: [&str; 7] = ["type", "mimeType", "data", "blob", "name", "uri", "resource"];

impl<'a> Members<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Result<Self, JsonError> {
        let mut members = Self::default();
        if !cursor.at_object() {
            return cursor.skip().map(|()| members);
        }
        cursor.object(
            |key| (key == "text", KEYS.iter().position(|known| *known == key)),
            |key, cursor| match key {
                (true, _) => cursor.string().map(|text| members.text = text),
                (_, Some(position)) => {
                    cursor.raw().map(|value| members.others[position] = Some(value).filter(|value| *value != "null"))
                }
                (_, None) => cursor.skip(),
            },
        )?;
        Ok(members)
    }
}

/// If `content` is a text or a single block instead of a list, it counts as the list's only item.
fn read_content(content: &str) -> Vec<Part<'_>> {
    let (mut parts, mut cursor) = (Vec::new(), Cursor::new(content));
    let mut read_block = |cursor: &mut _| Members::read(cursor).map(|block| parts.push(describe(block)));
    // It has been checked as JSON, and a block of any shape can be described.
    let _ = match json::unquote(content) {
        Some(text) => return vec![Part::Text(text.into())],
        None if cursor.at_array() => cursor.array(read_block),
        None => read_block(&mut cursor),
    };
    parts
}

fn describe(block: Members<'_>) -> Part<'_> {
    let Members { text, others: [kind, mime_type, data, _, name, uri, resource] } = block;
    Part::Text(match (kind.and_then(json::unquote).as_deref(), text, address(uri), resource) {
        (Some("text"), Some(text), ..) => text,
        (Some("image"), ..) => return Part::Image { mime_type, data },
        (Some("audio"), ..) => format!("[audio not shown ({})]", summary(mime_type, data)),
        (Some("resource_link"), _, Some(uri), _) => {
            let name = name.and_then(json::unquote).unwrap_or("unnamed".into());
            format!("[resource link: {} <{uri}>]", shortened(&name, MAX_NAME))
        }
        (Some("resource"), _, _, Some(resource)) => describe_resource(resource),
        (Some(known @ ("text" | "resource_link" | "resource")), ..) => format!("[malformed {known} block]"),
        (Some(unknown), ..) => format!("[block of the unknown type {} not shown]", shortened(unknown, MAX_TYPE)),
        (None, ..) => "[malformed block without a type]".into(),
    })
}

fn describe_resource(resource: &str) -> String {
    let Members { text, others: [_, mime_type, _, blob, _, uri, _] } =
        Members::read(&mut Cursor::new(resource)).unwrap_or_default();
    let uri = address(uri).unwrap_or_else(|| "without a URI".into());
    match (text, blob) {
        (Some(text), _) if !text.is_empty() || blob.is_none() => format!("[resource {uri}]\n{text}"),
        (_, Some(_)) => format!("[binary resource {uri} not shown ({})]", summary(mime_type, blob)),
        (_, None) => "[malformed resource block]".into(),
    }
}

fn shortened(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    kept.replace(['\n', '\r'], " ") + if kept.len() < text.len() { "..." } else { "" }
}

/// A URI is shown whole, as a shortened one cannot be followed. Only a `data:` URI loses its data.
fn address(json: Option<&str>) -> Option<String> {
    let text = json::unquote(json?)?;
    let is_inline = text.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"));
    Some(shortened(&text, text.find(',').filter(|_| is_inline).map_or(text.len(), |comma| comma + 1)))
}

fn summary(mime_type: Option<&str>, base64: Option<&str>) -> String {
    let mime_type =
        mime_type.and_then(json::unquote).map_or_else(|| "no type".into(), |text| shortened(&text, MAX_TYPE));
    format!("{mime_type}, {} bytes", base64.unwrap_or_default().trim_matches(['"', '=']).len() * 3 / 4)
}

/// All images of a result, or why none is shown.
fn store_images(
    parts: &[Part<'_>],
    store: Option<&ImageStore>,
) -> Result<Vec<Attachment>, std::borrow::Cow<'static, str>> {
    let store = store.ok_or("this reader takes no images, or no attachment store is mounted")?;
    let mut decoded = Vec::new();
    for part in parts {
        let Part::Image { mime_type, data } = part else { continue };
        let bytes = data.and_then(json::unquote).and_then(|base64| BASE64_STANDARD.decode(&*base64).ok());
        let bytes = bytes.ok_or_else(|| format!("image {} is not canonical base64", decoded.len() + 1))?;
        decoded.push((mime_type.and_then(json::unquote).unwrap_or_default(), bytes));
    }
    let images: Vec<_> = decoded.iter().map(|(mime_type, bytes)| Image { mime_type, bytes }).collect();
    if images.is_empty() { Ok(Vec::new()) } else { store.store(&images).map_err(|refusal| refusal.to_string().into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(result: &str, expected: &str) {
        let message = Message::parse(format!(r#"{{"id":1,"result":{result}}}"#).into()).unwrap();
        assert_eq!(ToolResult { message, is_final: true }.project(None), [Block::text(expected)]);
    }

    #[track_caller]
    fn check_block(block: &str, expected: &str) {
        check(&format!(r#"{{"content":[{block}]}}"#), expected);
    }

    #[test]
    fn each_block_leaves_a_line_without_its_payload() {
        check_block(r#"{"text":"a\n","type":"text"},{"type":"text","text":"b \ud83d"}"#, "a\n\nb \u{fffd}");
        check_block(r#"{"type":"resource_link","name":"r","uri":"file:///r"}"#, "[resource link: r <file:///r>]");
        check_block(
            r#"{"type":"resource_link","uri":"data:a/b;base64,QUJD"}"#,
            "[resource link: unnamed <data:a/b;base64,...>]",
        );
        check_block(
            r#"{"type":"audio","mimeType":"audio/wav","data":"QUJDRA=="}"#,
            "[audio not shown (audio/wav, 4 bytes)]",
        );
        check_block(r#"{"type":"resource","resource":{"uri":"u:1","text":"hi"}}"#, "[resource u:1]\nhi");
        check_block(
            r#"{"type":"resource","resource":{"uri":"u:1","blob":"QUJD"}}"#,
            "[binary resource u:1 not shown (no type, 3 bytes)]",
        );
        check_block(r#"{"type":"hologram","data":"QUJD"}"#, "[block of the unknown type hologram not shown]");
        check_block(r#"7,{"type":"text","text":7}"#, "[malformed block without a type]\n[malformed text block]");
    }

    #[test]
    fn a_result_without_content_still_says_something() {
        check(r#"{"content":[],"structuredContent":{"n":1.50}}"#, r#"{"n":1.50}"#);
        check(r#"{"content":[{"type":"text","text":""}],"structuredContent":[1]}"#, "[1]");
        check(r#"{"content":null}"#, "[empty result]");
        check(r#"{"toolResult":{"n":1}}"#, r#"{"n":1}"#);
    }

    #[test]
    fn content_that_is_no_list_is_shown_all_the_same() {
        check(r#"{"content":"a\nb"}"#, "a\nb");
        check(r#"{"content":{"type":"text","text":"a"}}"#, "a");
        check(r#"{"content":7}"#, "[malformed block without a type]");
    }

    #[test]
    fn a_link_keeps_its_whole_address() {
        let uri = format!("https://h/?signature={}", "a".repeat(5000));
        let link = serde_json::json!({"type": "resource_link", "name": "Data: a, b", "uri": uri});
        check_block(&link.to_string(), &format!("[resource link: Data: a, b <{uri}>]"));
    }
}
