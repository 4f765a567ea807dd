//! The handlers of MCP's methods, by topic. Each serves both views and both eras.

mod definitions;
pub mod handshake;
pub mod listen;
pub mod lists;
pub mod logging;
pub mod on_demand;
pub mod prompts;
pub mod relay;
pub mod resources;
pub mod tasks;
pub mod tools;
