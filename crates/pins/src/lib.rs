//! Pins: the definitions and instructions that a user has accepted from each server.
//!
//! A [`Lock`] is the file `cordis.lock`. It has the [`Pins`] of each pinned row, which decide what a model reads in
//! place of what the server says now. This crate does no I/O; the host applies it.

mod definition;
mod difference;
mod handshake;
mod layout;
mod lock;
mod pins;
pub mod prompts;

pub use mcp_wire::protocol::kind::{PROMPT, SERVER};

pub use crate::definition::{Definition, Definitions, Verdict};
pub use crate::difference::{Change, Difference, differences};
pub use crate::lock::{FILE_NAME, Lock, LockError};
pub use crate::pins::{PINNED_KINDS, Pins, refusal};
