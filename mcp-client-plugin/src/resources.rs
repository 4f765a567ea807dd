//! The two tools that `resources: true` adds, so that a resource link can be followed.

use host_abi::Caller;
use mcp_wire::protocol::method;
use mcp_wire::{Message, encode, json};
use serde_json::json;

use crate::bridge::Action;
use crate::failure::Failure;
use crate::session::{Request, Session};

/// The raw name, the other fields and the action of each.
pub fn tools() -> [(String, String, Action); 2] {
    let list = json!({
        "description": "List this server's resources, one page at a time.",
        "inputSchema": {"type": "object", "properties": {"cursor": {"type": "string", "description": "The nextCursor of the page before."}}},
        "annotations": {"readOnlyHint": true},
    });
    let read = json!({
        "description": "Read one of this server's resources, such as a resource link in a tool's result.",
        "inputSchema": {"type": "object", "properties": {"uri": {"type": "string", "description": "The resource's URI."}}, "required": ["uri"]},
        "annotations": {"readOnlyHint": true},
    });
    [
        ("list_resources".into(), list.to_string(), Action::ListResources),
        ("read_resource".into(), read.to_string(), Action::ReadResource),
    ]
}

pub async fn list(session: &Session, arguments: &str) -> Result<Message, Failure> {
    let members = json::members(arguments, ["cursor"])[0].map(|cursor| [r#""cursor":"#, cursor]);
    let members = members.as_ref().map_or(&[][..], |members| members);
    let page = session.request(Request { method: method::LIST_RESOURCES, members, ..Request::default() }).await?;
    as_tool_result(&[
        r#"{"content":[{"type":"text","text":"#,
        &json::quote(page.body()),
        r#"}],"structuredContent":"#,
        page.body(),
        "}",
    ])
}

pub async fn read(session: &Session, arguments: &str, caller: &Caller) -> Result<Message, Failure> {
    let uri = json::members(arguments, ["uri"])[0]
        .and_then(json::unquote)
        .ok_or_else(|| Failure::Invalid("the argument `uri` is required, as text".into()))?;
    let request = Request {
        method: method::READ_RESOURCE,
        members: &[r#""uri":"#, &json::quote(&uri)],
        subject: Some(&uri),
        caller: Some(caller),
        ..Request::default()
    };
    let result = session.complete(request).await?;
    let mut pieces = vec![r#"{"content":["#];
    let contents = json::Cursor::new(json::members(result.body(), ["contents"])[0].unwrap_or("[]")).array(|cursor| {
        pieces.extend([
            if pieces.len() == 1 { "" } else { "," },
            r#"{"type":"resource","resource":"#,
            cursor.raw()?,
            "}",
        ]);
        Ok(())
    });
    contents.map_err(|_| Failure::Invalid("the server's `contents` is not a list".into()))?;
    pieces.push("]}");
    as_tool_result(&pieces)
}

fn as_tool_result(pieces: &[&str]) -> Result<Message, Failure> {
    let mut response = Vec::new();
    encode::result(&mut response, "0", pieces);
    Message::parse(response).map_err(|unreadable| Failure::Invalid(unreadable.to_string()))
}
