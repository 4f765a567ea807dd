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
pub use cordis_host::*;
pub use cordis_record as record;
use mcp_wire::protocol::catalogs;

/// The names under which rows use the bundled plugin: its own, and the one that DeepSeek Harness configs have.
pub const MCP_CLIENT_NAMES: [&str; 2] = ["mcp-client", "@deepseek-ai/dsh-mcp-client"];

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

/// What the rows of `mcp-client` do with stored catalogues. Unless one of these is [applied](Self::apply), they store
/// nothing, and never sleep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Catalogs {
    /// Each server is asked, and its answers are stored in the user's cache folder.
    Store,
    /// Rows also begin with their stored catalogues, and sleep as their `start` and `idleTimeoutMs` say.
    UseAndSleep,
}

impl Catalogs {
    /// Has the builder's rows behave this way.
    pub fn apply(self, builder: Builder) -> Builder {
        let value = match self {
            Self::Store => catalogs::STORE,
            Self::UseAndSleep => catalogs::USE,
        };
        builder.plugin_option(catalogs::OPTION, value)
    }
}
