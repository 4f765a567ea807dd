//! The file of named tokens. It holds a digest of each token, never the token.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use cordis_os::files::{self, Stamp};
use cordis_os::{Environment, folders};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::guard::Filter;
use crate::random::random_token;

const VERSION: u32 = 1;
const MAX_TOKENS: usize = 10_000;
const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_NAME_BYTES: usize = 64;
/// Lets people and secret scanners recognise a token.
const TOKEN_PREFIX: &str = "cordis_";

/// For how long a gateway lets known tokens in without looking at the file again. [`TokenStore::remove`] waits this
/// long, so no gateway accepts the token once that has returned.
pub(super) const FRESH_FOR: Duration = Duration::from_millis(20);

/// The user's named tokens.
#[derive(Debug, Clone)]
pub struct TokenStore {
    folder: PathBuf,
}

/// What is kept of a token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredToken {
    /// The name that the call record shows.
    pub name: String,
    /// What its holder may see.
    pub filter: Filter,
    #[serde(with = "hex_digest")]
    pub(super) sha256: [u8; 32],
}

/// An unknown member may be a restriction that a later version has added, so it is not passed over.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    version: u32,
    tokens: Vec<StoredToken>,
}

/// Why tokens cannot be read or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    /// The name has other characters than are allowed.
    #[error("a token's name has 1 to {MAX_NAME_BYTES} letters, digits or any of `_-.@`, and starts with no `-`")]
    InvalidName,
    /// A token has this name already.
    #[error("there is a token {0} already; to replace it, run `cordis-mcp token remove {0}` first")]
    Exists(String),
    /// No token has this name.
    #[error("there is no token {0}; `cordis-mcp token list` shows the names")]
    Unknown(String),
    /// The store is full.
    #[error("there is no room for more than {MAX_TOKENS} tokens, or {} MiB; remove some", MAX_FILE_BYTES >> 20)]
    Full,
    /// Somebody else could have added a token.
    #[error("others have access to {}; check the tokens in it, and run `chmod go=` on it", .0.display())]
    NotPrivate(PathBuf),
    /// The file is not as we have written it.
    #[error("{} is damaged ({cause}); restore it, or delete it and add the tokens again", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: serde_json::Error,
    },
    /// The file is of another version.
    #[error("{} has version {version}, which this cordis-mcp cannot read; upgrade it", path.display())]
    OtherVersion {
        /// The file.
        path: PathBuf,
        /// The version that it names.
        version: u32,
    },
    /// The system has refused.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
}

pub(super) fn digest_of(token: &str) -> [u8; 32] {
    // A token has 256 random bits, so it cannot be guessed from a fast hash without a salt.
    Sha256::digest(token).into()
}

fn is_valid_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.@".contains(&byte);
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed) && !name.starts_with('-')
}

impl TokenStore {
    /// The store in the user's state folder. `None` if there is no such folder.
    pub fn of(environment: &Environment) -> Option<Self> {
        Some(Self { folder: environment.state_folder()?.join("tokens") })
    }

    /// The file, which need not exist.
    pub fn path(&self) -> PathBuf {
        self.folder.join("tokens.json")
    }

    /// Makes a token, and returns its value. That cannot be had again.
    pub fn add(&self, name: &str, filter: Filter) -> Result<String, TokenError> {
        if !is_valid_name(name) {
            return Err(TokenError::InvalidName);
        }
        let value = [TOKEN_PREFIX, &random_token().map_err(|cause| self.io_error(cause))?].concat();
        self.change(|tokens| {
            if tokens.iter().any(|token| token.name == name) {
                return Err(TokenError::Exists(name.into()));
            }
            tokens.push(StoredToken { name: name.into(), filter, sha256: digest_of(&value) });
            Ok(())
        })?;
        Ok(value)
    }

    /// Removes a token. When this returns, running gateways refuse it.
    pub fn remove(&self, name: &str) -> Result<(), TokenError> {
        self.change(|tokens| {
            let position = tokens.iter().position(|token| token.name == name);
            tokens.remove(position.ok_or_else(|| TokenError::Unknown(cordis_secrets::text::safe_line(name)))?);
            Ok(())
        })?;
        std::thread::sleep(FRESH_FOR);
        Ok(())
    }

