//! Makes a definition acceptable to strict clients, which reject a whole list over one odd entry.
//!
//! What the specification defines must have the shape that it gives. Everything else is left alone.

mod compilable;
mod definitions;
mod formats;
mod keywords;
mod references;
mod schema_ids;
mod shape;
mod tool_schemas;

pub use self::definitions::{Kind, Repaired, definition};
pub use self::schema_ids::SchemaIds;
