//! A named token, as a running gateway knows it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::filter::Filter;

pub struct Token {
    pub name: Arc<str>,
    /// The SHA-256 of its value. A token that is added again under the same name has another.
    pub digest: [u8; 32],
    pub filter: Filter,
    /// Ends all that was begun with the token.
    pub revoked: CancellationToken,
}
