//! Where the command keeps its files.

use std::path::PathBuf;

use anyhow::Context;
use cordis_os::Environment;

pub const CONFIG_FILE_NAME: &str = "cordis.yml";

pub fn user_config() -> Option<PathBuf> {
    Some(Environment::of_process().config_folder()?.join(CONFIG_FILE_NAME))
}

/// The folder for what is kept between runs: the gateway's token, chat logs and attachments.
pub fn state() -> anyhow::Result<PathBuf> {
    Environment::of_process().state_folder().context("there is no home folder; set HOME or XDG_STATE_HOME")
}

/// Where control sockets may be, in order of preference.
pub fn socket_folders() -> impl Iterator<Item = PathBuf> {
    cordis_os::folders::for_sockets(&Environment::of_process()).into_iter()
}
