//! The files that a config is read from, and what is remembered of them from one load to the next.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cordis_os::is_resource_shortage;

use crate::error::ConfigError;
use crate::file::{decode_text, read_text, rows_of};
use crate::location::Location;
use crate::node::Node;
use crate::stamps::{Stamp, Stamps};
use crate::trust::Snapshot;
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
    /// The files of the project that adds its rows to this load.
    project: Option<Snapshot>,
    /// A file by its path without links, and a text to read in place of its own.
    draft: Option<(PathBuf, String)>,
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
        self.project = None;
    }

    /// Adds a project's rows to this load. Its config, and every file that its files name, come from `snapshot` only.
    pub fn add_project(&mut self, snapshot: Snapshot) {
        self.project = Some(snapshot);
    }

    /// The project of this load, if it has one.
    pub fn project(&self) -> Option<&Snapshot> {
        self.project.as_ref()
    }

    /// Takes the project out of this load, which frees its bytes.
    pub fn take_project(&mut self) -> Option<Snapshot> {
        self.project.take()
    }

    /// The bytes of a file whose path is written in one of the project's files. `None` if it is written elsewhere.
    pub fn project_bytes(&mut self, path: &Path, written_at: &Location) -> Option<io::Result<Arc<[u8]>>> {
        let (file, naming_file) = (self.absolute(path), self.absolute(&written_at.file));
        let project = self.project.as_mut().filter(|project| project.has(&naming_file))?;
        self.seen.add(file.clone());
        Some(project.get(&file))
    }

    /// The rows in the project's own config; `None` if this load has no project.
    pub(crate) fn read_project(&mut self) -> Option<Result<Vec<Node>, ConfigError>> {
        let project = self.project.as_mut()?;
        let config = project.config();
        Some(list_in(project.get(&config), &config, None))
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

    /// Has this text stand in for an existing file, under any of its names, to try an edit before it is written.
    pub(crate) fn set_draft(&mut self, draft: Option<(&Path, &str)>) {
        self.draft = draft.and_then(|(file, text)| Some((file.canonicalize().ok()?, text.into())));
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
        if let Some((drafted, text)) = &self.draft
            && file.canonicalize().is_ok_and(|file| file == *drafted)
        {
            return rows_of(parse(text, path)?);
        }
        let history = self.histories.entry(file.clone()).or_default();
        let text = history.read(&file).map_err(|error| unreadable(path, named_at, &error))?;
        history.presence = Presence::Present;
        // `generate > file` empties the file first. Taking that for an edit would lift an overlay's restrictions.
        if text.is_empty() && history.had_content {
            return Err(ConfigError::emptied(path));
        }
        history.had_content |= !text.is_empty();
        rows_of(parse(&text, path)?)
    }

    /// The list in an included file, or `initial` while that is missing. `path` is written at `written_at`, in the row
    /// at `named_at` or in a patch for it.
    pub(crate) fn read_include(
        &mut self,
        path: &Path,
        written_at: &Location,
        named_at: &Location,
        initial: Option<Vec<Node>>,
    ) -> Result<Vec<Node>, ConfigError> {
        match (self.project_bytes(path, written_at), initial) {
            (Some(Err(error)), Some(initial)) if error.kind() == io::ErrorKind::NotFound => Ok(initial),
            (Some(bytes), _) => list_in(bytes, path, Some(named_at)),
            (None, Some(initial)) => self.read_list_or(path, named_at, initial),
            (None, None) => self.read_list(path, Some(named_at)),
        }
    }

    /// Like [`read_list`](Self::read_list), but gives `initial` while the file is missing.
    fn read_list_or(&mut self, path: &Path, named_at: &Location, initial: Vec<Node>) -> Result<Vec<Node>, ConfigError> {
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

/// The list in a file of a project.
fn list_in(bytes: io::Result<Arc<[u8]>>, path: &Path, named_at: Option<&Location>) -> Result<Vec<Node>, ConfigError> {
    let text = bytes.and_then(|bytes| decode_text(&bytes)).map_err(|error| unreadable(path, named_at, &error))?;
    rows_of(parse(&text, path)?)
}

fn unreadable(path: &Path, named_at: Option<&Location>, error: &io::Error) -> ConfigError {
    let fault = match named_at {
        Some(at) => ConfigError::new(at, format!("cannot read {}: {error}", path.display())),
        None => ConfigError::new(&Location::of_file(path), format!("cannot read the file: {error}")),
    };
    fault.temporary_if(is_resource_shortage(error))
}

fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}
