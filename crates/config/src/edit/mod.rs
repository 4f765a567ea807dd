//! Edits the text of a config, and leaves all else in it as it was typed.
//!
//! `layout` finds where each value is written, `splice` changes the text there, and `rows` chooses the change that
//! has the wanted effect on the composed rows. `append` adds rows.

mod append;
mod layout;
mod rows;
mod splice;

pub use self::append::{append_rows, is_json};
pub use self::rows::{Change, EditError, NewText, RowEditor};
