//! The `login` and `logout` commands, which write and remove the token file that a running row reads.

mod authorization;
mod callback;
mod discovery;
mod error;
mod flow;
mod logout;
mod metadata;
mod registration;

pub use self::flow::login;
pub use self::logout::logout;
