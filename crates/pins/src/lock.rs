//! The file `cordis.lock`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::layout;
use crate::pins::Pins;

/// The file's name. It lies beside the config.
pub const FILE_NAME: &str = "cordis.lock";
const VERSION: u32 = 1;

/// The pins of a config's rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// By `serverName`.
    pub servers: BTreeMap<String, Pins>,
}

/// Why a lock file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// It is not what `cordis-mcp pin` writes.
    #[error("it is damaged ({0}); restore it, or delete it and run `cordis-mcp pin` again")]
    Damaged(#[from] serde_json::Error),
    /// Another release has written it.
    #[error("its format has version {0}, and this cordis-mcp reads only version {VERSION}; upgrade cordis-mcp")]
    Version(u32),
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: VERSION, servers: BTreeMap::new() }
    }
}

impl Lock {
    /// Reads the file's text.
    pub fn parse(text: &str) -> Result<Self, LockError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        match serde_json::from_str(text)? {
            Header { version: VERSION } => Ok(serde_json::from_str(text)?),
            Header { version } => Err(LockError::Version(version)),
        }
    }

    /// The file's text, which is the same for the same pins.
    pub fn to_text(&self) -> String {
        layout::indented(&serde_json::to_string(self).expect("all keys are strings")) + "\n"
    }
}
