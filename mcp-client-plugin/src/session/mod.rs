//! One connection to a server, in either protocol era and over any transport.
//!
//! Each of these parts builds on those before it: `connection` holds the state, `one_way` and `attempt` send single
//! messages, `handshake` and `renewal` open sessions, `round_trip` sends a request again in a renewed one, `tasks` and
//! `forward` take a caller's request to its end, and `lifecycle` starts and stops it all.

mod answers;
mod attempt;
mod connection;
mod forward;
mod handshake;
mod identity;
mod lifecycle;
mod links;
mod listen;
mod one_way;
mod params;
mod questions;
mod renewal;
mod request;
mod restore;
mod round;
mod round_trip;
mod subscriptions;
mod tasks;

pub use self::connection::Session;
pub use self::request::{Reply, Request, Reservation};
pub use self::restore::restore_log_level;
