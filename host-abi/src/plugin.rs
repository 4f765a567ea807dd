use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Caller, Error, Row, Runtime, raw};

/// A kind of row. Name the implementing type in [`export_plugin!`](crate::export_plugin).
///
/// A panic in any of these fails the row or the call that it belongs to, and nothing else.
pub trait Plugin: 'static {
    /// Checks a config and says what its row would claim. Starts nothing.
    fn inspect(config: &Config) -> Inspection;

    /// The life of one row, for a config that passed [`inspect`](Self::inspect).
    ///
    /// Publish tools and report a status. To clean up, wait for [`Row::stopping`] and return when done: the host waits
    /// for that before it starts a successor. A plugin with nothing to clean up may return at once; its tools stay.
    fn run(config: Config, row: Row) -> impl Future<Output = Result<(), Error>> + Send;

    /// Runs a one-off command such as `login` for a row's config, and returns what to tell the user.
    fn command(
        name: String,
        _config: Config,
        _runtime: Runtime,
        _caller: Caller,
    ) -> impl Future<Output = Result<String, Error>> + Send {
        async move { Err(format!("this plugin has no command `{name}`").into()) }
    }

    /// The JSON Schema of the config, for editors.
    fn schema() -> Value {
        Value::Bool(true)
    }
}

/// A row's `config`, with its expressions evaluated.
#[derive(Clone)]
pub struct Config {
    /// The config with YAML's types.
    pub value: Value,
    /// The same shape, but each plain number and boolean is the text that was typed: `1.10` is `"1.10"`.
    pub as_typed: Value,
}

impl Config {
    /// Reads the config into a type of the plugin's.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        T::deserialize(&self.value).map_err(|error| Fault::new::<&str>([], error))
    }

    pub(crate) fn from_raw(raw: raw::Config<'_>) -> Result<Self, Error> {
        Ok(Self { value: serde_json::from_str(&raw.value)?, as_typed: serde_json::from_str(&raw.as_typed)? })
    }
}

/// What a plugin makes of a config. Fill in what can be known even when there is a fault.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inspection {
    /// Why the row cannot start.
    pub fault: Option<Fault>,
    /// The short name by which users know the row.
    pub label: Option<String>,
    /// The start of the name of each tool that the row will publish. No two live rows have the same.
    pub namespace: Option<String>,
    /// The config field that decides the namespace, for the message when it is taken.
    pub namespace_field: Option<String>,
    /// Whether the host should fail to start if this row's first attempt fails.
    pub essential: bool,
    /// Text that no log, error or status may show.
    pub secrets: Vec<String>,
    /// [`Config::as_typed`] with its secrets masked, for dumps.
    pub masked: Option<Value>,
    /// How long a call may take. The plugin enforces that, but cannot while the host holds a call during a reload.
    /// Since 1.1.
    pub call_timeout: Option<Duration>,
    /// The config field that sets that time, for the message when it has passed. Since 1.1.
    pub call_timeout_field: Option<String>,
    /// How long the row may take to clean up after [`Row::stopping`]. It gets at least 6 s. Since 1.2.
    pub disposal_timeout: Option<Duration>,
    /// The names in the user's secret store that the row reads. It is restarted when one of them changes. Since 1.2.
    pub credentials: Vec<String>,
}

/// What is wrong with a config, and where.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The keys and list positions that lead from `config` to the value. The host turns them into a line number.
    pub path: Vec<String>,
    /// The cause and, if there is one, the fix.
    pub message: String,
}

impl Fault {
    /// A fault of the value at `path`.
    pub fn new<S: ToString>(path: impl IntoIterator<Item = S>, message: impl ToString) -> Self {
        Self { path: path.into_iter().map(|step| step.to_string()).collect(), message: message.to_string() }
    }
}
