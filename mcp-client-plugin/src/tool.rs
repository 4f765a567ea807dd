//! One of a server's own tools.

use mcp_wire::headers::{Mirror, encode_value};
use mcp_wire::protocol::method;
use mcp_wire::{Message, json};

use crate::failure::Failure;
use crate::output_schema::OutputSchema;
use crate::session::{Request, Session};

pub struct ServerTool {
    /// Its name on the server.
    pub raw_name: String,
    pub output_schema: Option<Box<OutputSchema>>,
    /// The parameters that are also sent as HTTP headers.
    pub mirrors: Vec<Mirror>,
}

impl ServerTool {
    pub fn new(raw_name: String, output_schema: Option<&str>, mirrors: Vec<Mirror>) -> Self {
        Self { raw_name, output_schema: output_schema.map(|source| Box::new(OutputSchema::new(source))), mirrors }
    }

    /// `base` carries the caller and the reservation.
    pub async fn call(&self, session: &Session, arguments: &str, base: Request<'_>) -> Result<Message, Failure> {
        let mirrored: Vec<_> = self
            .mirrors
            .iter()
            .filter_map(|mirror| Some((mirror.header.as_str(), encode_value(&mirror.value(arguments)?).into())))
            .collect();
        let members = [r#""name":"#, &json::quote(&self.raw_name), r#","arguments":"#, arguments];
        let request = Request {
            method: method::CALL_TOOL,
            members: &members,
            subject: Some(&self.raw_name),
            mirrored: &mirrored,
            ..base
        };
        session.complete(request).await
    }
}
