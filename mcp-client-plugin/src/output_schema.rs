//! Checks a result's `structuredContent` against its tool's `outputSchema`.

use std::borrow::Cow;
use std::sync::OnceLock;

use host_abi::{Refusal, Runtime, Schema};
use mcp_wire::json;

use crate::excerpt::excerpt;

/// The deepest nesting that the host's validator reads.
const MAX_DEPTH: usize = 127;
/// The keywords for which the largest 64-bit float is no fair substitute for a larger number.
const EXACT_KEYWORDS: [&str; 2] = ["multipleOf", "uniqueItems"];
const SLOW_RESULT_BYTES: usize = 2 << 20;
const SLOW_SCHEMA_BYTES: usize = 64 << 10;

pub struct OutputSchema {
    source: String,
    /// Compiled on first use.
    compiled: OnceLock<Result<Schema, Refusal>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("the result does not match the tool's outputSchema {}", excerpt(&.0.to_string()))]
    Content(Refusal),
    #[error("the tool declares an outputSchema, but its result has no structuredContent")]
    NoContent,
}

/// Why a result cannot be checked.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the schema does not compile: {}", excerpt(&.0.to_string()))]
    Schema(Refusal),
    #[error("the result is nested deeper than {MAX_DEPTH} levels")]
    Depth,
    #[error("the result has a number that is too large for a 64-bit float")]
    Number,
}

pub enum Outcome {
    Valid,
    Invalid(Mismatch),
    Unchecked(Obstacle),
}

impl OutputSchema {
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), compiled: OnceLock::new() }
    }

    /// Whether a check of this many bytes could hold up other rows. With a large schema it is the compiling that does.
    pub fn is_slow_for(&self, bytes: usize) -> bool {
        bytes >= SLOW_RESULT_BYTES || self.source.len() >= SLOW_SCHEMA_BYTES
    }

    pub fn check(&self, structured: Option<&str>, runtime: &Runtime) -> Outcome {
        let schema = match self.compiled.get_or_init(|| runtime.compile_schema(&self.source)) {
            Ok(schema) => schema,
            Err(why) => return Outcome::Unchecked(Obstacle::Schema(why.clone())),
        };
        let Err(refusal) = schema.check(structured.unwrap_or("null")) else { return Outcome::Valid };
        let Some(structured) = structured else { return Outcome::Invalid(Mismatch::NoContent) };
        // The validator also refuses valid JSON that it cannot read. That is rare, so it is only looked for now.
        let needs_exact_numbers = EXACT_KEYWORDS.iter().any(|keyword| self.source.contains(keyword));
        let checked = match within_validator_limits(structured, needs_exact_numbers) {
            Ok(Cow::Borrowed(_)) => Err(refusal),
            Ok(Cow::Owned(substitute)) => schema.check(&substitute),
            Err(obstacle) => return Outcome::Unchecked(obstacle),
        };
        checked.map_or_else(|refusal| Outcome::Invalid(Mismatch::Content(refusal)), |()| Outcome::Valid)
    }
}

/// Valid JSON in a form that the validator reads: with U+FFFD for half a surrogate pair, and the largest float for a
/// larger number. It is borrowed if nothing had to change.
fn within_validator_limits(json: &str, needs_exact_numbers: bool) -> Result<Cow<'_, str>, Obstacle> {
    let mut substitute = String::new();
    let mut copied = 0;
    let mut depth = 0_usize;
    let mut position = 0;
    while let Some(byte) = json.as_bytes().get(position) {
        let rest = &json[position..];
        let mut length = 1;
        match byte {
            b'"' => length = string_length(rest),
            b'[' | b'{' if depth == MAX_DEPTH => return Err(Obstacle::Depth),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'0'..=b'9' => {
                length = rest.bytes().take_while(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte)).count();
                if rest[..length].parse().is_ok_and(f64::is_infinite) {
                    if needs_exact_numbers {
                        return Err(Obstacle::Number);
                    }
                    substitute.push_str(&json[copied..position]);
                    substitute.push_str(&format!("{:e}", f64::MAX));
                    copied = position + length;
                }
            }
            _ => {}
        }
        position += length;
    }
    let json = if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(substitute + &json[copied..]) };
    Ok(json::mend_surrogates(&json).map_or(json, |mended| String::from_utf8_lossy(&mended).into_owned().into()))
}

/// The length of the JSON string with which `json` starts, with its quotes.
fn string_length(json: &str) -> usize {
    let mut length = 1;
    while let Some(byte) = json.as_bytes().get(length) {
        match byte {
            b'"' => return length + 1,
            b'\\' => length += 2,
            _ => length += 1,
        }
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_what_the_validator_cannot_read_changes(text in r#"(1e999|[\["\\é{]){0,9}"#, depth in 120..135_usize) {
            let nested = |inside: &str| format!("{}{},{inside}{}", "[".repeat(depth), json!(text), "]".repeat(depth));
            let plain = nested("-1.5e3");
            let is_readable = serde_json::from_str::<Value>(&plain).is_ok();
            let expected = if is_readable { Ok(Cow::Borrowed(&*plain)) } else { Err(Obstacle::Depth) };
            prop_assert_eq!(within_validator_limits(&plain, true), expected);
            if is_readable {
                let odd = nested(r#"-1E+999,"\ud83d""#);
                let expected = nested(r#"-1.7976931348623157e308,"\ufffd""#);
                prop_assert_eq!(within_validator_limits(&odd, false), Ok(expected.into()));
                prop_assert_eq!(within_validator_limits(&odd, true), Err(Obstacle::Number));
            }
        }
    }
}
