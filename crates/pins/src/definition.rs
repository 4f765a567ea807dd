//! One pinned tool or prompt, and whether a server still says the same.

use std::borrow::Cow;
use std::collections::BTreeMap;

use cordis_secrets::text::redact_definition;
use mcp_wire::{Object, json};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::layout;

/// A JSON object with all fields of a definition but its name.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Definition(Box<RawValue>);

/// By the names that the server itself uses.
pub type Definitions = BTreeMap<String, Definition>;

/// How a server's present definition compares with the pinned one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It is the same text, apart from white space, escapes and the user's own secrets.
    Same,
    /// It means the same, but is written in another way, such as in another order. The pinned text is to be shown,
    /// because a repeated key could hide something in the other.
    Equivalent,
    /// It is another definition.
    Changed,
}

impl Definition {
    /// Takes a checked JSON object. Known secrets are masked, so that the lock file is fit to commit.
    pub fn new(json: &str) -> Self {
        let mut fields = Object::parse(json);
        fields.remove("name");
        Self(RawValue::from_string(masked(&fields.to_json())).unwrap_or_default())
    }

    /// On one line.
    pub fn to_json(&self) -> String {
        layout::compact(self.0.get())
    }

    /// Compares with a checked JSON object that has no name.
    pub fn judge(&self, present: &str) -> Verdict {
        let pinned = self.to_json();
        // Most servers write compact JSON, and most definitions hold no secret.
        if present == pinned {
            return Verdict::Same;
        }
        let forms = [layout::compact(present), masked(present)];
        let parse = |json: &str| serde_json::from_str::<Value>(json).ok();
        if forms.contains(&pinned) {
            Verdict::Same
        } else if parse(&pinned)
            .is_some_and(|pinned| forms.iter().filter_map(|form| parse(form)).any(|form| form == pinned))
        {
            Verdict::Equivalent
        } else {
            Verdict::Changed
        }
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get() || self.to_json() == other.to_json()
    }
}

impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let mut cursor = json::Cursor::new(json.get());
        // The cursor also refuses what is nested too deeply for a message.
        if !cursor.at_object() || cursor.skip().is_err() {
            return Err(de::Error::custom("a definition must be a JSON object"));
        }
        Ok(Self(json))
    }
}

fn masked(json: &str) -> String {
    let mask = |text: &str| match redact_definition(text) {
        Cow::Owned(masked) => Some(masked),
        Cow::Borrowed(_) => None,
    };
    layout::compact(&json::map_strings(json, mask))
}
