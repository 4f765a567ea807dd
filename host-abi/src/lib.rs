//! Write a plugin for a Cordis-style host, without `unsafe`.
//!
//! A plugin is a `cdylib` that implements [`Plugin`] and names it in [`export_plugin!`]. Each row of the host's
//! config that uses the plugin is one call of [`Plugin::run`].
//!
//! ```
//! use host_abi::{Call, Config, Definition, Error, Inspection, Plugin, Row, Status, TextOutput, Tools};
//!
//! struct Clock;
//!
//! impl Plugin for Clock {
//!     fn inspect(_: &Config) -> Inspection {
//!         Inspection::default()
//!     }
//!
//!     async fn run(_: Config, row: Row) -> Result<(), Error> {
//!         row.publish(vec![Definition::described("clock_now", "Tells the time")], Clock)?;
//!         row.report(&Status::ready());
//!         Ok(())
//!     }
//! }
//!
//! impl Tools for Clock {
//!     type Output = TextOutput;
//!
//!     async fn call(&self, _: Call) -> Result<TextOutput, Error> {
//!         Ok(TextOutput::new(format!("{:?}", std::time::SystemTime::now())))
//!     }
//! }
//!
//! host_abi::export_plugin!(Clock);
//! ```
//!
//! A plugin has no threads or reactor of its own. It borrows the host's through [`Runtime`], so a call never changes
//! threads on its way to a pipe or a socket. `tokio::sync` works in a plugin; `tokio::spawn`, `tokio::time` and
//! `tokio::net` do not, as the library's copy of tokio has no runtime.

mod caller;
mod erase;
mod error;
pub mod export;
mod failure;
mod guard;
mod http;
mod log;
mod output;
mod pipe;
mod plugin;
pub mod raw;
mod row;
mod runtime;
mod service;
mod tools;

pub use abi_stable::std_types::RString as Text;

pub use crate::caller::{Caller, Client, Progress};
pub use crate::error::{Error, Refusal};
pub use crate::failure::{Failure, ReportedError};
pub use crate::http::{HttpError, HttpRequest, HttpResponse};
pub use crate::log::{RowLogLine, conceal, redact};
pub use crate::output::{Attachment, Block, Image, ImageStore, Output, TextOutput};
pub use crate::pipe::Pipe;
pub use crate::plugin::{Config, Fault, Inspection, Plugin};
pub use crate::row::{Row, State, Status};
pub use crate::runtime::{BACKGROUND_EXECUTABLE_OPTION, CONFIG_FILES_OPTION, Elapsed, Runtime, Schema, Task, unblock};
pub use crate::service::{Request, Service, TOOL_KIND};
pub use crate::tools::{Call, Definition, Tools};
