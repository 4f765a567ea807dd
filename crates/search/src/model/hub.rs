//! Keeps a copy of a model from Hugging Face in the cache folder.
//!
//! A copy is checked against its [`Pin`] whenever it is read. So a file that is half written or damaged is never used,
//! whatever became of the process that wrote it.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cordis_http::StatusCode;
use cordis_os::Environment;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use url::Url;

use super::download::{Downloaded, Progress, download};
use super::error::ModelError;
use super::files::{ModelFiles, NETWORK_PATHS, TOKENIZER_PATH};

/// The model for a user who names none.
pub const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";
const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

const PIN_VERSION: u32 = 1;
const PIN_FILE: &str = "pin.json";
const NETWORK_FILE: &str = "model.onnx";
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Which files a model's name stands for. The default model's pin is built in. Any other model is pinned to what its
/// first download has brought.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pin {
    version: u32,
    revision: String,
    network_path: String,
    network_sha256: String,
    tokenizer_sha256: String,
}

impl Pin {
    fn of_default_model() -> Self {
        Self {
            version: PIN_VERSION,
            revision: "751bff37182d3f1213fa05d7196b954e230abad9".into(),
            network_path: "onnx/model_quantized.onnx".into(),
            network_sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1".into(),
            tokenizer_sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0".into(),
        }
    }

    fn check(&self, files: ModelFiles) -> Result<ModelFiles, ModelError> {
        if files.tokenizer.sha256 != self.tokenizer_sha256 {
            return Err(ModelError::WrongChecksum(TOKENIZER_PATH.into()));
        }
        if files.network.sha256 != self.network_sha256 {
            return Err(ModelError::WrongChecksum(self.network_path.clone()));
        }
        Ok(files)
    }
}

/// A model on the hub.
#[derive(Debug, Clone)]
pub struct Repository {
    owner: String,
    model: String,
    revision: Option<String>,
}

impl Repository {
    /// Reads `OWNER/MODEL` or `OWNER/MODEL@REVISION`.
    pub fn parse(name: &str) -> Option<Self> {
        let (name, revision) = name.split_once('@').map_or((name, None), |(name, revision)| (name, Some(revision)));
        let (owner, model) = name.split_once('/')?;
        // Each part goes into a URL and into the name of a folder.
        let is_plain = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.len() <= 96
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let repository = Self { owner: owner.into(), model: model.into(), revision: revision.map(Into::into) };
        [owner, model].into_iter().chain(revision).all(is_plain).then_some(repository)
    }

    /// The model's files, from the copy below `cache` if there is one.
    pub async fn fetch(
        &self,
        cache: &Path,
        environment: &Environment,
        report: &impl Fn(Progress),
    ) -> Result<ModelFiles, ModelError> {
        let name = self.revision.as_ref().map_or(self.model.clone(), |revision| format!("{}@{revision}", self.model));
        let is_default = format!("{}/{name}", self.owner) == DEFAULT_MODEL;
        let copy = LocalCopy { folder: cache.join(&self.owner).join(name), is_default };
        if let Some(files) = copy.read().await? {
            return Ok(files);
        }
        let is_on = |value: &str| ["1", "on", "yes", "true"].contains(&&*value.to_ascii_lowercase());
        if environment.text("HF_HUB_OFFLINE").is_some_and(is_on) {
            return Err(ModelError::Offline);
        }

        // Of several processes that start at once, one downloads, and the others then find its copy.
        let lock = copy.lock().await?;
        if let Some(files) = copy.read().await? {
            return Ok(files);
        }
        tracing::info!("downloading the search model {}/{} to {}", self.owner, self.model, copy.folder.display());
        let (pin, files) = match copy.pin() {
            Some(pin) => {
                let tokenizer = self.get(&pin.revision, TOKENIZER_PATH, environment, report).await?.content;
                let network = self.get(&pin.revision, &pin.network_path, environment, report).await?.content;
                (pin, ModelFiles { tokenizer, network })
            }
            None => self.download_unpinned(environment, report).await?,
        };
        let files = pin.check(files)?;
        spawn_blocking(move || {
            let _lock = lock;
            copy.write(&pin, &files).map(|()| files)
        })
        .await?
    }

