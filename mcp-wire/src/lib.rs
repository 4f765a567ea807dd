//! JSON-RPC and MCP on the wire, for both the client and the gateway. Opens no file, pipe or socket.
//!
//! A message is checked in one pass that notes where its parts lie. The parts stay JSON text until somebody asks, so
//! what passes through is lossless and costs no tree.

pub mod encode;
mod error;
pub mod glob;
pub mod headers;
pub mod json;
mod lines;
mod log_level;
mod message;
mod outbox;
pub mod protocol;
#[cfg(feature = "repair")]
pub mod repair;
mod revision;
mod salvage;
mod schema;
pub mod spare;
mod sse;
pub mod task;
mod text;
pub mod translate;
mod unescape;
mod unreadable;
pub mod uri_template;

pub use crate::error::RpcError;
pub use crate::json::object::Object;
pub use crate::lines::{Line, LineBuffer, append_line};
pub use crate::log_level::LogLevel;
pub use crate::message::{Field, Kind, Message, Payload};
pub use crate::outbox::{EncodedLine, Outbox};
pub use crate::revision::Revision;
pub use crate::salvage::{MessageStart, id_in_tail, request_id_in_head};
pub use crate::sse::{Event, EventParser, EventTooLarge};
pub use crate::unreadable::Unreadable;
