use cordis_config::{Location, Node, to_json};
use serde_json::{Value, json};

use crate::library::Settings;

/// What a plugin gets for a row's `config`. `evaluate` gives the value of each expression.
pub(super) fn settings(
    config: Option<&Node>,
    evaluate: impl FnMut(&str, &Location, &[String]) -> Option<Value>,
) -> Settings {
    match config.and_then(|config| to_json(config, evaluate)) {
        Some(forms) => Settings::new(&[forms.value, forms.as_typed]),
        None => Settings::new(&[json!({}), json!({})]),
    }
}
