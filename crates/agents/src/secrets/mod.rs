//! Keeps the secrets that are written into a server's texts out of the rows that it becomes.

mod find;
mod harmless;
mod replace;

pub use self::find::has_secret;
pub use self::replace::{move_secrets, replace_secrets, with_stored_values};
