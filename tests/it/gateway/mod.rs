//! `serve` as its clients see it, on both transports and in both protocol eras.

mod admission;
mod announcements;
mod back_to_client;
mod bad_input;
mod budget;
mod calls;
mod flood;
mod forms;
mod isolation;
mod lifetime;
mod loops;
mod merged;
mod narrowed;
mod nothing_hidden_leaks;
mod on_demand;
mod one_server;
mod rust_client;
#[cfg(feature = "search-model")]
mod search_model;
mod sessions;
mod subscriptions;
mod tasks;
mod threads;
mod tokens;

pub mod client;
pub mod driven;
pub mod http;
pub mod served;
#[cfg(feature = "search-model")]
mod tiny_model;
mod view;
