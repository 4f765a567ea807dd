//! One of a server's own tools.

use std::sync::Arc;

use mcp_wire::headers::{Mirror, encode_value};
use mcp_wire::json;
use mcp_wire::protocol::method;

use crate::failure::Failure;
use crate::output_schema::OutputSchema;
use crate::session::{Reply, Request, Session};

pub struct ServerTool {
    /// Its name on the server.
    pub raw_name: Box<str>,
    pub output_schema: Option<Arc<OutputSchema>>,
    /// The parameters that are also sent as HTTP headers.
    pub mirrors: Box<[Mirror]>,
    /// Whether its definition says that it runs only as a task.
    pub requires_task: bool,
}

impl ServerTool {
    /// `base` carries the caller, what it has sent beside the arguments, and the reservation.
    pub async fn call(&self, session: &Session, arguments: &str, base: &Request<'_>) -> Result<Reply, Failure> {
        let mirrored: Vec<_> = self
            .mirrors
            .iter()
            .filter_map(|mirror| Some((mirror.header.as_str(), encode_value(&mirror.value(arguments)?).into())))
            .collect();
        let members = [r#""name":""#, &json::escape(&self.raw_name), r#"","arguments":"#, arguments];
        let request = Request {
            method: method::CALL_TOOL,
            members: &members,
            subject: Some(&self.raw_name),
            mirrored: &mirrored,
            requires_task: self.requires_task,
            ..*base
        };
        session.forward(&request).await
    }
}
