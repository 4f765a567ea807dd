//! The commands.

pub mod add;
pub mod background;
pub mod call;
pub mod calls;
pub mod chat;
pub mod config;
pub mod connect;
mod consult;
pub mod disconnect;
pub mod doctor;
pub mod edit;
mod filter;
mod follow;
pub mod import;
pub mod login;
pub mod logs;
pub mod pin;
pub mod prompts;
pub mod reload;
pub mod resources;
mod search;
#[cfg_attr(not(feature = "search-model"), path = "no_search_model.rs")]
mod search_model;
pub mod secret;
pub mod serve;
pub mod status;
pub mod stop;
pub mod token;
pub mod tools;
pub mod trust;
