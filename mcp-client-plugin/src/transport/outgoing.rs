//! A message on its way to a transport.

use mcp_wire::protocol::method;

const HARMLESS_METHODS: [&str; 10] = [
    method::INITIALIZE,
    method::INITIALIZED,
    method::DISCOVER,
    method::PING,
    method::LISTEN,
    method::CANCELLED,
    method::LIST_TOOLS,
    method::LIST_RESOURCES,
    method::LIST_TEMPLATES,
    method::LIST_PROMPTS,
];

/// A message to send, and what HTTP needs to know of it.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// For a request of ours.
    pub id: Option<u64>,
    /// Empty for a response.
    pub method: &'a str,
    pub subject: Option<&'a str>,
    pub mirrored: &'a [(&'a str, String)],
    pub encode: &'a (dyn Fn(&mut Vec<u8>) + Sync),
}

impl Outgoing<'_> {
    /// Whether harm could come of the server running it twice. That is assumed of all but a few known methods.
    pub(super) fn has_effects(&self) -> bool {
        !HARMLESS_METHODS.contains(&self.method)
    }

    pub fn body(&self) -> Vec<u8> {
        let mut body = Vec::new();
        (self.encode)(&mut body);
        body
    }
}
