//! A row's `sandbox`. The doc comments become the editor's help.

use host_abi::Fault;
use serde::{Deserialize, Serialize};

/// The fields in which a number or a boolean is the text that was typed.
pub const TEXT_FIELDS: [&str; 2] = ["read", "write"];

/// What a server may use besides the system's folders, its own installation and a private temporary folder.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default, expecting = "a mapping, such as {} or {write: [PATH]}")]
pub struct Sandbox {
    /// Files and folders that it may read. `~` is the home folder, and a relative path counts from the server's folder.
    pub read: Vec<String>,
    /// Files and folders that it may read and change. A missing folder is made if its path ends in a slash.
    pub write: Vec<String>,
    /// Whether it may use the network, this machine's own ports included.
    pub network: bool,
}

impl Sandbox {
    pub fn check(&self) -> Result<(), Fault> {
        for (field, paths) in [("read", &self.read), ("write", &self.write)] {
            if let Some(index) = paths.iter().position(|path| path.is_empty() || path.contains('\0')) {
                return Err(Fault::new(["sandbox", field, &index.to_string()], "must be the path of a file or folder"));
            }
        }
        Ok(())
    }

    /// What it allows, as a clause to append to an error. A server seldom says which access it was refused.
    pub fn note(&self) -> String {
        let list = |paths: &[String]| if paths.is_empty() { "nothing".into() } else { paths.join(", ") };
        format!(
            "; it runs in a sandbox that, besides the system's folders, its installation and a temporary folder, \
             allows read: {}; write: {}; network: {}",
            list(&self.read),
            list(&self.write),
            self.network
        )
    }
}
