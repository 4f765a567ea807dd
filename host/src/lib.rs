//! An embeddable Cordis-style plugin host. It knows nothing of MCP.
//!
//! A config file lists rows; each row is one instance of a plugin library; instances publish tools to one registry.
//!
//! ```
//! # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
//! let host = cordis_host::Builder::new().config_if_present("no-such-file.yml").start()?;
//! host.settled().await?;
//! assert!(host.tools().is_empty());
//! host.shutdown().await;
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```
//!
//! The host starts no runtime. It runs on the tokio runtime from which it was started, and lends that to its plugins.

mod attachments;
mod builder;
mod call;
pub mod config;
mod host;
mod instance;
mod lend;
mod library;
mod listener;
mod loader;
mod plan;
mod registry;
mod reloader;
mod rows;
mod status;
mod sys;
mod watch;

pub use cordis_os::Environment;
pub use cordis_secrets::text;
pub use host_abi::{Attachment, Block, Image, Progress, Text};

pub use crate::attachments::{AttachmentError, AttachmentStore};
pub use crate::builder::{Builder, Dump, Focus};
pub use crate::call::{Arguments, ArgumentsError, CallError, Output, Projection, Route};
pub use crate::config::ConfigError;
pub use crate::host::{Host, RowError};
pub use crate::lend::http::{HttpClientError, describe_http_error, http_client, http_client_in, is_loopback};
pub use crate::listener::Listener;
pub use crate::registry::{Changes, Snapshot, Tool};
pub use crate::status::{RowState, RowStatus};
