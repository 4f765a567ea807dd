//! Makes text safe to show: without secrets, and without control characters.

mod known;
mod printable;

pub use self::known::{conceal, redact, redact_definition, safe_line};
pub use self::printable::{is_unprintable, printable};
