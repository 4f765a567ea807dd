//! Checks JSON text against a JSON Schema, and says where it is wrong.
//!
//! The validator is generic, so most of its code is compiled in the crate that uses it. It is used only here, so that
//! the release profile can optimise that code for size.

use std::sync::OnceLock;

use jsonschema::json::JsonText;
use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

/// Why a schema cannot be used, or a value does not pass. No message quotes the value.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The schema is not valid, or refers to a file or URL.
    #[error("{0}")]
    Schema(String),
    /// The value is beyond the validator's limits, as 1e999 is. What has not been checked must not pass.
    #[error("at the top: the value cannot be checked: {0}")]
    Unchecked(String),
    /// The value does not match the schema.
    #[error("at {}: {reason}", if path.is_empty() { "the top" } else { path })]
    Mismatch {
        /// A JSON Pointer into the value.
        path: String,
        /// The rule that is broken there.
        reason: String,
    },
}

/// A compiled schema.
pub struct Schema {
    validator: Validator<JsonText>,
    source: String,
    /// Finds where a value is wrong. The validator would explain each branch of each union on the way, and in a recursive
    /// schema that takes time and memory which multiply with each level of the value.
    locator: OnceLock<Option<Validator<JsonText>>>,
}

impl Schema {
    /// Compiles a schema from its JSON text. Nothing is fetched, and `format` is not checked.
    pub fn compile(source: &str) -> Result<Self, Error> {
        Ok(Self { validator: build(source, |_| {})?, source: source.into(), locator: OnceLock::new() })
    }

    /// Checks a value, given as JSON text.
    pub fn check(&self, json: &str) -> Result<(), Error> {
        let document = JsonText::parse(json.as_bytes()).map_err(|error| Error::Unchecked(error.to_string()))?;
        if self.validator.is_valid(document.root()) {
            return Ok(());
        }
        let has_conditions = !matches!(self.validator.draft(), Draft::Draft4 | Draft::Draft6);
        let locator =
            self.locator.get_or_init(|| build(&self.source, |schema| silence_branches(schema, has_conditions)).ok());
        let (path, reason) = match locator.as_ref().and_then(|locator| locator.validate(document.root()).err()) {
            Some(error) => (error.instance_path().as_str().into(), error.masked().to_string()),
            None => (String::new(), "the value does not match".into()),
        };
        Err(Error::Mismatch { path, reason })
    }
}

/// The validator is built without the features that fetch files or URLs.
fn build(source: &str, adapt: impl FnOnce(&mut Value)) -> Result<Validator<JsonText>, Error> {
    let mut schema = serde_json::from_str(source).map_err(|error| Error::Schema(error.to_string()))?;
    adapt(&mut schema);
    let options = jsonschema::options_for::<JsonText>().should_validate_formats(false);
    options.build(&schema).map_err(|error| Error::Schema(error.to_string()))
}

/// Wraps each branch of a union in a schema that means the same, but gives no reasons.
fn silence_branches(schema: &mut Value, has_conditions: bool) {
    let members = match schema {
        Value::Object(members) => members,
        Value::Array(items) => {
            for item in items {
                silence_branches(item, has_conditions);
            }
            return;
        }
        _ => return,
    };
    for (key, member) in members {
        silence_branches(member, has_conditions);
        match member {
            Value::Array(branches) if UNIONS.contains(&key.as_str()) => {
                for branch in branches {
                    // `not` would hide from `unevaluatedProperties` what the branch has matched.
                    *branch = if has_conditions {
                        json!({"if": branch.take(), "else": false})
                    } else {
                        json!({"not": {"not": branch.take()}})
                    };
                }
            }
            // A pointer into a branch must now pass through its wrapper.
            Value::String(pointer) if key == "$ref" => {
                let mut steps: Vec<_> = pointer.split('/').map(String::from).collect();
                for at in 1..steps.len() {
                    if UNIONS.contains(&steps[at - 1].as_str()) && steps[at].parse::<usize>().is_ok() {
                        steps[at].push_str(if has_conditions { "/if" } else { "/not/not" });
                    }
                }
                *pointer = steps.join("/");
            }
            _ => {}
        }
    }
}
