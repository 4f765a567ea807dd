use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{ConfigError, Location, Node, Value, parse};

pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads a config file of at most 16 MiB: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.lines().position(|line| line.contains('\0') || (malformed && line.contains('\u{fffd}'))) {
        Some(index) => Err(io::Error::other(format!("line {} is not UTF-8 text; save the file as UTF-8", index + 1))),
        None => Ok(text.into()),
    }
}

/// Differs once a file has been written, replaced, created or removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(Option<(u64, u64, i64, i64)>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self(path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    }
}

/// Files, as they were at one time.
#[derive(Debug, Clone, Default)]
pub struct Stamps(BTreeMap<PathBuf, Stamp>);

impl Stamps {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }

    /// The same files, as they are now.
    pub fn renewed(&self) -> Self {
        Self(self.paths().map(|path| (path.clone(), Stamp::of(path))).collect())
    }
}

/// What a config is read from.
#[derive(Debug, Default)]
pub struct Sources {
    /// The files that the last load has looked at, as they were just before.
    seen: Stamps,
    /// A pipe, as in `--patch <(command)`, gives its text only once.
    piped: BTreeMap<PathBuf, String>,
}

fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

impl Sources {
    pub fn begin_load(&mut self) {
        self.seen = Stamps::default();
    }

    pub fn note(&mut self, path: &Path) -> Stamp {
        *self.seen.0.entry(path.into()).or_insert_with(|| Stamp::of(path))
    }

    /// Without devices and pipes: what is written to those is no edit.
    pub fn watchable(&self) -> Stamps {
        let mut files = self.seen.clone();
        files.0.retain(|path, _| !is_stream(path));
        files
    }

    fn read(&mut self, path: &Path) -> io::Result<String> {
        if let Some(text) = self.piped.get(path).filter(|_| !path.is_file()) {
            return Ok(text.clone());
        }
        let text = read_text(path)?;
        if is_stream(path) {
            self.piped.insert(path.into(), text.clone());
        }
        Ok(text)
    }

    /// The list that a config or patch file holds. `named_at` is the row that asked for it, if one did.
    pub(crate) fn read_list(&mut self, path: &Path, named_at: Option<&Location>) -> Result<Vec<Node>, ConfigError> {
        self.note(path);
        let text = self.read(path).map_err(|error| match named_at {
            Some(at) => ConfigError::new(at, format!("cannot read {}: {error}", path.display())),
            None => ConfigError::new(&Location::of_file(path), format!("cannot read the file: {error}")),
        })?;
        rows_of(parse(&text, path)?)
    }
}

pub(crate) fn rows_of(root: Node) -> Result<Vec<Node>, ConfigError> {
    let why = match root.value {
        Value::Null => return Ok(Vec::new()),
        Value::List(items) => return Ok(items),
        _ if root.get("mcpServers").or(root.get("servers")).is_some() => {
            "the file must hold a list; this looks like another client's config, which `cordis-mcp import` converts"
        }
        _ => "the file must hold a list, each entry starting with `- `",
    };
    Err(ConfigError::new(&root.at, why))
}
