//! Follows, from one load to the next, whether the host's project is trusted.

use std::path::{Path, PathBuf};

use cordis_config::{ConfigError, Location, PROJECT_FILE, Snapshot, Sources, Standing, TrustStore};
use cordis_os::Environment;
use cordis_secrets::text::safe_line;

/// The project whose own rows a host adds while they are trusted.
#[derive(Default)]
pub(crate) struct Project {
    /// `None` unless the program has asked for a project's rows.
    pub(crate) root: Option<PathBuf>,
    /// Whether the last load has found it trusted.
    pub(crate) is_trusted: bool,
    /// The last warning, which is not repeated at each load.
    warned_of: Option<String>,
}

impl Project {
    /// The project's files, if they are as they were approved. Whatever decides that is noted in `sources`.
    pub(super) fn check(
        &mut self,
        environment: &Environment,
        sources: &mut Sources,
    ) -> Result<Option<Snapshot>, ConfigError> {
        let (Some(root), Some(store)) = (&self.root, TrustStore::of(environment)) else { return Ok(None) };
        let root = sources.absolute(root);
        let root = root.canonicalize().unwrap_or(root);
        let standing = store.check(&root, |file| _ = sources.note(file)).map_err(|error| {
            let message = format!("cannot check whether the project is trusted: {error}");
            ConfigError::new(&Location::of_file(&root.join(PROJECT_FILE)), message).temporary_if(true)
        })?;
        match standing {
            Standing::Trusted(snapshot) => {
                self.is_trusted = true;
                return Ok(Some(snapshot));
            }
            // As with any file that is being written, all rows run on. They are those that were approved.
            Standing::Emptied(file) if self.is_trusted => return Err(ConfigError::emptied(&file)),
            Standing::Changed(file) | Standing::Emptied(file) => self.distrust_for(&file),
            Standing::Unusable(why) => self.distrust(why),
            Standing::Unknown => {
                self.is_trusted = false;
                self.warned_of = None;
            }
        }
        Ok(None)
    }

    /// To be called once the project's rows have been composed from approved files only.
    pub(super) fn confirm(&mut self) {
        self.warned_of = None;
    }

    pub(super) fn distrust_for(&mut self, file: &Path) {
        self.distrust(format!("{} is not as it was when the project was trusted", file.display()));
    }

    fn distrust(&mut self, why: String) {
        self.is_trusted = false;
        if self.warned_of.as_ref() != Some(&why) {
            let advice = "so the project counts as untrusted; review its rows, and then run `cordis-mcp trust` in it";
            tracing::warn!("{}, {advice}", safe_line(&why));
            self.warned_of = Some(why);
        }
    }
}
