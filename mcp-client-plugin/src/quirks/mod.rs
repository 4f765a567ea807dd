//! Every tolerance for servers that break the specification, each with a real server that needs it.
//!
//! A tolerance may recover what a server has plainly said, or fail a request early. It never turns a guess into a
//! successful result, and never causes a call that may have run to be sent again.
//!
//! Three more cost nothing in the one pass of `mcp_wire::Message::parse`, and so are made there: an id that comes back
//! as `7.0` (Godot-MCP-Native) or as `"7"` (neuro-san), `"error": null` beside a result (Wazuh-MCP-Server), and half a
//! surrogate pair (any JavaScript server that cuts a text inside an emoji).

pub mod errors;
pub mod handshake;
pub mod lists;
pub mod roots;
pub mod sessions;
pub mod stdout;
pub mod streams;
