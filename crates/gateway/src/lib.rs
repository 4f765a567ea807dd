//! Offers the rows of a [`Host`](cordis_host::Host) as MCP servers: each as it is, or all merged into one.
//!
//! A message comes in by a transport (`stream` or `http`), belongs to a `client`, and becomes an `exchange`. The `router`
//! picks one of the `methods`, which answers it or has `forward` send it to a row. What the row says meanwhile goes
//! back by the `backchannel`. Each client has a `view`, which holds only what its `guard` keeps.

mod backchannel;
mod budget;
mod catalogs;
mod channel;
mod client;
mod exchange;
mod forward;
mod gateway;
mod guard;
#[cfg(feature = "http")]
pub mod http;
mod in_flight;
mod intake;
mod local;
mod methods;
mod notices;
mod overlap;
mod profile;
mod random;
mod rounds;
mod router;
mod search;
mod servers;
mod spool;
mod state;
mod stream;
mod subscriber;
mod task_ids;
#[cfg(feature = "http")]
mod tokens;
mod upstream;
mod uris;
mod view;

pub use cordis_search::{EncodeError, Encoder, Meaning};
pub use mcp_wire::RpcError;

pub use crate::catalogs::Catalogs;
pub use crate::gateway::Gateway;
pub use crate::guard::{Filter, Glob, GlobError};
pub use crate::profile::shared_client;
pub use crate::random::random_token;
pub use crate::state::Options;
pub use crate::stream::{Extension, StreamOptions};
