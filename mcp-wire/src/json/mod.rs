//! Reads and edits JSON text without building a tree.

pub(crate) mod edit;
pub(crate) mod object;
mod read;

pub use self::edit::{contains, get, items, list, map_items, map_strings, map_strings_and_numbers, set};
pub use self::read::{Cursor, JsonError, escape, inside_braces, members, mend_surrogates, quote, unquote};
