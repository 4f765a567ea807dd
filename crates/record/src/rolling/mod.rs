//! A rolling file: lines that many processes append at once, of which only the newest are kept.
//!
//! It is a folder of numbered segments, such as `000017.v1.jsonl`. A writer appends whole lines to the segment with the
//! highest number. If that is full, it begins the next one and deletes the oldest. The system keeps concurrent appends
//! apart and no file is ever renamed, so there is no lock that a suspended process could hold.

mod file;
mod reader;
#[cfg(test)]
mod tests;

pub use self::file::{Appended, Format, RollingFile};
pub use self::reader::Reader;
