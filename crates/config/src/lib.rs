//! Reads config files: YAML with `!!js` expressions, composed from rows, groups, includes and patches.

#![allow(missing_docs)]

mod append;
mod compose;
mod emit;
mod engine;
mod entry;
mod error;
mod expression;
mod mask;
mod node;
mod patch;
mod source;
mod yaml;

pub use crate::append::{append_rows, is_json};
pub use crate::compose::{Composer, Spec};
pub use crate::emit::to_yaml;
pub use crate::entry::{Entry, row_schema};
pub use crate::error::{ConfigError, Location};
pub use crate::expression::Evaluator;
pub use crate::mask::mask_by_name;
pub use crate::node::{Member, Node, Value};
pub use crate::source::read_text;
pub use crate::source::{Sources, Stamp, Stamps};
pub use crate::yaml::parse;
