//! The bearer token that clients of `serve --http` need.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use cordis_gateway::random_token;
use cordis_os::Environment;

use crate::paths;

const VARIABLE: &str = "CORDIS_MCP_TOKEN";

/// The token in the environment, or else the one in the state folder.
pub fn find(environment: &Environment) -> anyhow::Result<String> {
    let given = environment.var(VARIABLE).map(|token| token.to_string_lossy().trim().to_owned());
    let token = match given.filter(|token| !token.is_empty()) {
        Some(token) => token,
        None => {
            let path = paths::state()?.join("token");
            let advice = || format!("cannot use {} for the token (set {VARIABLE} instead)", path.display());
            let token = stored(&path).with_context(advice)?;
            tracing::info!("clients need the bearer token in {}", path.display());
            token
        }
    };
    ensure!(
        token.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "the token must be printable ASCII, or no client could send it; set {VARIABLE} to another"
    );
    cordis_host::text::conceal(&token);
    Ok(token)
}

/// Makes the token on first use. Hosts that start together end up with the same.
fn stored(path: &Path) -> anyhow::Result<String> {
    if let Some(folder) = path.parent().filter(|_| !path.exists()) {
        cordis_os::folders::create_private(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(draft, "{}", random_token()?)?;
        draft.as_file().sync_data()?;
        match draft.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => return Err(failure.error.into()),
            _ => {}
        }
    }
    ensure!(cordis_os::files::is_private(&path.metadata()?), "others can read it; delete it to get a new token");
    let token = fs::read_to_string(path)?.trim().to_owned();
    ensure!(!token.is_empty(), "it is empty; delete it to get a new token");
    Ok(token)
}
