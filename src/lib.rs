//! Gives a Rust program the tools of MCP servers, supervised and hot-reloaded.
//!
//! This is [`cordis_host`] with the `mcp-client` plugin on offer, and with the [`gateway`] that serves its rows to MCP
//! clients and gives the program their prompts, resources and instructions.
//!
//! ```
//! # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
//! use cordis_mcp::{Arguments, CallError};
//!
//! let host = cordis_mcp::builder().config_if_present("my-servers.yml").start()?;
//! host.settled().await?;
//! for tool in host.tools().iter() {
//!     println!("{}: {}", tool.name(), tool.description());
//! }
//! let outcome = host.call("mcp__absent__tool", Arguments::default()).await;
//! assert!(matches!(outcome, Err(CallError::UnknownTool { .. })));
//! host.shutdown().await;
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```

pub use cordis_gateway as gateway;
pub use cordis_gateway::Catalogs;
pub use cordis_host::*;
pub use cordis_record as record;
pub use mcp_wire::protocol::MCP_CLIENT_NAMES;

/// Starts at a page of the executable's file, so that it can be mapped from there.
#[repr(C, align(4096))]
struct PageAligned<T: ?Sized>(T);

static MCP_CLIENT: &PageAligned<[u8]> = &PageAligned(*include_bytes!(concat!(env!("OUT_DIR"), "/mcp-client.plugin")));

/// A [`Builder`] whose rows can use `mcp-client`.
#[allow(unsafe_code)]
pub fn builder() -> Builder {
    // SAFETY: build.rs builds this library from the workspace that the host comes from, whenever that changes. Rust
    // code has no indirect functions, which are what would run during its relocation.
    unsafe { Builder::new().plugin_built_with_host(&MCP_CLIENT_NAMES, &MCP_CLIENT.0) }
}
