//! Reads one server's entry. People copy entries from one client to another, so one reader knows all the field names
//! that are in wide use, and a client translates only those of its own. What nobody reads is reported.

mod command_line;
mod oauth;
mod program;
mod reader;
mod remote;
mod sandbox;
mod settings;

use self::reader::Reader;
use crate::client::{Client, Declared};
use crate::error::ServerError;
use crate::fields::Fields;
use crate::scope::Scope;
use crate::server::{Server, Transport};

/// Reads `scope.entry`.
pub fn read(client: &dyn Client, scope: &Scope) -> Result<Server, ServerError> {
    let mut fields = Fields::of(scope.entry)?;
    fields.flatten("transport", "");
    fields.flatten("oauth", "oauth.");
    fields.flatten("auth", "auth.");
    client.translate(&mut fields, scope)?;

    let mut reader = Reader { fields, client, scope, server: Server::new(scope.server_name.into()) };
    reader.server.transport = transport(&mut reader.fields, client)?;
    if reader.server.transport == Transport::Stdio {
        program::read(&mut reader)?;
        sandbox::read(&mut reader)?;
    } else {
        remote::read(&mut reader)?;
        oauth::read(&mut reader)?;
    }
    settings::read(&mut reader)?;

    let Reader { fields, mut server, .. } = reader;
    client.complete(&mut server, scope)?;
    server.check_address()?;
    let unread = fields.unread();
    if !unread.is_empty() {
        server.notes.push(format!("not carried over: {}", unread.join(", ")));
    }
    Ok(server)
}

fn transport(fields: &mut Fields, client: &dyn Client) -> Result<Transport, ServerError> {
    let kind = fields.first_text(&["type", "transport", "transportType"])?;
    let kind = kind.map(|kind| kind.to_lowercase().replace(['-', '_', ' '], ""));
    let declared = match kind.as_deref() {
        Some("stdio" | "local") => return Ok(Transport::Stdio),
        Some("http" | "streamablehttp") => Declared::Http,
        Some("sse") => Declared::Sse,
        Some("remote") => Declared::Nothing,
        Some(other) => return Err(ServerError::UnsupportedTransport(other.into())),
        None if fields.has("command") => return Ok(Transport::Stdio),
        None => Declared::Nothing,
    };
    Ok(if fields.has("httpUrl") { Transport::StreamableHttp } else { client.remote_transport(declared) })
}
