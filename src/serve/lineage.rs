//! Keeps a gateway from starting itself as one of its own servers, over and over.

use std::os::unix::ffi::OsStrExt;

use anyhow::ensure;
use mcp_wire::protocol::GATEWAYS_VARIABLE;
use sha2::{Digest, Sha256};

use crate::paths;
use crate::sources::Sources;

/// The gateways above this process and then this one, as the value of [`GATEWAYS_VARIABLE`]. The name of each is a
/// digest of its files, a random part and its process id.
pub fn with_this_gateway(sources: &Sources) -> anyhow::Result<String> {
    let files = sources.config.clone().or_else(paths::user_config).into_iter().chain(sources.patches.clone());
    let digest = files.fold(Sha256::new(), |digest, file| {
        digest.chain_update(file.canonicalize().unwrap_or(file).as_os_str().as_bytes()).chain_update([0])
    });
    let (files, above) = (hex::encode(&digest.finalize()[..8]), std::env::var(GATEWAYS_VARIABLE).unwrap_or_default());
    ensure!(
        !above.contains(&files),
        "a gateway of this config has started this one, as {GATEWAYS_VARIABLE} says, and that would never end; \
         remove the row that runs `cordis-mcp serve`"
    );
    Ok(format!("{above},{files}-{:016x}-{}", getrandom::u64()?, std::process::id()).trim_start_matches(',').into())
}

pub fn own_name() -> Option<String> {
    std::env::var(GATEWAYS_VARIABLE).ok()?.rsplit(',').next().map(Into::into)
}
