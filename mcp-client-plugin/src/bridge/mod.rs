//! What the host calls: a row's tools, and its service for all other requests.

mod burst;
mod change;
mod freshness;
mod health;
mod limit;
mod listing;
mod server;
mod service;
mod tools;

pub use self::freshness::Validity;
pub use self::health::is_answer;
pub use self::server::Server;
pub use self::service::ServerService;
pub use self::tools::Bridge;
