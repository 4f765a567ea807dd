//! The files that a config is read from, and what is remembered of them from one load to the next.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cordis_os::is_resource_shortage;

use crate::error::ConfigError;
use crate::file::{read_text, rows_of};
use crate::location::Location;
use crate::node::Node;
use crate::stamps::{Stamp, Stamps};
use crate::yaml::parse;

/// Reads the files of one config, load after load. It takes paths as they were named, and shows them so in messages.
#[derive(Debug, Default)]
pub struct Sources {
    /// Where relative paths count from.
    folder: PathBuf,
    /// The files that the last load has looked at, as they were just before.
    seen: Stamps,
    /// By absolute path.
    histories: BTreeMap<PathBuf, History>,
    vanishing_grace: Duration,
}

/// What earlier loads have found at a path.
#[derive(Debug, Default)]
struct History {
    /// Whether it has held anything, or an include's `initial` rows have stood in for it.
    had_content: bool,
    presence: Presence,
    /// A pipe, as in `--patch <(command)`, gives its text only once.
    piped_text: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
enum Presence {
    #[default]
    NeverSeen,
    Present,
    MissingSince(Instant),
}

impl Sources {
    /// Starts a load in which relative paths count from `folder`.
    pub fn begin_load(&mut self, folder: &Path) {
        self.folder = folder.into();
        self.seen = Stamps::default();
    }

    /// From now on, an included file that has vanished is a temporary fault for this long, and only then gives way to
    /// its `initial` rows. Editors and Git remove a file before they write it again.
    pub fn wait_for_vanished_files(&mut self, grace: Duration) {
        self.vanishing_grace = grace;
    }

    /// Has `text` stand in for the file at this absolute path, which does not exist.
    pub fn provide(&mut self, path: &Path, text: String) {
        self.histories.entry(path.into()).or_default().piped_text = Some(text);
    }

    /// Where a named file is.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        self.folder.join(path).components().collect()
    }

    /// Notes that this load depends on a file, and returns the file's stamp from the first time that it did.
    pub fn note(&mut self, path: &Path) -> Stamp {
        self.seen.add(self.absolute(path))
    }

    /// Whether a file is missing, as opposed to being out of reach for lack of memory.
    pub fn is_missing(&self, path: &Path) -> bool {
        self.absolute(path).metadata().is_err_and(|error| !is_resource_shortage(&error))
    }

    /// The files of the last load, without devices and pipes: what is written to those is no edit.
    pub fn watchable(&self) -> Stamps {
        let mut files = self.seen.clone();
        files.retain(|path| !is_stream(path));
        files
    }

    /// To be called once a load has read all its files.
    pub(crate) fn forget_unused_files(&mut self) {
        self.histories.retain(|path, history| self.seen.contains(path) || history.piped_text.is_some());
    }

    /// The list that a config or an overlay holds. `named_at` is the row that includes it, if one does.
    pub(crate) fn read_list(&mut self, path: &Path, named_at: Option<&Location>) -> Result<Vec<Node>, ConfigError> {
        self.note(path);
        let file = self.absolute(path);
        let history = self.histories.entry(file.clone()).or_default();
        let text = history.read(&file).map_err(|error| {
            let fault = match named_at {
                Some(at) => ConfigError::new(at, format!("cannot read {}: {error}", path.display())),
                None => ConfigError::new(&Location::of_file(path), format!("cannot read the file: {error}")),
            };
            fault.temporary_if(is_resource_shortage(&error))
        })?;
        history.presence = Presence::Present;
        // `generate > file` empties the file first. Taking that for an edit would lift an overlay's restrictions.
        if text.is_empty() && history.had_content {
            let message = "the file has become empty, as if it were still being written; for no rows, write []";
            return Err(ConfigError::new(&Location::of_file(path), message));
        }
        history.had_content |= !text.is_empty();
        rows_of(parse(&text, path)?)
    }

    /// Like [`read_list`](Self::read_list), but gives `initial` while the file is missing.
    pub(crate) fn read_list_or(
        &mut self,
        path: &Path,
        named_at: &Location,
        initial: Vec<Node>,
    ) -> Result<Vec<Node>, ConfigError> {
        self.note(path);
        if !self.is_missing(path) {
            return self.read_list(path, Some(named_at));
        }
        let history = self.histories.entry(self.absolute(path)).or_default();
        if history.presence == Presence::Present {
            history.presence = Presence::MissingSince(Instant::now());
        }
        let grace = self.vanishing_grace;
        if matches!(history.presence, Presence::MissingSince(since) if since.elapsed() < grace) {
            let message = format!("{} has vanished; `initial` applies if it is not back in {grace:?}", path.display());
            return Err(ConfigError::new(named_at, message).temporary_if(true));
        }
        history.had_content |= !initial.is_empty();
        Ok(initial)
    }
}

impl History {
    fn read(&mut self, file: &Path) -> io::Result<String> {
        if let Some(text) = &self.piped_text
            && !file.is_file()
        {
            return Ok(text.clone());
        }
        let text = read_text(file)?;
        if is_stream(file) {
            self.piped_text = Some(text.clone());
        }
        Ok(text)
    }
}

fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}
