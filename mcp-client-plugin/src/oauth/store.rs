//! The token file of one server.
//!
//! Anybody may read it at any time, as it is only ever replaced whole. Changing it takes the [`Lock`].

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cordis_os::files::private_options;
use host_abi::Runtime;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use super::challenge::Challenge;
use super::grant::Grant;
use crate::config::Remote;

const VERSION: u64 = 1;
const LOCK_POLL: Duration = Duration::from_millis(20);
/// Longer than the one request that is ever made under the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(40);
/// Several times the size of a record with the longest tokens that fit into an HTTP header.
const RESERVED_BYTES: usize = 64 << 10;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// The scopes for lack of which the server has refused a call. The next login asks for them.
    pub wanted_scopes: Vec<String>,
    /// The challenge of the last call that needed a login. `login` makes no call, so it may not get one itself.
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

/// For whoever is about to write: a damaged file is replaced, but not one that a newer version has written.
pub fn or_empty_if_damaged(read: Result<Record, StoreError>) -> Result<Record, StoreError> {
    match read {
        Err(StoreError::Damaged(_)) => Ok(Record::default()),
        other => other,
    }
}

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
}

impl Store {
    /// The file's name depends on the whole URL, so that a token never goes to another address than it was made for. It
    /// also depends on the `credentialKey`, or else the server's name, so that two rows can have two accounts.
    pub fn new(server_name: &str, remote: &Remote, runtime: &Runtime) -> Result<Self, StoreError> {
        let digest = |text: &str| hex::encode(&Sha256::digest(text)[..16]);
        let owner = match remote.oauth.as_ref().and_then(|oauth| oauth.credential_key.as_deref()) {
            // A key may hold any character. This form is longer than any server's name.
            Some(key) => format!("key-{}", digest(key)),
            None => server_name.into(),
        };
        let state = crate::environment::of(runtime).state_folder().ok_or(StoreError::NoFolder)?;
        Ok(Self { path: state.join("oauth").join(format!("{owner}-{}.json", digest(remote.url.as_str()))) })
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
        if let Some(grant) = &record.grant {
            grant.conceal();
        }
        Ok(record)
    }

    /// Waits until no other row or process has the lock. The system frees that of a process that dies.
    pub async fn lock(&self, runtime: &Runtime) -> Result<Lock, StoreError> {
        let acquire = async {
            cordis_os::folders::create_private(self.folder())?;
            // A file of its own, as the token file is a new one after each write.
            let file = private_options().create(true).truncate(false).open(self.path.with_extension("lock"))?;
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

    fn draft_path(&self) -> PathBuf {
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
    /// Replaces the file in one step.
    pub async fn write(self, record: &Record) -> Result<(), StoreError> {
        self.into_draft()?.commit(record).await
    }

    /// Takes the disk space and the descriptor that a later write needs.
    pub fn reserve(self) -> Result<Arc<Draft>, StoreError> {
        let draft = self.into_draft()?;
        (&draft.file).write_all(&vec![b' '; RESERVED_BYTES]).map_err(draft.lock.store.cannot("write"))?;
        Ok(draft)
    }

    pub fn remove(self) -> Result<(), StoreError> {
        remove_if_present(&self.store.draft_path())
            .and_then(|()| remove_if_present(&self.store.path))
            .map_err(self.store.cannot("remove"))
    }

    fn into_draft(self) -> Result<Arc<Draft>, StoreError> {
        let path = self.store.draft_path();
        // A killed process may have left one.
        let created = remove_if_present(&path).and_then(|()| private_options().create_new(true).open(&path));
        let file = created.map_err(self.store.cannot("write"))?;
        Ok(Arc::new(Draft { file, lock: self }))
    }
}

/// The temporary file that will become the token file. It holds the lock.
pub struct Draft {
    file: File,
    lock: Lock,
}

impl Draft {
    /// Writes on a thread, which finishes even if the future is dropped. After a failure, it may be called again.
    pub async fn commit(self: &Arc<Self>, record: &Record) -> Result<(), StoreError> {
        let write = async {
            let bytes = serde_json::to_vec_pretty(&Versioned { version: VERSION, content: record })?;
            let draft = Arc::clone(self);
            let (sender, receiver) = oneshot::channel();
            // `host_abi::unblock` would panic if no thread can be started, and the tokens would be lost.
            std::thread::Builder::new().spawn(move || {
                let outcome = draft.replace_token_file(&bytes);
                drop(draft);
                let _ = sender.send(outcome);
            })?;
            receiver.await.map_err(io::Error::other)?
        };
        write.await.map_err(self.lock.store.cannot("write"))
    }

    fn replace_token_file(&self, bytes: &[u8]) -> io::Result<()> {
        let store = &self.lock.store;
        let mut file = &self.file;
        file.rewind()?;
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_all()?;
        fs::rename(store.draft_path(), &store.path)?;
        // The file is in place by now. Syncing the folder only protects it from a power cut.
        let _ = File::open(store.folder()).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.lock.store.draft_path());
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}
