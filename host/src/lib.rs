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

mod absence;
mod arguments;
mod attachments;
mod builder;
mod catalog;
pub mod config;
mod definitions;
mod dispatch;
mod error;
mod focus;
mod host;
mod instance;
mod layer;
mod layers;
mod lend;
mod library;
mod listener;
mod loader;
mod output;
mod pinned;
mod plan;
mod publisher;
mod registry;
mod reloader;
mod request;
mod rows;
mod status;
mod watch;

pub use cordis_os::Environment;
pub use cordis_pins::Pins;
pub use cordis_secrets::text;
pub use host_abi::{Attachment, Block, Failure, Image, Progress, ReportedError, Text};

pub use crate::absence::nearest_tool;
pub use crate::arguments::{Arguments, ArgumentsError};
pub use crate::attachments::{AttachmentError, AttachmentStore};
pub use crate::builder::{Builder, Dump};
pub use crate::catalog::{Changes, Entry, Entry as Tool, Snapshot};
pub use crate::config::ConfigError;
pub use crate::dispatch::Response;
pub use crate::error::{RequestError, RequestError as CallError, RowError};
pub use crate::focus::Focus;
pub use crate::host::Host;
pub use crate::layer::{Layer, Next};
pub use crate::lend::ROW_LOG_TARGET;
pub use crate::listener::{Audience, Listener, Observer, Peer};
#[doc(hidden)]
pub use crate::loader::read_lock;
pub use crate::output::{Output, Projection, Route};
pub use crate::request::{Context, Precondition, Request, Target};
pub use crate::status::{RowState, RowStatus};
pub use cordis_secrets::origin::is_loopback;
