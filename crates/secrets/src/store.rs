//! The user's stored secrets: one JSON file, in a folder that nobody else can enter.
//!
//! Writers take turns by a lock, and replace the file in one step. Readers need no lock.
//!
//! ```json
//! {"version": 1, "secrets": {"SHOP": {"value": "..."}, "VAULT": {"command": "op read op://dev/api/key"}}}
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cordis_os::{Environment, files, folders, is_resource_shortage};
use serde::{Deserialize, Serialize};

const VERSION: u64 = 1;
const FILE_NAME: &str = "secrets.json";

/// The limit on a value that is typed, piped or printed by a command. Linux gives a program no variable past 128 KiB.
pub const MAX_VALUE_BYTES: usize = 64 << 10;

/// What is stored under a name. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Secret {
    /// The value itself.
    Value(String),
    /// A shell command that prints the value.
    Command(String),
}

/// The content of the store at one time.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secrets(BTreeMap<String, Secret>);

impl Secrets {
    /// The secrets of the user whose environment this is. Without a home folder there are none.
    pub fn of(environment: &Environment) -> Result<Self, StoreError> {
        SecretStore::of(environment).map_or(Ok(Self::default()), |store| store.read())
    }

    /// What is stored under this name.
    pub fn get(&self, name: &str) -> Option<&Secret> {
        self.0.get(name)
    }

    /// What `${credential:NAME}` stands for: what is stored, or else the variable, unless that is empty.
    pub fn look_up(&self, name: &str, environment: &Environment) -> Option<Secret> {
        let variable = environment.text(name).filter(|value| !value.is_empty());
        self.get(name).cloned().or_else(|| variable.map(|value| Secret::Value(value.into())))
    }

    /// Whether a row that refers to this name is blocked.
    pub fn lacks(&self, name: &str, environment: &Environment) -> bool {
        self.look_up(name, environment).is_none()
    }

    /// Returns what the name held before.
    pub fn insert(&mut self, name: String, secret: Secret) -> Option<Secret> {
        self.0.insert(name, secret)
    }

    /// Returns what the name held.
    pub fn remove(&mut self, name: &str) -> Option<Secret> {
        self.0.remove(name)
    }

    /// Sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.0.iter().map(|(name, secret)| (name.as_str(), secret))
    }
}

/// Why the store cannot be used. No message quotes its content.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the secret store {}: {cause}", file.display())]
pub struct StoreError {
    file: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its folder must be yours, closed to others (chmod 700), and no link")]
    NotPrivate,
    #[error("it is damaged at line {0}; repair it, or delete it and set the secrets again")]
    Damaged(usize),
    #[error("it has the format {0}, which needs a newer cordis-mcp")]
    OtherVersion(u64),
}

impl StoreError {
    /// Whether the process only lacks descriptors or memory, so that a later attempt may work.
    pub fn is_temporary(&self) -> bool {
        matches!(&self.cause, Cause::Io(error) if is_resource_shortage(error))
    }
}

#[derive(Serialize, Deserialize)]
struct Content<T> {
    version: u64,
    secrets: T,
}

/// The part of the file that every version has.
#[derive(Deserialize)]
struct Header {
    version: u64,
}

/// Where a user's secrets are kept.
#[derive(Debug, Clone)]
pub struct SecretStore {
    folder: PathBuf,
}

impl SecretStore {
    /// The store of the user whose environment this is; `None` without a home folder.
    pub fn of(environment: &Environment) -> Option<Self> {
        // A relative `HOME` would let the current folder supply commands.
        let state = environment.state_folder().filter(|folder| folder.is_absolute())?;
        Some(Self { folder: state.join("secrets") })
    }

    /// The file, which need not exist.
    pub fn file(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    /// All that is stored now.
    pub fn read(&self) -> Result<Secrets, StoreError> {
        read(&self.folder).map_err(|cause| self.error(cause))
    }

    /// Waits for other writers, and then reads the store in order to change it.
    pub fn lock(&self) -> Result<LockedStore, StoreError> {
        let lock = lock(&self.folder).map_err(|cause| self.error(cause))?;
        Ok(LockedStore { secrets: self.read()?, store: self.clone(), _lock: lock })
    }

    fn error(&self, cause: Cause) -> StoreError {
        StoreError { file: self.file(), cause }
    }
}

/// The store while no other writer has it.
pub struct LockedStore {
    /// Changes count once they are [saved](Self::save).
    pub secrets: Secrets,
    store: SecretStore,
    _lock: File,
}

impl LockedStore {
    /// Replaces the file in one step.
    pub fn save(&self) -> Result<(), StoreError> {
        let content = Content { version: VERSION, secrets: &self.secrets };
        let json = serde_json::to_vec_pretty(&content).expect("it holds only strings");
        files::replace_private(&self.store.file(), &json).map_err(|error| self.store.error(error.into()))
    }
}

fn read(folder: &Path) -> Result<Secrets, Cause> {
    let bytes = match fs::read(folder.join(FILE_NAME)) {
        Err(error) if files::is_absent(&error) => return Ok(Secrets::default()),
        bytes => bytes?,
    };
    // Whoever else could write there could have us run a command.
    if !folders::is_private(folder) {
        return Err(Cause::NotPrivate);
    }
    let damaged = |error: serde_json::Error| Cause::Damaged(error.line());
    match serde_json::from_slice::<Header>(&bytes).map_err(damaged)?.version {
        VERSION => Ok(serde_json::from_slice::<Content<Secrets>>(&bytes).map_err(damaged)?.secrets),
        other => Err(Cause::OtherVersion(other)),
    }
}

fn lock(folder: &Path) -> Result<File, Cause> {
    folders::lock_private(folder)?.ok_or(Cause::NotPrivate)
}

/// A value as it was typed or printed, without the line ending after it.
///
/// ```
/// assert_eq!(cordis_secrets::store::without_line_ending("a\n\r\n"), "a\n");
/// ```
pub fn without_line_ending(text: &str) -> &str {
    text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)
}
