//! The two tools that `resources: true` adds, so that a resource link can be followed.

use mcp_wire::protocol::method;
use mcp_wire::{Message, encode, json};
use serde_json::json;

use crate::failure::Failure;
use crate::session::{Request, Session};

#[derive(Clone, Copy)]
pub enum ResourceTool {
    List,
    Read,
}

impl ResourceTool {
    pub const ALL: [Self; 2] = [Self::List, Self::Read];

    pub fn name(self) -> &'static str {
        match self {
            Self::List => "list_resources",
            Self::Read => "read_resource",
        }
    }

    /// The tool's definition without its name.
    pub fn fields(self) -> String {
        let (description, schema) = match self {
            Self::List => {
                let cursor = json!({"type": "string", "description": "The nextCursor of the page before."});
                let schema = json!({"type": "object", "properties": {"cursor": cursor}});
                ("List this server's resources, one page at a time.", schema)
            }
            Self::Read => {
                let uri = json!({"type": "string", "description": "The resource's URI."});
                let schema = json!({"type": "object", "properties": {"uri": uri}, "required": ["uri"]});
                ("Read one of this server's resources, such as a resource link in a tool's result.", schema)
            }
        };
        json!({"description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true}}).to_string()
    }

    /// `base` carries the caller and the reservation.
    pub async fn call(self, session: &Session, arguments: &str, base: Request<'_>) -> Result<Message, Failure> {
        match self {
            Self::List => list(session, arguments, base).await,
            Self::Read => read(session, arguments, base).await,
        }
    }
}

async fn list(session: &Session, arguments: &str, base: Request<'_>) -> Result<Message, Failure> {
    let members = json::members(arguments, ["cursor"])[0].map(|cursor| [r#""cursor":"#, cursor]);
    let members = members.as_ref().map_or(&[][..], |members| members);
    let page = session.request(Request { method: method::LIST_RESOURCES, members, caller: None, ..base }).await?;
    as_tool_result(&[
        r#"{"content":[{"type":"text","text":"#,
        &json::quote(page.body()),
        r#"}],"structuredContent":"#,
        page.body(),
        "}",
    ])
}

async fn read(session: &Session, arguments: &str, base: Request<'_>) -> Result<Message, Failure> {
    let uri = json::members(arguments, ["uri"])[0]
        .and_then(json::unquote)
        .ok_or_else(|| Failure::Invalid("the argument `uri` is required, as text".into()))?;
    let request = Request {
        method: method::READ_RESOURCE,
        members: &[r#""uri":"#, &json::quote(&uri)],
        subject: Some(&uri),
        ..base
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
