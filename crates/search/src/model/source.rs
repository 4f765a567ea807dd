//! Where a model comes from, and loading it from there.

use std::path::PathBuf;

use cordis_os::Environment;
use tokio::task::spawn_blocking;

use super::download::Progress;
use super::error::ModelError;
use super::files::{ModelFiles, NETWORK_PATHS, TOKENIZER_PATH};
use super::hub::Repository;
use super::onnx::OnnxEncoder;
use crate::meaning::Meaning;

/// A model in a folder, or on Hugging Face.
#[derive(Debug, Clone)]
pub struct Source(Place);

#[derive(Debug, Clone)]
enum Place {
    Folder { tokenizer: PathBuf, network: PathBuf },
    Hub(Repository),
}

impl Source {
    /// Takes the path of a folder, or else `OWNER/MODEL` or `OWNER/MODEL@REVISION`. Nothing is read or downloaded yet.
    pub fn find(name: &str, environment: &Environment) -> Result<Self, ModelError> {
        let folder = environment.folder().join(name);
        if name.is_empty() || !folder.is_dir() {
            return Repository::parse(name).map(Place::Hub).map(Self).ok_or(ModelError::UnknownSource);
        }
        let first_of = |paths: &[&str]| paths.iter().map(|path| folder.join(path)).find(|path| path.is_file());
        Ok(Self(Place::Folder {
            tokenizer: first_of(&[TOKENIZER_PATH]).ok_or(ModelError::MissingFile(TOKENIZER_PATH))?,
            network: first_of(&NETWORK_PATHS).ok_or(ModelError::MissingFile("ONNX file"))?,
        }))
    }

    /// Loads the model, after downloading it if the cache folder does not have it. The heavy work is done on other
    /// threads.
    pub async fn load(&self, environment: &Environment, report: impl Fn(Progress)) -> Result<Meaning, ModelError> {
        let cache = environment.cache_folder().map(|cache| cache.join("search"));
        let files = match self.0.clone() {
            Place::Folder { tokenizer, network } => {
                spawn_blocking(move || ModelFiles::read(&tokenizer, &network)).await??
            }
            Place::Hub(repository) => {
                let models = cache.as_ref().ok_or(ModelError::NoCacheFolder)?.join("models");
                repository.fetch(&models, environment, &report).await?
            }
        };
        let vectors = cache.map(|cache| cache.join("vectors").join(files.id()));
        spawn_blocking(move || Ok(Meaning::new(Box::new(OnnxEncoder::load(files)?), vectors)?)).await?
    }
}
