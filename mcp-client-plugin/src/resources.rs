//! The two tools that `resources: true` adds, so that a resource link can be followed.

use mcp_wire::protocol::method;
use mcp_wire::{Message, Object, encode, json};
use serde_json::json;

use crate::failure::Failure;
use crate::session::{Reply, Request, Session};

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
    pub async fn call(self, session: &Session, arguments: &str, base: Request<'_>) -> Result<Reply, Failure> {
        // What the caller has sent beside the arguments is meant for a tool call, which this request is not.
        let base = Request { forwarded: "", ..base };
        let arguments = Object::parse(arguments);
        let message = match self {
            Self::List => list(session, &arguments, base).await?,
            Self::Read => read(session, &arguments, base).await?,
        };
        Ok(Reply { message, is_final: true })
    }
}

async fn list(session: &Session, arguments: &Object<'_>, base: Request<'_>) -> Result<Message, Failure> {
    let mut params = arguments.clone();
    params.retain(|key, value| key == "cursor" && value != "null");
    let params = params.to_json();
    let members: &[&str] = if params == "{}" { &[] } else { &[json::inside_braces(&params)] };
    let page = session.request(Request { method: method::LIST_RESOURCES, members, ..base }).await?;
    let block = Object::new().with_text("type", "text").with_text("text", page.body());
    as_message(&Object::new().with("content", json::list([block.to_json()])).with("structuredContent", page.body()))
}

async fn read(session: &Session, arguments: &Object<'_>, base: Request<'_>) -> Result<Message, Failure> {
    let uri =
        arguments.text("uri").ok_or_else(|| Failure::Invalid("the argument `uri` is required, as text".into()))?;
    let params = Object::new().with_text("uri", &uri).to_json();
    let members = &[json::inside_braces(&params)];
    let result =
        session.complete(Request { method: method::READ_RESOURCE, members, subject: Some(&uri), ..base }).await?;
    let contents = json::get(result.body(), &["contents"]).unwrap_or("[]");
    if !contents.starts_with('[') {
        return Err(Failure::Invalid("the server's `contents` is not a list".into()));
    }
    let embed = |content| Object::new().with_text("type", "resource").with("resource", content).to_json();
    as_message(&Object::new().with("content", json::list(json::items(contents).into_iter().map(embed))))
}

fn as_message(result: &Object<'_>) -> Result<Message, Failure> {
    let mut response = Vec::new();
    encode::result(&mut response, "0", &result.pieces());
    Message::parse(response).map_err(|unreadable| Failure::Invalid(unreadable.to_string()))
}
