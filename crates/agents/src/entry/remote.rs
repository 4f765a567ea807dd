//! The address and the headers of a remote server.

use super::reader::Reader;
use crate::error::ServerError;
use crate::scope::Place;
use crate::template::{Piece, Template};

pub fn read(reader: &mut Reader) -> Result<(), ServerError> {
    if reader.fields.get("url") == "" && !reader.fields.has("httpUrl") && !reader.fields.has("serverUrl") {
        return Err(ServerError::NotAServer("its `url` has yet to be filled in"));
    }
    let url = reader.fields.first_text(&["httpUrl", "url", "serverUrl"])?.ok_or(ServerError::NoAddress)?;
    reader.server.address = reader.expand(url.trim(), Place::Other);
    for (name, value) in [reader.fields.pairs("headers")?, reader.fields.pairs("http_headers")?].concat() {
        let value = reader.expand(&value, Place::Header);
        reader.server.set_header(name, value)?;
    }
    for (name, variable) in reader.fields.pairs("env_http_headers")? {
        reader.server.set_header(name, Piece::IfSet(variable).into())?;
    }
    let written_token = reader.template(&["bearer_token"])?;
    let variable = reader.fields.text("bearer_token_env_var")?;
    if let Some(token) = variable.map(|name| Piece::variable(name).into()).or(written_token) {
        reader.server.set_header("Authorization".into(), Template::join([Template::literal("Bearer "), token]))?;
    }
    Ok(())
}
