//! A conversation with an OpenAI-compatible endpoint, whose model can use a host's tools.
//!
//! Start with [`Conversation`]. It reaches its user only through a [`Frontend`], so it knows nothing of terminals or
//! command lines.

mod blocking;
mod calls;
mod client;
mod conversation;
mod endpoint;
mod error;
mod excerpt;
mod frontend;
mod log;
mod message;
mod reasoning;
mod request;
mod schema;
mod session;
mod stream;

pub use crate::blocking::run_blocking;
pub use crate::conversation::{Conversation, Settings};
pub use crate::endpoint::{Endpoint, EndpointError, KEY_HELP};
pub use crate::error::{LogError, ModelError, TurnError};
pub use crate::excerpt::excerpt;
pub use crate::frontend::{AnswerOutput, Frontend, Refusal};
pub use crate::message::{ToolCall, ToolResult};
