//! Why a request has failed.

use std::error::Error as StdError;
use std::io;

use cordis_os::{is_caused_by_shortage, is_resource_shortage};

pub(crate) type Cause = Box<dyn StdError + Send + Sync>;

/// Each message is one line without the URL, which may hold a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL is malformed.
    #[error("the URL is not valid: {0}")]
    Url(Cause),
    /// The URL is of another kind.
    #[error("the URL is neither http nor https")]
    Scheme,
    /// Holds the variable's name. Its value may contain a password.
    #[error("{0} is not the URL of an http, https, socks4 or socks5 proxy")]
    InvalidProxy(&'static str),
    /// Nothing has been sent, and [`cordis_os::describes_shortage`] holds for the message.
    #[error("this host lacks the resources to connect: {}", first_cause(&**.0))]
    Shortage(Cause),
    /// Nothing has been sent.
    #[error("cannot connect: {}", with_advice(first_cause(&**.0)))]
    Connect(Cause),
    /// The request may have reached the server.
    #[error("{}", first_cause(.0))]
    Transfer(hyper::Error),
    /// The body is not compressed as its header says.
    #[error("the response cannot be decompressed: {0}")]
    Decode(io::Error),
}

impl Error {
    pub(crate) fn of_connecting(cause: Cause) -> Self {
        if is_caused_by_shortage(&*cause) {
            return Self::Shortage(cause);
        }
        // Without descriptors, name lookup and the trust store fail with errors that do not say so. A pipe takes two,
        // as reading the trust store during a handshake does.
        match io::pipe() {
            Err(shortage) if is_resource_shortage(&shortage) => Self::Shortage(shortage.into()),
            _ => Self::Connect(cause),
        }
    }

    /// Whether no connection could be made.
    pub fn is_connect(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Shortage(_))
    }
}

/// The errors that wrap it only say in which layer it has happened.
fn first_cause(mut error: &dyn StdError) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

fn with_advice(cause: String) -> String {
    // This is how rustls reports an answer in plain HTTP.
    if cause.contains("InvalidContentType") { cause + "; it does not speak TLS, so try http://" } else { cause }
}