    /// Downloads both files from the commit that the revision names now.
    async fn download_unpinned(
        &self,
        environment: &Environment,
        report: &impl Fn(Progress),
    ) -> Result<(Pin, ModelFiles), ModelError> {
        let revision = self.revision.as_deref().unwrap_or("main");
        let tokenizer = match self.get(revision, TOKENIZER_PATH, environment, report).await {
            // The hub answers 401 for a repository that does not exist, so as not to tell which private ones do.
            Err(ModelError::Status { host, status }) if matches!(status.as_u16(), 401 | 403 | 404) => {
                return Err(ModelError::NotOnHub { host, status });
            }
            outcome => outcome?,
        };
        let revision = tokenizer.commit.unwrap_or_else(|| revision.into());
        for path in NETWORK_PATHS {
            let network = match self.get(&revision, path, environment, report).await {
                Err(ModelError::Status { status: StatusCode::NOT_FOUND, .. }) => continue,
                outcome => outcome?,
            };
            let pin = Pin {
                version: PIN_VERSION,
                revision,
                network_path: path.into(),
                network_sha256: network.announced_sha256.unwrap_or_else(|| network.content.sha256.clone()),
                tokenizer_sha256: tokenizer.content.sha256.clone(),
            };
            return Ok((pin, ModelFiles { tokenizer: tokenizer.content, network: network.content }));
        }
        Err(ModelError::MissingFile("ONNX file"))
    }

    async fn get(
        &self,
        revision: &str,
        path: &str,
        environment: &Environment,
        report: &impl Fn(Progress),
    ) -> Result<Downloaded, ModelError> {
        let endpoint = environment.text("HF_ENDPOINT").filter(|endpoint| !endpoint.is_empty());
        let endpoint = endpoint.unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/');
        let url = Url::parse(&format!("{endpoint}/{}/{}/resolve/{revision}/{path}", self.owner, self.model));
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(ModelError::InvalidEndpoint)?;
        download(url, environment, report).await
    }
}

/// The place of one model in the cache.
#[derive(Clone)]
struct LocalCopy {
    folder: PathBuf,
    is_default: bool,
}

impl LocalCopy {
    fn pin(&self) -> Option<Pin> {
        if self.is_default {
            return Some(Pin::of_default_model());
        }
        let pin: Pin = serde_json::from_slice(&fs::read(self.folder.join(PIN_FILE)).ok()?).ok()?;
        (pin.version == PIN_VERSION).then_some(pin)
    }

    /// The files, if they are there and intact.
    async fn read(&self) -> Result<Option<ModelFiles>, ModelError> {
        let copy = self.clone();
        let read = move || {
            let pin = copy.pin()?;
            let files = ModelFiles::read(&copy.folder.join(TOKENIZER_PATH), &copy.folder.join(NETWORK_FILE)).ok()?;
            pin.check(files).ok()
        };
        Ok(spawn_blocking(read).await?)
    }

    /// Waits for the sole right to write the copy, which lasts until the returned file is closed.
    async fn lock(&self) -> Result<File, ModelError> {
        fs::create_dir_all(&self.folder).map_err(ModelError::of_file(&self.folder))?;
        let path = self.folder.join("lock");
        let lock = File::create(&path).map_err(ModelError::of_file(&path))?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY_DELAY).await,
                Err(TryLockError::Error(cause)) => return Err(ModelError::File { path, cause }),
            }
        }
    }

    /// Needs the lock. The draft always has the same name, so that killed processes cannot pile up drafts.
    fn write(&self, pin: &Pin, files: &ModelFiles) -> Result<(), ModelError> {
        let pin = serde_json::to_vec_pretty(pin).expect("a pin has only text and numbers");
        let draft = self.folder.join("draft");
        for (name, bytes) in
            [(TOKENIZER_PATH, &files.tokenizer.bytes), (NETWORK_FILE, &files.network.bytes), (PIN_FILE, &pin)]
        {
            let path = self.folder.join(name);
            fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, &path)).map_err(ModelError::of_file(&path))?;
        }
        Ok(())
    }
}
