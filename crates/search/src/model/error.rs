//! Why there is no model.

use std::io;
use std::path::PathBuf;

use cordis_http::StatusCode;

use super::wordpiece::TokenizerError;
use crate::meaning::EncodeError;

/// Why a model cannot be had or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each variant means")]
pub enum ModelError {
    #[error(
        "it is neither a folder nor the name of a model on Hugging Face, such as OWNER/MODEL or OWNER/MODEL@REVISION"
    )]
    UnknownSource,
    #[error("it has no {0}; a model needs tokenizer.json, and an ONNX export such as onnx/model.onnx")]
    MissingFile(&'static str),
    #[error("there is no such folder, and {host} has no such public model (it answers {status})")]
    NotOnHub { host: String, status: StatusCode },
    #[error("there is no folder to keep it in; set HOME or XDG_CACHE_HOME")]
    NoCacheFolder,
    #[error("it has not been downloaded yet, and HF_HUB_OFFLINE is set")]
    Offline,
    #[error("HF_ENDPOINT is not an http or https URL")]
    InvalidEndpoint,
    #[error("the download from {host} has failed: {cause}")]
    Network { host: String, cause: String },
    #[error("{host} answers {status}")]
    Status { host: String, status: StatusCode },
    #[error("{host} redirects in a circle, from https to http, or to no valid address")]
    BadRedirect { host: String },
    #[error("one of its files is larger than {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("the downloaded {0} does not have the expected checksum, so it is not used")]
    WrongChecksum(String),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("its tokenizer.json cannot be used: {0}")]
    Tokenizer(TokenizerError),
    #[error("its ONNX file cannot be loaded: {0}")]
    Onnx(rten::LoadError),
    #[error("its inputs are not those of a text encoder: input_ids, and at most attention_mask and token_type_ids")]
    UnknownInputs,
    #[error(transparent)]
    Encode(#[from] EncodeError),
    #[error("loading it has ended abruptly: {0}")]
    Aborted(#[from] tokio::task::JoinError),
}

impl ModelError {
    /// Whether a later attempt may succeed without a change of the settings.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Network { .. } | Self::File { .. } => true,
            Self::Status { status, .. } => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            _ => false,
        }
    }

    pub(super) fn of_file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }
}
