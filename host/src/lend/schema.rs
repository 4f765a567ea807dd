//! The JSON Schema validator that the host lends to plugins.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::RStr;
use host_abi::raw;
use jsonschema::json::JsonText;
use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

pub(super) fn compile(source: &str) -> Result<raw::SchemaRef, String> {
    let validator = catching_panics(|| build(source, |_| {}))?;
    Ok(raw::SchemaRef::from_value(Schema { validator, source: source.into(), locator: OnceLock::new() }, TD_Opaque))
}

/// The validator is built without the features that fetch files or URLs.
fn build(source: &str, adapt: impl FnOnce(&mut Value)) -> Result<Validator<JsonText>, String> {
    let mut schema = serde_json::from_str(source).map_err(|error| error.to_string())?;
    adapt(&mut schema);
    let options = jsonschema::options_for::<JsonText>().should_validate_formats(false);
    options.build(&schema).map_err(|error| error.to_string())
}

struct Schema {
    validator: Validator<JsonText>,
    source: String,
    /// Finds where a value is wrong. The validator would explain each branch of each union on the way, and in a recursive
    /// schema that takes time and memory which multiply with each level of the value.
    locator: OnceLock<Option<Validator<JsonText>>>,
}

impl raw::SchemaApi for Schema {
    fn check(&self, json: RStr<'_>) -> raw::Outcome<()> {
        let checked = catching_panics(|| {
            // Valid JSON can be beyond the validator's limits, as 1e999 is. What has not been checked must not pass.
            let document = JsonText::parse(json.as_bytes())
                .map_err(|error| format!("at the top: the value cannot be checked: {error}"))?;
            if self.validator.is_valid(document.root()) {
                return Ok(());
            }
            let has_conditions = !matches!(self.validator.draft(), Draft::Draft4 | Draft::Draft6);
            let locator = self
                .locator
                .get_or_init(|| build(&self.source, |schema| silence_branches(schema, has_conditions)).ok());
            let error = locator.as_ref().and_then(|locator| locator.validate(document.root()).err());
            let error = error.ok_or("at the top")?;
            let path = error.instance_path().as_str();
            Err(format!("at {}: {}", if path.is_empty() { "the top" } else { path }, error.masked()))
        });
        checked.map_err(Into::into).into()
    }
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

/// Schemas come from servers, and a panic over one must not cross the ABI.
fn catching_panics<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("the schema validator failed".into()))
}
