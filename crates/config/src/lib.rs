//! Turns config files and a given environment into a flat list of rows, and edits those files.
//!
//! [`parse`] reads YAML into [`Node`]s. A [`Composer`] applies overlays and mounts includes, reading files through
//! [`Sources`]. An [`Evaluator`] gives the values of `!!js` expressions. [`append_rows`] and a
//! [`RowEditor`] edit a file's text.
//! The [`TrustStore`] says which projects may add rows, and gives a [`Snapshot`] of the bytes that it has checked.
//!
//! Nothing here reads or changes the environment or the working folder of the process.

mod compose;
mod edit;
mod emit;
mod entry;
mod error;
mod expression;
mod file;
mod json;
mod location;
mod mask;
mod node;
mod patch;
mod schema;
mod sources;
mod stamps;
mod trust;
mod yaml;

pub use crate::compose::{Composer, Spec};
pub use crate::edit::{Change, EditError, NewText, RowEditor, append_rows, is_json};
pub use crate::emit::to_yaml;
pub use crate::entry::Entry;
pub use crate::error::ConfigError;
pub use crate::expression::{Evaluator, ExpressionError};
pub use crate::file::{decode_text, read_bytes, read_text};
pub use crate::json::{JsonForms, to_json};
pub use crate::location::Location;
pub use crate::mask::mask_by_name;
pub use crate::node::{Member, Node, Value};
pub use crate::schema::row_schema;
pub use crate::sources::Sources;
pub use crate::stamps::{Stamp, Stamps};
pub use crate::trust::{Edit, PROJECT_FILE, Snapshot, Standing, TrustError, TrustStore};
pub use crate::yaml::parse;
