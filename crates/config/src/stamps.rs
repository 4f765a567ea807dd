//! Tells whether files have changed, without reading them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Differs once a file has been written, replaced, created or removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(Option<cordis_os::files::Stamp>);

impl Stamp {
    fn of(path: &Path) -> Self {
        Self(path.metadata().ok().map(|metadata| cordis_os::files::Stamp::of(&metadata)))
    }
}

/// Files by their absolute paths, as they were at one time.
#[derive(Debug, Clone, Default)]
pub struct Stamps(BTreeMap<PathBuf, Stamp>);

impl Stamps {
    /// The files.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    /// Whether any file is different now.
    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }

    /// The same files, as they are now.
    pub fn renewed(&self) -> Self {
        Self(self.paths().map(|path| (path.clone(), Stamp::of(path))).collect())
    }

    /// Adds a file as it is now, unless it is there already.
    pub(crate) fn add(&mut self, path: PathBuf) -> Stamp {
        *self.0.entry(path).or_insert_with_key(|path| Stamp::of(path))
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Path) -> bool) {
        self.0.retain(|path, _| keep(path));
    }
}
