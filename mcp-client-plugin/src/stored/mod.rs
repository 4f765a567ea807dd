//! Stored catalogues: what servers have answered to the handshake and to the list requests, kept between runs.

mod content;
mod files;
mod prune;
mod store;

pub use self::content::{Item, KnownList, StoredCatalog, StoredTools};
pub use self::store::{Found, Mode, Store};
