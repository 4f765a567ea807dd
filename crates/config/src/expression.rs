//! Evaluates `!!js` expressions, and says what went wrong without showing a secret.

use std::time::Duration;

use cordis_secrets::credentials::secrets_in;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::{Engine, EngineError};
use cordis_secrets::text::conceal;

const TIME_LIMIT: Duration = Duration::from_secs(1);
/// After this many expressions have run out of time, the rest of a load gets a twentieth of it.
const PATIENCE: u32 = 2;

/// Serves one load of the config. The engine is made when the first expression is met.
#[derive(Default)]
pub struct Evaluator {
    engine: Option<Engine>,
    timeouts: u32,
}

#[derive(Deserialize)]
struct Report {
    read: Vec<String>,
    json: Option<String>,
    error: Option<String>,
    #[serde(default)]
    unset: Vec<String>,
}

impl Evaluator {
    /// The value of an expression; `None` for `undefined`.
    pub fn value(&mut self, source: &str) -> Result<Option<Value>, String> {
        self.evaluate(source, false)
    }

    pub fn is_truthy(&mut self, source: &str) -> Result<bool, String> {
        Ok(self.evaluate(source, true)? == Some(Value::Bool(true)))
    }

    fn evaluate(&mut self, source: &str, as_condition: bool) -> Result<Option<Value>, String> {
        let limit = if self.timeouts < PATIENCE { TIME_LIMIT } else { TIME_LIMIT / 20 };
        let outcome = self
            .engine
            .take()
            .map_or_else(Engine::start, Ok)
            .and_then(|engine| engine.run(source, as_condition, limit));
        self.timeouts += u32::from(matches!(outcome, Err(EngineError::OutOfTime(_))));
        let (engine, report) = outcome.map_err(|error| error.to_string())?;
        let report: Report = serde_json::from_str(&report).map_err(|_| EngineError::NoResult.to_string())?;
        for (name, value) in report.read.iter().filter_map(|name| Some((name, std::env::var_os(name)?))) {
            secrets_in(name, &value.to_string_lossy()).iter().for_each(|secret| conceal(secret));
        }
        self.engine = Some(engine);
        match (report.error, report.unset.join(", ")) {
            (None, unset) if unset.is_empty() => {
                report.json.map(|json| serde_json::from_str(&json)).transpose().map_err(|error| error.to_string())
            }
            (None, unset) => Err(format!("the environment variable {unset} is not set")),
            (Some(error), unset) if unset.is_empty() => {
                Err(format!("the expression failed: {}", without_excerpt(&error)))
            }
            (Some(error), unset) => Err(format!(
                "the expression failed, with {unset} not set in the environment: {}",
                without_excerpt(&error)
            )),
        }
    }
}

/// A syntax error quotes a piece of its input, which for `JSON.parse` may be part of a secret.
fn without_excerpt(error: &str) -> &str {
    if error.starts_with("SyntaxError") { error.split(": '").next().unwrap_or(error) } else { error }
}
