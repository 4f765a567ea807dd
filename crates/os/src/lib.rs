//! What cordis-mcp needs of the operating system.
//!
//! This crate logs nothing, because a plugin's dependencies do not reach the host's log. It returns its warnings.

pub mod claim;
#[cfg(all(feature = "embedded", target_os = "linux"))]
pub mod embedded;
mod environment;
pub mod files;
pub mod folders;
pub mod process;
pub mod sandbox;
mod shortage;
pub mod slots;
pub mod sockets;
pub mod streams;
mod system;
pub mod terminal;
pub mod this_process;

pub use crate::environment::Environment;
pub use crate::shortage::{describes_shortage, is_caused_by_shortage, is_resource_shortage};
pub use crate::system::open_from_memory;
