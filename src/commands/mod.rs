//! The commands.

pub mod add;
pub mod call;
pub mod chat;
pub mod config;
mod consult;
pub mod import;
pub mod login;
pub mod prompts;
pub mod reload;
pub mod resources;
pub mod serve;
pub mod status;
pub mod tools;
pub mod trust;
