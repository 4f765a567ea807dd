//! What cordis-mcp needs of the operating system.

mod environment;
pub mod folders;

pub use crate::environment::Environment;
