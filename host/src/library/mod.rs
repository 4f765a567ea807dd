//! Finds, checks and loads plugin libraries.

mod copy;
mod error;
mod image;
mod load;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use abi_stable::std_types::RStr;
use cordis_config::Stamp;
use host_abi::{Inspection, raw};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

pub(crate) use self::error::LoadError;
use self::load::Source;

const MAX_LIBRARY_BYTES: u64 = 1 << 30;

/// Libraries are never unloaded, so each is loaded once for the whole process, whether it fits or not.
static LOADED: Mutex<Vec<(Identity, Result<Library, LoadError>)>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
enum Identity {
    Address(usize),
    Digest([u8; 32]),
}

/// A loaded plugin library.
#[derive(Clone, Copy)]
pub(crate) struct Library(raw::ModuleRef);

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        self.0.0.to_raw_ptr() == other.0.0.to_raw_ptr()
    }
}

/// A row's config in the two forms that plugins get.
#[derive(Clone)]
pub(crate) struct Settings([String; 2]);

impl Settings {
    pub(crate) fn new(forms: &[serde_json::Value; 2]) -> Self {
        Self(forms.each_ref().map(ToString::to_string))
    }

    fn raw(&self) -> raw::Config<'_> {
        raw::Config { value: self.0[0].as_str().into(), as_typed: self.0[1].as_str().into() }
    }
}

/// The order of keys makes no difference.
impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        let parsed =
            |settings: &Self| settings.0.each_ref().map(|form| serde_json::from_str::<serde_json::Value>(form).ok());
        self.0 == other.0 || parsed(self) == parsed(other)
    }
}

impl Library {
    fn load_once(identity: Identity, source: Source<'_>) -> Result<Self, LoadError> {
        let mut loaded = LOADED.lock();
        if let Some((_, outcome)) = loaded.iter().find(|(known, _)| *known == identity) {
            return outcome.clone();
        }
        let outcome = load::load(source).map(Self);
        if outcome.as_ref().err().is_none_or(LoadError::leaves_library_loaded) {
            loaded.push((identity, outcome.clone()));
        }
        outcome
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, LoadError> {
        Self::load_once(Identity::Digest(Sha256::digest(bytes).into()), Source::Other(bytes))
    }

    pub(crate) fn inspect(self, settings: &Settings) -> Result<Inspection, String> {
        let json = self.0.inspect()(settings.raw()).into_result()?;
        serde_json::from_str(&json).map_err(|error| error.to_string())
    }

    pub(crate) fn run(self, settings: &Settings, row: raw::RowRef) -> raw::Promise<()> {
        self.0.run()(settings.raw(), row)
    }

    pub(crate) async fn command(
        self,
        name: &str,
        settings: &Settings,
        runtime: raw::RuntimeRef,
        caller: Option<raw::CallerRef>,
    ) -> Result<String, String> {
        let command = self.0.command().ok_or_else(|| format!("this plugin has no command `{name}`"))?;
        Ok(command(RStr::from(name), settings.raw(), runtime, caller.into()).await.into_result()?.into())
    }

    pub(crate) fn schema(self) -> serde_json::Value {
        let json = self.0.schema().and_then(|schema| schema().into_result().ok());
        json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or(true.into())
    }
}

/// A plugin library that the program carries in itself.
#[derive(Clone)]
pub(crate) struct Bundled {
    pub(crate) names: Vec<String>,
    pub(crate) bytes: &'static [u8],
    /// Whether it was built from the same sources as this host, so that the layouts need no check.
    pub(crate) is_built_with_host: bool,
}

impl Bundled {
    pub(crate) fn load(&self) -> Result<Library, LoadError> {
        let source =
            if self.is_built_with_host { Source::BuiltWithHost(self.bytes) } else { Source::Other(self.bytes) };
        Library::load_once(Identity::Address(self.bytes.as_ptr().addr()), source)
    }
}

/// The libraries that rows name by path, each as its file last was.
#[derive(Default)]
pub(crate) struct LibraryFiles(HashMap<PathBuf, (Stamp, Result<Library, LoadError>)>);

impl LibraryFiles {
    pub(crate) fn load(&mut self, path: &Path, stamp: Stamp) -> Result<Library, LoadError> {
        if let Some((_, outcome)) = self.0.get(path).filter(|(known, _)| *known == stamp) {
            return outcome.clone();
        }
        let outcome = load_file(path);
        if outcome.as_ref().err().is_none_or(LoadError::is_due_to_content) {
            self.0.insert(path.into(), (stamp, outcome.clone()));
        }
        outcome
    }
}

fn load_file(path: &Path) -> Result<Library, LoadError> {
    let metadata = path.metadata().map_err(LoadError::of_reading)?;
    if !metadata.is_file() || metadata.len() > MAX_LIBRARY_BYTES {
        return Err(LoadError::NotAPlugin("it is not a regular file of at most 1 GiB".into()));
    }
    Library::from_bytes(&std::fs::read(path).map_err(LoadError::of_reading)?)
}
