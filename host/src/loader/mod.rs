//! Reads the config and has each row's plugin inspect it. Starts nothing.

mod load;
mod locks;
mod mask;
mod merge;
mod project;
pub(crate) mod row;
mod settings;

pub(crate) use self::load::Loader;
pub use self::locks::read_lock;
pub(crate) use self::row::{Recipe, Row};
