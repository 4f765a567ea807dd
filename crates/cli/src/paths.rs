//! Where the command keeps its files.

use std::path::{Path, PathBuf};

use anyhow::Context;
use cordis_os::Environment;

pub const CONFIG_FILE_NAME: &str = cordis_config::PROJECT_FILE;

pub fn user_config() -> Option<PathBuf> {
    Some(Environment::of_process().config_folder()?.join(CONFIG_FILE_NAME))
}

/// Whether this file is the user's config, by whatever name.
pub fn is_user_config(file: &Path) -> bool {
    let Some(config) = user_config() else { return false };
    config == file || cordis_os::files::is_same_path(file, &config)
}

/// The folder for what is kept between runs: the gateway's token, chat logs and attachments.
pub fn state() -> anyhow::Result<PathBuf> {
    Environment::of_process().state_folder().context("there is no home folder; set HOME or XDG_STATE_HOME")
}

/// Where control sockets may be, in order of preference.
pub fn socket_folders() -> impl Iterator<Item = PathBuf> {
    cordis_os::folders::for_sockets(&Environment::of_process()).into_iter()
}
