//! What is pinned of one row.

use mcp_wire::protocol::kind;
use serde::{Deserialize, Serialize};

use crate::definition::{Definition, Definitions, Verdict};
use crate::{handshake, prompts};

/// The kinds of a row's entries that pins cover, besides its tools. Resources are data, and change all the time.
pub const PINNED_KINDS: [&str; 2] = [kind::SERVER, kind::PROMPT];

/// All text of a row that a model reads before it has asked for anything.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pins {
    /// Its instructions, title and description.
    pub about: Definition,
    /// Its tools, without those that the row's filters leave out.
    pub tools: Definitions,
    /// Its prompts.
    pub prompts: Definitions,
}

impl Default for Pins {
    fn default() -> Self {
        Self { about: Definition::new("{}"), tools: Definitions::new(), prompts: Definitions::new() }
    }
}

impl Pins {
    /// Pins an entry of one of the [`PINNED_KINDS`].
    pub fn add_entry(&mut self, kind: &str, name: &str, fields: &str) {
        match kind {
            kind::SERVER => self.about = Definition::new(&handshake::texts(fields)),
            _ => _ = self.prompts.insert(name.into(), Definition::new(fields)),
        }
    }

    /// The fields to show for an entry of one of the [`PINNED_KINDS`]. `None` if it is not to be listed.
    pub fn show_entry(&self, kind: &str, fields: &str) -> Option<String> {
        match kind {
            kind::SERVER => Some(handshake::with_texts(fields, &self.about)),
            _ => prompts::show(&self.prompts, fields),
        }
    }

    /// Takes over each of the `earlier` definitions that means the same, so that a server which writes its keys in a
    /// random order does not change the file.
    pub fn keep_spelling_of(&mut self, earlier: &Self) {
        for (present, earlier) in [(&mut self.tools, &earlier.tools), (&mut self.prompts, &earlier.prompts)] {
            for (name, definition) in present {
                if let Some(pinned) = earlier.get(name)
                    && pinned.judge(&definition.to_json()) == Verdict::Equivalent
                {
                    *definition = pinned.clone();
                }
            }
        }
    }
}

/// What a caller is told about a tool or prompt that is not as it was pinned. It has none of the server's new text.
pub fn refusal(row: &str, noun: &str, name: &str) -> String {
    format!(
        "refused: the {noun} {name} of {row} is not as it was pinned; the user can review the change with `cordis-mcp \
         pin --check {row}`, and accept it with `cordis-mcp pin {row}`"
    )
}
