//! Which files a command takes its rows from.

use std::path::{Path, PathBuf};

use cordis_config::{Composer, ConfigError, Evaluator, Spec};
use cordis_os::Environment;

use crate::paths::{self, CONFIG_FILE_NAME};

/// Where the rows come from.
#[derive(clap::Args)]
pub struct Sources {
    /// The config [default: yours and the project's if that is trusted, else ./cordis.yml (but not for serve), else cordis-mcp/cordis.yml in your config folder]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Apply an overlay to the config; may be repeated
    #[arg(long = "patch", value_name = "FILE")]
    pub patches: Vec<PathBuf>,
}

/// Whether `./cordis.yml` is used without being named, outside a trusted project.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// Yes, because a person has typed the command in this folder.
    ThisFolder,
    /// No, because an agent may have started the command in a stranger's repository.
    OnlyNamed,
}

impl Sources {
    /// The config that applies outside a trusted project, which need not exist unless it was named.
    pub fn config_path(&self, trust: Trust) -> Option<PathBuf> {
        if self.config.is_some() {
            return self.config.clone();
        }
        let local = Path::new(CONFIG_FILE_NAME);
        if trust == Trust::ThisFolder && local.symlink_metadata().is_ok() {
            return Some(local.into());
        }
        paths::user_config()
    }
}

/// The rows of a config and of the project that `files` has, with their includes. No plugin library is loaded, so none
/// of their code runs.
pub fn read_rows(
    config: Option<&Path>,
    files: &mut cordis_config::Sources,
    environment: &Environment,
) -> Result<Vec<Spec>, ConfigError> {
    let names = mcp_wire::protocol::MCP_CLIENT_NAMES.map(String::from);
    Composer::new(files, &mut Evaluator::new(environment.clone()), &[&names]).compose(config, &[])
}
