//! The part of a text that an edit has changed.

use serde::{Deserialize, Serialize};

/// How many places are tried. Entries that were alike give the same hunk.
const MAX_PLACES: usize = 8;

/// What stood between the unchanged start and the unchanged end of a text.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hunk {
    before: String,
    after: String,
}

impl Hunk {
    pub fn between(before: &str, after: &str) -> Self {
        let head = common_bytes(before.chars(), after.chars());
        let (before, after) = (&before[head..], &after[head..]);
        let tail = common_bytes(before.chars().rev(), after.chars().rev());
        Self { before: before[..before.len() - tail].into(), after: after[..after.len() - tail].into() }
    }

    /// `text` with the edit taken back, once for each place where it may have been made. The last comes first, as
    /// entries are edited from the top and taken back in the opposite order.
    pub fn reversals(&self, text: &str) -> impl Iterator<Item = String> {
        let places = text.rmatch_indices(&self.after).take(MAX_PLACES);
        places.map(|(start, found)| [&text[..start], &self.before, &text[start + found.len()..]].concat())
    }
}

fn common_bytes(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).map(|(one, _)| one.len_utf8()).sum()
}
