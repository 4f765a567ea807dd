//! What the fuzz targets share.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use cordis_config::{Composer, ConfigError, Evaluator, Location, Node, Sources, Spec};
use cordis_os::Environment;

/// The rows that `cordis-mcp config` would print, and the id of each.
pub fn compose(config: &Path, patches: &[PathBuf]) -> Result<(Node, Vec<String>), ConfigError> {
    let specs = Composer::new(&mut Sources::default(), &mut evaluator(), &[]).compose(Some(config), patches)?;
    let ids = specs.iter().filter_map(|spec| spec.entry.id().map(Into::into)).collect();
    Ok((Spec::nest(specs), ids))
}

/// The value of a `!!js` expression; `None` for `undefined`.
pub fn evaluate(source: &str) -> Result<Option<serde_json::Value>, String> {
    thread_local!(static EVALUATOR: RefCell<Evaluator> = RefCell::new(evaluator()));
    EVALUATOR
        .with_borrow_mut(|evaluator| evaluator.value(source, &Location::default()))
        .map_err(|error| error.to_string())
}

fn evaluator() -> Evaluator {
    Evaluator::new(Environment::of_process())
}
