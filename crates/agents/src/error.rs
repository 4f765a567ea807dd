//! Why a file cannot be imported, a server cannot become a row, or a config cannot be written.

#![allow(missing_docs, reason = "each variant's message says what it means")]

use std::io;
use std::num::ParseIntError;
use std::path::PathBuf;

use cordis_config::{ConfigError, TrustError};

/// The limit on the servers of a file, and on the variables or headers of a server.
pub const MAX_ENTRIES: usize = 1000;

/// A fault of a client's whole file.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("line {line} is not valid {language}: {cause}")]
    Syntax { line: usize, language: &'static str, cause: String },
    #[error("it starts with Markdown's ```; remove that line and the closing one")]
    MarkdownFence,
    #[error("it has `{0}` twice; merge them")]
    RepeatedSection(&'static str),
    #[error("it must hold an object with `{0}`")]
    NotAnObject(&'static str),
    #[error("`{0}` must map names to servers")]
    InvalidSection(&'static str),
    #[error("it refers to {}: {cause}", file.display())]
    Referenced { file: PathBuf, cause: Box<Self> },
    #[error("it has more than {MAX_ENTRIES} servers")]
    TooManyServers,
    #[error("it has more than {MAX_ENTRIES} references to files")]
    TooManyFiles,
}

/// A fault of one server. No message repeats a value, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("it is cordis-mcp itself, which must not serve its own tools")]
    OwnGateway,
    #[error("{0}")]
    NotAServer(&'static str),
    #[error("{0}")]
    DefinedElsewhere(&'static str),
    #[error("its entry is not an object")]
    NotAnObject,
    #[error("`{field}` must {expected}")]
    WrongType { field: String, expected: &'static str },
    #[error("the transport {0} is not supported")]
    UnsupportedTransport(String),
    #[error("it has no `command`")]
    NoCommand,
    #[error("it has neither `command` nor `url`")]
    NoAddress,
    #[error("its command is empty")]
    EmptyCommand,
    #[error("its URL must start with http:// or https://")]
    UnsupportedUrl,
    #[error("its callback port: {0}")]
    InvalidCallbackPort(ParseIntError),
    #[error("a variable's name cannot be empty or hold `=`")]
    InvalidVariableName,
    #[error("a header's name cannot hold spaces, colons or the like")]
    InvalidHeaderName,
    #[error("the header {0} cannot hold a line break or another control character")]
    InvalidHeaderValue(String),
    #[error("it has more than {MAX_ENTRIES} {0}")]
    TooMany(&'static str),
}

impl ServerError {
    /// Whether nothing is lost without a row for this entry.
    pub fn is_skip(&self) -> bool {
        matches!(self, Self::OwnGateway | Self::NotAServer(_))
    }
}

/// Why nothing was added to a config.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(transparent)]
    Secrets(#[from] cordis_secrets::store::StoreError),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is read-only")]
    ReadOnly,
    #[error("another program has changed it meanwhile; try again")]
    ChangedMeanwhile,
    #[error("there is no home folder to keep a secret or a private row in")]
    NoHome,
    #[error("cannot keep a private row in {}: {cause}", folder.display())]
    PrivateRow { folder: PathBuf, cause: io::Error },
}
