//! Reads the configs of other MCP clients, and turns their servers into rows.
//!
//! [`import_file`] reads a client's file into [`Server`]s, and [`append_servers`] adds those to a config.
//!
//! To support a further client, implement [`Client`] in a new file in `clients/` and list it in [`CLIENTS`].

mod client;
mod clients;
pub mod connect;
mod convert;
mod discover;
mod entry;
mod env_file;
mod error;
mod fields;
mod file;
mod names;
mod origin;
mod places;
mod references;
mod scope;
mod secrets;
mod sections;
mod server;
mod syntax;
mod template;
mod write;

pub use crate::client::Client;
pub use crate::clients::CLIENTS;
pub use crate::convert::{Import, convert, import_file};
pub use crate::discover::{Discovered, discover};
pub use crate::error::{FileError, ServerError, WriteError};
pub use crate::file::LockedFile;
pub use crate::names::valid_name;
pub use crate::origin::Origin;
pub use crate::references::with_variables;
pub use crate::secrets::{has_secret, move_secrets, replace_secrets, with_stored_values};
pub use crate::server::{OAuth, Sandbox, Server, Transport};
pub use crate::template::{Piece, Template};
pub use crate::write::{Written, append_servers, rewrite_config};
