//! Writes the `params` of a request: what its caller has sent, made to fit the server's revision.

use std::borrow::Cow;

use mcp_wire::protocol::{extension, meta, method};
use mcp_wire::{LogLevel, Object, Revision, json};

use super::identity::{Identity, allowed_capabilities};
use super::request::Request;

/// The keys of `_meta` that stand in for the handshake and the log level of the legacy era.
pub const MODERN_KEYS: [&str; 4] = [meta::VERSION, meta::CLIENT_INFO, meta::CLIENT_CAPABILITIES, meta::LOG_LEVEL];

/// What the session adds to a request.
pub struct Additions<'a> {
    pub is_modern: bool,
    pub identity: &'a Identity,
    pub offers_roots: bool,
    /// For a modern server, unless the caller is a modern client.
    pub log_level: Option<LogLevel>,
    /// As JSON.
    pub progress_token: Option<&'a str>,
}

impl Additions<'_> {
    /// Gives `write` the pieces that add up to the request's `params`.
    pub fn write_params(&self, request: &Request<'_>, write: impl FnOnce(&[&str])) {
        let is_plain = request.forwarded.is_empty() && !request.as_task && self.log_level.is_none();
        if is_plain {
            return write(&self.plain_params(request.members));
        }
        let others = self.other_members(request);
        let other_pieces = others.pieces();
        let mut pieces = Vec::with_capacity(request.members.len() + other_pieces.len() + 1);
        pieces.push("{");
        pieces.extend(request.members);
        if !request.members.is_empty() && !others.is_empty() {
            pieces.push(",");
        }
        pieces.extend(&other_pieces[1..]);
        write(&pieces);
    }

    /// Most calls have only a name and arguments, and are written without parsing anything.
    fn plain_params<'a>(&'a self, members: &[&'a str]) -> Vec<&'a str> {
        let mut pieces = Vec::with_capacity(members.len() + 9);
        pieces.push("{");
        pieces.extend(members);
        if self.is_modern || self.progress_token.is_some() {
            pieces.extend([if members.is_empty() { "" } else { "," }, r#""_meta":{"#]);
            if self.is_modern {
                pieces.push(&self.identity.modern_metadata);
            }
            if let Some(token) = self.progress_token {
                pieces.extend([if self.is_modern { "," } else { "" }, r#""progressToken":"#, token]);
            }
            pieces.push("}");
        }
        pieces.push("}");
        pieces
    }

    /// All members but the request's own.
    fn other_members<'a>(&self, request: &Request<'a>) -> Object<'a> {
        let mut params = Object::parse(request.forwarded);
        if request.method == method::CALL_TOOL {
            // A second name, which servers in Go read in any letter case, could call a tool that a filter leaves out.
            params.retain(|key, _| !key.eq_ignore_ascii_case("name") && key != "arguments");
        }
        let mut metadata = Object::parse(params.get("_meta").unwrap_or("{}"));
        let had_metadata = !metadata.is_empty();
        let is_caller_modern = metadata.get(meta::VERSION).is_some();
        match self.progress_token {
            Some(token) => metadata.set(meta::PROGRESS_TOKEN, token),
            None => drop(metadata.remove(meta::PROGRESS_TOKEN)),
        }
        if !self.is_modern {
            metadata.retain(|key, _| !MODERN_KEYS.contains(&key));
        } else if is_caller_modern {
            self.restrict_modern_keys(&mut metadata);
        } else {
            self.add_modern_keys(&mut metadata, request.as_task);
        }
        if !metadata.is_empty() {
            params.set("_meta", metadata.to_json());
        } else if had_metadata {
            params.remove("_meta");
        }

        if self.is_modern {
            params.remove("task");
            return params;
        }
        if is_caller_modern {
            params.retain(|key, _| !matches!(key, "task" | "inputResponses" | "requestState"));
        }
        if request.as_task {
            params.set("task", "{}");
        }
        params
    }

    /// A modern caller answers the server's requests for input itself, so the server gets its own capabilities.
    fn restrict_modern_keys<'a>(&'a self, metadata: &mut Object<'a>) {
        let declared = metadata.get(meta::CLIENT_CAPABILITIES).unwrap_or("{}");
        if let Cow::Owned(allowed) = allowed_capabilities(declared, self.offers_roots) {
            metadata.set(meta::CLIENT_CAPABILITIES, allowed);
        }
        if !self.identity.is_of_only_client {
            metadata.set(meta::CLIENT_INFO, self.identity.info.as_str());
        }
    }

    fn add_modern_keys<'a>(&'a self, metadata: &mut Object<'a>, declares_tasks: bool) {
        let mut capabilities = self.identity.capabilities_for(Revision::MODERN);
        if declares_tasks {
            capabilities = json::set(&capabilities, &["extensions", extension::TASKS], "{}").into();
        }
        metadata.set_text(meta::VERSION, Revision::MODERN.as_str());
        metadata.set(meta::CLIENT_INFO, self.identity.info.as_str());
        metadata.set(meta::CLIENT_CAPABILITIES, capabilities);
        match self.log_level {
            Some(level) => metadata.set_text(meta::LOG_LEVEL, level.as_str()),
            None => drop(metadata.remove(meta::LOG_LEVEL)),
        }
    }
}
