//! What a command can ask of a host, be it its own or a running one.
//!
//! A running host serves its gateway on a private socket, with one method of its own beside those of MCP.

mod choice;
mod client;
mod execute;
mod message;
mod pairs;
mod roster;
mod server;

pub use self::client::{Running, running_hosts};
pub use self::execute::{execute, spellings};
pub use self::message::{Call, Input, Reply, Request, SearchableTool};
pub use self::server::Socket;
