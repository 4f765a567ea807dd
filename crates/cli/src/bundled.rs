//! Makes hosts that have the bundled plugin. The root crate embeds the plugin, so `main` passes its `builder` in.

use std::sync::OnceLock;

use cordis_host::Builder;

static NEW_BUILDER: OnceLock<fn() -> Builder> = OnceLock::new();

pub fn install(new_builder: fn() -> Builder) {
    NEW_BUILDER.get_or_init(|| new_builder);
}

/// A builder whose rows can use `mcp-client`.
pub fn builder() -> Builder {
    NEW_BUILDER.get().expect("it is installed when the process starts")()
}
