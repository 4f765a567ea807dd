//! What the host calls: a row's tools, and its service for all other requests.

mod activity;
mod burst;
mod change;
mod freshness;
mod health;
mod limit;
mod listing;
mod open_tasks;
mod server;
mod service;
mod table;
mod tools;

pub use self::freshness::Validity;
pub use self::health::is_answer;
pub use self::server::Server;
pub use self::service::ServerService;
pub use self::table::ToolTable;
pub use self::tools::Bridge;
