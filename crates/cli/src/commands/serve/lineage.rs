//! Keeps a gateway from starting itself as one of its own servers, over and over.

use anyhow::ensure;
use mcp_wire::protocol::GATEWAYS_VARIABLE;
use sha2::{Digest, Sha256};

use crate::app::App;
use crate::sources::Trust;

pub struct Lineage {
    /// A digest of what this gateway serves, a random part and its process id.
    pub own_name: String,
    /// The gateways above this process and then this one, as the value of [`GATEWAYS_VARIABLE`].
    pub all_names: String,
}

impl Lineage {
    /// `row` is the one row that is served, if not all are. Fails if a gateway above this one serves the same.
    pub fn of(app: &App, row: Option<&str>) -> anyhow::Result<Self> {
        let mut digest = Sha256::new_with_prefix(row.unwrap_or_default());
        for file in app.config_path(Trust::OnlyNamed).into_iter().chain(app.sources.patches.clone()) {
            digest.update([0]);
            digest.update(file.canonicalize().unwrap_or(file).as_os_str().as_encoded_bytes());
        }
        let served = hex::encode(&digest.finalize()[..8]);
        let above = app.environment.text(GATEWAYS_VARIABLE).unwrap_or_default();
        ensure!(
            !above.contains(&served),
            "a gateway of this config has started this one, as {GATEWAYS_VARIABLE} says, and that would never end; \
             remove the row that runs `cordis-mcp serve`"
        );
        let own_name = format!("{served}-{:016x}-{}", getrandom::u64()?, std::process::id());
        let all_names = if above.is_empty() { own_name.clone() } else { format!("{above},{own_name}") };
        Ok(Self { own_name, all_names })
    }
}
