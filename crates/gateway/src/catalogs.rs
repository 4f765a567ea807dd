//! The choice of whether rows store their catalogues, which lets a gateway answer before its servers run.

use cordis_host::Builder;
use mcp_wire::protocol::catalogs;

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
