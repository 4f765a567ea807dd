//! The tokens that a running gateway accepts. They follow the file, and a file that cannot be trusted has none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use cordis_os::files::Stamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::store::{FRESH_FOR, StoredToken, TokenError, TokenStore, digest_of};
use crate::guard::Token;

pub struct LiveTokens {
    store: TokenStore,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    by_digest: HashMap<[u8; 32], Arc<Token>>,
    /// Of the file that was last read, whether it was sound or not.
    stamp: Option<Stamp>,
    /// Whether that file was refused. Mending the mode of its folder does not change its stamp.
    was_refused: bool,
    checked: Option<Instant>,
    has_revoked: bool,
}

impl LiveTokens {
    pub fn new(store: TokenStore) -> Self {
        let tokens = Self { store, loaded: Mutex::default() };
        // A fault of the file is logged at the start, not at the first request.
        tokens.take_revocations();
        tokens
    }

    /// The token with this value. Fails only if the process lacks the resources to read the file just now.
    pub fn find(&self, value: &str) -> Result<Option<Arc<Token>>, TokenError> {
        let digest = digest_of(value);
        let mut loaded = self.loaded.lock();
        let is_fresh = loaded.checked.is_some_and(|checked| checked.elapsed() < FRESH_FOR);
        if let Some(token) = loaded.by_digest.get(&digest).filter(|_| is_fresh) {
            return Ok(Some(Arc::clone(token)));
        }
        self.follow_file(&mut loaded)?;
        Ok(loaded.by_digest.get(&digest).cloned())
    }

    /// Revokes the tokens that have left the file. Returns whether any has been revoked since the last call.
    pub fn take_revocations(&self) -> bool {
        let mut loaded = self.loaded.lock();
        if let Err(error) = self.follow_file(&mut loaded) {
            tracing::debug!("{error}");
        }
        std::mem::take(&mut loaded.has_revoked)
    }

    fn follow_file(&self, loaded: &mut Loaded) -> Result<(), TokenError> {
        // The time is taken first, so that a change just after the look at the file is not held to have been seen.
        let now = Instant::now();
        let stamp = self.store.stamp();
        let has_changed = stamp != loaded.stamp;
        let is_due_for_retry = loaded.was_refused && loaded.checked.is_none_or(|checked| now - checked >= FRESH_FOR);
        if has_changed || is_due_for_retry {
            let listed = self.store.list();
            match &listed {
                Err(TokenError::Io { cause, .. }) if cordis_os::is_resource_shortage(cause) => return listed.map(drop),
                Err(error) if has_changed => tracing::error!("no named token is accepted: {error}"),
                _ => {}
            }
            loaded.was_refused = listed.is_err();
            loaded.stamp = stamp;
            loaded.replace(listed.unwrap_or_default());
        } else if loaded.was_refused {
            return Ok(());
        }
        loaded.checked = Some(now);
        Ok(())
    }
}

impl Loaded {
    /// Tokens that have not changed keep their sessions.
    fn replace(&mut self, tokens: Vec<StoredToken>) {
        let mut before = std::mem::take(&mut self.by_digest);
        for StoredToken { name, filter, sha256: digest } in tokens {
            let is_unchanged = before.get(&digest).is_some_and(|known| *known.name == name && known.filter == filter);
            let kept = if is_unchanged { before.remove(&digest) } else { None };
            let token = kept.unwrap_or_else(|| {
                Arc::new(Token { name: name.into(), digest, filter, revoked: CancellationToken::new() })
            });
            self.by_digest.insert(digest, token);
        }
        for token in before.into_values() {
            tracing::info!("the token {} has ended, and so have its sessions and streams", token.name);
            token.revoked.cancel();
            self.has_revoked = true;
        }
    }
}
