//! Named tokens: the file that holds them, and how a running gateway follows that file.

mod live;
mod store;

pub(crate) use self::live::LiveTokens;
pub use self::store::{StoredToken, TokenError, TokenStore};