    /// All tokens, oldest first.
    pub fn list(&self) -> Result<Vec<StoredToken>, TokenError> {
        let file = match File::open(self.path()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened.map_err(|cause| self.io_error(cause))?,
        };
        if !folders::is_private(&self.folder) {
            return Err(TokenError::NotPrivate(self.folder.clone()));
        }
        if !files::is_private(&file.metadata().map_err(|cause| self.io_error(cause))?) {
            return Err(TokenError::NotPrivate(self.path()));
        }
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes).map_err(|cause| self.io_error(cause))?;
        self.parse(&bytes)
    }

    /// Reads the content of the file.
    #[doc(hidden)]
    pub fn parse(&self, bytes: &[u8]) -> Result<Vec<StoredToken>, TokenError> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |cause| TokenError::Damaged { path: self.path(), cause };
        let Head { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version != VERSION {
            return Err(TokenError::OtherVersion { path: self.path(), version });
        }
        let Content { tokens, .. } = serde_json::from_slice(bytes).map_err(damaged)?;
        let (mut names, mut digests) = (HashSet::new(), HashSet::new());
        if !tokens
            .iter()
            .all(|token| is_valid_name(&token.name) && names.insert(&token.name) && digests.insert(token.sha256))
        {
            return Err(damaged(serde::de::Error::custom("a name is not valid, or a token is there twice")));
        }
        Ok(tokens)
    }

    /// Changes whenever the file does. `None` if there is no file that can be looked at.
    pub(super) fn stamp(&self) -> Option<Stamp> {
        self.path().metadata().ok().as_ref().map(Stamp::of)
    }

    fn change(&self, edit: impl FnOnce(&mut Vec<StoredToken>) -> Result<(), TokenError>) -> Result<(), TokenError> {
        let lock = folders::lock_private(&self.folder).map_err(|cause| self.io_error(cause))?;
        let _lock = lock.ok_or_else(|| TokenError::NotPrivate(self.folder.clone()))?;
        let mut content = Content { version: VERSION, tokens: self.list()? };
        edit(&mut content.tokens)?;
        let bytes = serde_json::to_vec_pretty(&content).map_err(|cause| self.io_error(cause.into()))?;
        if content.tokens.len() > MAX_TOKENS || bytes.len() > MAX_FILE_BYTES {
            return Err(TokenError::Full);
        }
        files::replace_private(&self.path(), &bytes).map_err(|cause| self.io_error(cause))
    }

    fn io_error(&self, cause: io::Error) -> TokenError {
        TokenError::Io { path: self.path(), cause }
    }
}

mod hex_digest {
    use hex::FromHex;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(digest: &[u8; 32], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(digest))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<[u8; 32], D::Error> {
        FromHex::from_hex(String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_file_that_has_lost_bytes_never_lifts_a_restriction(start in 0..200_usize, length in 1..40_usize) {
            let globs = vec!["a".parse().unwrap()];
            let filter = Filter { only: globs.clone(), except: globs, is_read_only: true };
            let tokens = vec![StoredToken { name: "n".into(), filter, sha256: digest_of("t") }];
            let mut bytes = serde_json::to_vec(&Content { version: VERSION, tokens: tokens.clone() }).unwrap();
            let store = TokenStore { folder: PathBuf::new() };
            prop_assert_eq!(store.parse(&bytes).unwrap(), tokens);

            let lost: Vec<_> = bytes.drain(start.min(bytes.len())..(start + length).min(bytes.len())).collect();
            for token in store.parse(&bytes).unwrap_or_default() {
                // Without exactly this, the file is still one that we could have written.
                let is_whole_glob = lost == br#""a""#;
                prop_assert!(token.filter.is_read_only);
                prop_assert!(is_whole_glob || (token.filter.only.len(), token.filter.except.len()) == (1, 1));
            }
        }
    }
}
