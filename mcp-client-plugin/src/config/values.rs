//! Kinds of value that several fields of a config have.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Longer times are shortened to this, about 30 years, so that adding one to a clock cannot overflow.
const MAX_MILLIS: f64 = 1e12;

/// What an editor accepts in a text field.
#[cfg(test)]
#[derive(schemars::JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub enum Scalar {
    Text(String),
    Number(f64),
    Boolean(bool),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "f64", into = "u64")]
#[cfg_attr(test, schemars(extend("minimum" = 1)))]
pub struct Millis(pub Duration);

impl TryFrom<f64> for Millis {
    type Error = &'static str;

    fn try_from(millis: f64) -> Result<Self, Self::Error> {
        if millis >= 1.0 {
            Ok(Self(Duration::from_millis(millis.min(MAX_MILLIS) as u64)))
        } else {
            Err("must be at least 1 millisecond")
        }
    }
}

impl From<Millis> for u64 {
    fn from(millis: Millis) -> Self {
        millis.0.as_millis() as Self
    }
}
