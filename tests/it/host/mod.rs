//! The host as a library, with the loaded `mcp-client` plugin and real children.

mod abi;
mod attachments;
mod budget;
mod chaos;
mod concurrency;
mod generations;
mod health;
mod inject;
pub mod kit;
mod lists;
mod naming;
mod plugins;
mod reload;
mod requests;
mod results;
mod stdio;
mod supervision;
mod templates;
mod watching;
