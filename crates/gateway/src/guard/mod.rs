//! Decides what a narrowed view keeps, and what belongs to which token. Whatever it cannot decide is left out.
//!
//! This module only decides. A `View` applies it to the lists, and the handlers take their tools, prompts and rows from
//! the view.

mod filter;
mod rules;
mod spelling;
mod task_owners;
mod token;

pub use self::filter::{Filter, Glob, GlobError};
pub use self::rules::{Guard, is_read_only};
pub use self::spelling::{is_respelled_method, remove_other_spellings};
pub use self::task_owners::TaskOwners;
pub use self::token::Token;
