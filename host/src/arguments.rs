use std::str::FromStr;

use serde::Serialize;
use serde::de::IgnoredAny;

/// The arguments of a call: a JSON object, kept as text so that numbers and key order reach the tool as they are.
///
/// ```
/// use cordis_host::Arguments;
///
/// assert_eq!(Arguments::new(&serde_json::json!({"n": 1})).unwrap().as_str(), r#"{"n":1}"#);
/// assert!("[1]".parse::<Arguments>().is_err());
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Arguments(String);

/// Arguments are not a JSON object.
#[derive(Debug, thiserror::Error)]
pub enum ArgumentsError {
    /// They are not JSON.
    #[error("the arguments are not valid JSON: {0}")]
    Syntax(String),
    /// They are another kind of value.
    #[error("the arguments must be a JSON object")]
    NotAnObject,
}

impl Arguments {
    /// Serialises a struct or a map.
    pub fn new(value: &impl Serialize) -> Result<Self, ArgumentsError> {
        Self::of_json(serde_json::to_string(value).map_err(|error| ArgumentsError::Syntax(error.to_string()))?)
    }

    fn of_json(json: String) -> Result<Self, ArgumentsError> {
        if json.starts_with('{') { Ok(Self(json)) } else { Err(ArgumentsError::NotAnObject) }
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn into_json(self) -> String {
        self.0
    }
}

/// No arguments: `{}`.
impl Default for Arguments {
    fn default() -> Self {
        Self("{}".into())
    }
}

impl FromStr for Arguments {
    type Err = ArgumentsError;

    fn from_str(json: &str) -> Result<Self, ArgumentsError> {
        serde_json::from_str::<IgnoredAny>(json).map_err(|error| ArgumentsError::Syntax(error.to_string()))?;
        Self::of_json(json.trim().into())
    }
}
