//! The two files of a model.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::error::ModelError;

pub const TOKENIZER_PATH: &str = "tokenizer.json";
/// Where a repository or a folder may have its network, in order of preference. A quantized one is a quarter of the
/// size, and faster.
pub const NETWORK_PATHS: [&str; 4] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];
pub const MAX_FILE_BYTES: u64 = 512 << 20;

pub struct ModelFiles {
    pub tokenizer: Content,
    pub network: Content,
}

/// What a file holds.
pub struct Content {
    pub bytes: Vec<u8>,
    /// In hexadecimal.
    pub sha256: String,
}

impl Content {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { sha256: hex::encode(Sha256::digest(&bytes)), bytes }
    }

    pub fn read(path: &Path) -> Result<Self, ModelError> {
        let mut file = File::open(path).map_err(ModelError::of_file(path))?;
        if file.metadata().map_err(ModelError::of_file(path))?.len() > MAX_FILE_BYTES {
            return Err(ModelError::TooLarge(MAX_FILE_BYTES));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(ModelError::of_file(path))?;
        Ok(Self::new(bytes))
    }
}

impl ModelFiles {
    pub fn read(tokenizer: &Path, network: &Path) -> Result<Self, ModelError> {
        Ok(Self { tokenizer: Content::read(tokenizer)?, network: Content::read(network)? })
    }

    /// A name that no other model has.
    pub fn id(&self) -> String {
        format!("{:.16}{:.16}", self.network.sha256, self.tokenizer.sha256)
    }
}
