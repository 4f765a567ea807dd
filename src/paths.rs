//! Where the command keeps things.

use std::path::PathBuf;

use cordis_os::Environment;

pub fn user_config() -> Option<PathBuf> {
    Some(Environment::of_process().config_folder()?.join(crate::app::LOCAL_CONFIG))
}

/// The folder for what outlasts a run: the gateway's token, chat logs and attachments.
pub fn state() -> anyhow::Result<PathBuf> {
    Environment::of_process()
        .state_folder()
        .ok_or_else(|| anyhow::anyhow!("there is no home folder; set HOME or XDG_STATE_HOME"))
}

/// Where control sockets may lie, in order of preference. Agents often start `serve` without `XDG_RUNTIME_DIR` or
/// `TMPDIR`, so the second place depends on no variable.
pub fn socket_folders() -> impl Iterator<Item = PathBuf> {
    Environment::of_process().runtime_folder().into_iter().chain([format!(
        "/tmp/cordis-mcp-{}",
        nix::unistd::geteuid()
    )
    .into()])
}
