//! The token file of one server.
//!
//! Anybody may read it at any time, as it is only ever replaced whole. Changing it takes the [`Lock`].

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use host_abi::Runtime;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use super::challenge::Challenge;
use super::grant::Grant;

const VERSION: u64 = 1;
const LOCK_POLL: Duration = Duration::from_millis(20);
/// Longer than the one request that is ever made under the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// What the server has missed in a token, for the next login to ask for.
    pub wanted_scopes: Vec<String>,
    /// That of the last call that was refused for want of a login. `login` makes no call, so it may not meet it.
    pub challenge: Option<Challenge>,
    pub grant: Option<Grant>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    content: T,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("there is no folder to keep logins in; set HOME or XDG_STATE_HOME")]
    NoFolder,
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// Without the parser's message, which may quote a token.
    #[error("{} is damaged", .0.display())]
    Damaged(PathBuf),
    #[error("{} has format version {version}; use a newer cordis-mcp, or log out", path.display())]
    Version { path: PathBuf, version: u64 },
}

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
}

impl Store {
    /// The whole URL is in the name, so that a token never goes to another address than it was made for. The server's
    /// name is too, so that two rows can have two accounts.
    pub fn new(server_name: &str, url: &Url) -> Result<Self, StoreError> {
        let digest = hex::encode(&Sha256::digest(url.as_str())[..16]);
        let state = cordis_os::Environment::of_process().state_folder().ok_or(StoreError::NoFolder)?;
        Ok(Self { path: state.join("oauth").join(format!("{server_name}-{digest}.json")) })
    }

    /// A missing file is an empty record. The secrets in it are concealed from now on.
    pub fn read(&self) -> Result<Record, StoreError> {
        let bytes = match fs::read(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Record::default()),
            read => read.map_err(self.cannot("read"))?,
        };
        let damaged = |_| StoreError::Damaged(self.path.clone());
        let Versioned { version, content: () } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if version != VERSION {
            return Err(StoreError::Version { path: self.path.clone(), version });
        }
        let record: Record = serde_json::from_slice(&bytes).map_err(damaged)?;
        record.grant.iter().for_each(Grant::conceal);
        Ok(record)
    }

    /// Waits until no other row or process has the lock. The system frees that of a process that dies.
    pub async fn lock(&self, runtime: &Runtime) -> Result<Lock, StoreError> {
        let acquire = async {
            cordis_os::folders::create_private(self.folder())?;
            // A file of its own, as the token file is a new one after each write.
            let file = private().create(true).truncate(false).open(self.path.with_extension("lock"))?;
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(Lock { store: self.clone(), _file: file }),
                    Err(TryLockError::WouldBlock) => runtime.sleep(LOCK_POLL).await,
                    Err(TryLockError::Error(cause)) => return Err(cause),
                }
            }
        };
        let acquired = runtime.timeout(LOCK_TIMEOUT, acquire).await;
        acquired.unwrap_or_else(|_| Err(io::Error::other("another process holds it"))).map_err(self.cannot("lock"))
    }

    fn folder(&self) -> &Path {
        self.path.parent().expect("the path was joined")
    }

    fn draft(&self) -> PathBuf {
        self.path.with_extension("new")
    }

    fn cannot(&self, action: &'static str) -> impl Fn(io::Error) -> StoreError {
        move |cause| StoreError::Io { action, path: self.path.clone(), cause }
    }
}

/// The right to change a token file.
pub struct Lock {
    store: Store,
    _file: File,
}

impl Lock {
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Replaces the file in one step, on a thread that keeps the lock until it is done.
    pub async fn write(self, record: Record) -> Result<(), StoreError> {
        host_abi::unblock(move || self.replace(&record).map_err(self.store.cannot("write"))).await
    }

    fn replace(&self, record: &Record) -> io::Result<()> {
        let (draft, bytes) =
            (self.store.draft(), serde_json::to_vec_pretty(&Versioned { version: VERSION, content: record })?);
        // One that a killed process has left.
        remove_if_present(&draft)?;
        let mut file = private().create_new(true).open(&draft)?;
        file.write_all(&bytes).and_then(|()| file.sync_all()).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        fs::rename(&draft, &self.store.path)?;
        File::open(self.store.folder())?.sync_all()
    }

    pub fn remove(self) -> Result<(), StoreError> {
        remove_if_present(&self.store.draft())
            .and_then(|()| remove_if_present(&self.store.path))
            .map_err(self.store.cannot("remove"))
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}
