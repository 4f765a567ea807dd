//! Evaluates `!!js` expressions, and says what went wrong without showing a secret.

mod engine;
mod error;
mod natives;
mod sandbox;

use std::time::Duration;

use cordis_os::Environment;
use cordis_secrets::credentials::secrets_in;
use cordis_secrets::text::conceal;
use serde::Deserialize;
use serde_json::Value;

use self::engine::Engine;
pub use self::error::ExpressionError;
use self::sandbox::Job;
use crate::location::Location;

const TIME_LIMIT: Duration = Duration::from_secs(1);
/// After this many timeouts, the rest of a load gets [`SHORT_TIME_LIMIT`], so that many endless loops cannot stall it.
const MAX_FULL_TIMEOUTS: u32 = 2;
const SHORT_TIME_LIMIT: Duration = Duration::from_millis(50);

/// Evaluates the expressions of one load. The engine starts when the first one is met.
pub struct Evaluator {
    environment: Environment,
    engine: Option<Engine>,
    timeouts: u32,
}

/// What `evaluate.js` says of an expression.
#[derive(Deserialize)]
struct Report {
    /// The variables that it has read.
    read: Vec<String>,
    /// Its value, unless that is `undefined` or it has failed.
    json: Option<String>,
    error: Option<String>,
    /// The unset variables that may have made it fail.
    #[serde(default)]
    unset: Vec<String>,
}

impl Evaluator {
    /// Expressions will see this folder and these variables.
    pub fn new(environment: Environment) -> Self {
        Self { environment, engine: None, timeouts: 0 }
    }

    /// The value of the expression that stands `at` a place; `None` for `undefined`.
    pub fn value(&mut self, source: &str, at: &Location) -> Result<Option<Value>, ExpressionError> {
        self.evaluate(source, at, false)
    }

    pub(crate) fn is_truthy(&mut self, source: &str, at: &Location) -> Result<bool, ExpressionError> {
        Ok(self.evaluate(source, at, true)? == Some(Value::Bool(true)))
    }

    fn evaluate(&mut self, source: &str, at: &Location, as_condition: bool) -> Result<Option<Value>, ExpressionError> {
        let time_limit = if self.timeouts < MAX_FULL_TIMEOUTS { TIME_LIMIT } else { SHORT_TIME_LIMIT };
        let file = self.environment.folder().join(&at.file).to_string_lossy().into_owned();
        let Report { read, json, error, mut unset } =
            self.run(Job { source: source.into(), file, as_condition, time_limit })?;
        for name in &read {
            let value = self.environment.var(name).unwrap_or_default().to_string_lossy();
            secrets_in(name, &value).iter().for_each(|secret| conceal(secret));
        }
        if let Some(error) = error {
            return Err(ExpressionError::Thrown { exception: without_excerpt(&error).into(), unset });
        }
        match unset.pop() {
            Some(name) => Err(ExpressionError::Unset(name)),
            None => Ok(json.as_deref().map(serde_json::from_str).transpose()?),
        }
    }

    fn run(&mut self, job: Job) -> Result<Report, ExpressionError> {
        let engine = match self.engine.take() {
            Some(engine) => engine,
            None => Engine::start(self.environment.clone())?,
        };
        let outcome = engine.run(job);
        if matches!(outcome, Err(ExpressionError::OutOfTime(_))) {
            self.timeouts += 1;
        }
        let (engine, report) = outcome?;
        let report = serde_json::from_str(&report).map_err(|_| ExpressionError::NoResult)?;
        self.engine = Some(engine);
        Ok(report)
    }
}

/// A syntax error quotes a piece of its input, which for `JSON.parse` may be part of a secret.
fn without_excerpt(error: &str) -> &str {
    if error.starts_with("SyntaxError") { error.split(": '").next().unwrap_or(error) } else { error }
}
