//! Gets the values of a row's `${credential:NAME}`: from the secret store, a command or the environment.

mod command;
mod resolver;

pub use self::resolver::Resolver;
