//! The token source: a running row's [`Keeper`] reads its tokens from the token file, and renews them.
//!
//! The `login` module gets the first tokens. The two share only the token file, so they may be in different processes.

pub mod challenge;
pub mod client;
pub mod grant;
mod keeper;
pub mod store;
pub mod web;

pub use self::keeper::{Keeper, Token};
