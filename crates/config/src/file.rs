//! Reads one config file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::ConfigError;
use crate::node::{Node, Value};

pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads a config file of at most 16 MiB: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    decode_text(&read_bytes(path)?)
}

/// The first half of [`read_text`]. It stops just past the limit on a file's size, which the second half reports.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The second half of [`read_text`].
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.lines().position(|line| line.contains('\0') || (malformed && line.contains('\u{fffd}'))) {
        Some(index) => Err(io::Error::other(format!("line {} is not UTF-8 text; save the file as UTF-8", index + 1))),
        None => Ok(text.into()),
    }
}

/// The entries of the list that a config or an overlay must be.
pub(crate) fn rows_of(root: Node) -> Result<Vec<Node>, ConfigError> {
    let why = match root.value {
        Value::Null => return Ok(Vec::new()),
        Value::List(items) => return Ok(items),
        _ if root.get("mcpServers").or(root.get("servers")).is_some() => {
            "the file must hold a list; this looks like another client's config, which `cordis-mcp import` converts"
        }
        _ => "the file must hold a list, each entry starting with `- `",
    };
    Err(ConfigError::new(&root.at, why))
}
