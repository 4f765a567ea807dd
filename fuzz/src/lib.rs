//! The config reader and the importer, compiled in from their source files: the parts to be fuzzed are private to a
//! library and to an executable, whose TLS and HTTP stacks would also have to be instrumented.

#![allow(dead_code, unused_imports, reason = "their other users are not here")]

extern crate self as cordis_mcp;
extern crate self as host_abi;

#[path = "../../host/src/config/mod.rs"]
pub mod config;
#[path = "../../host-abi/src/credentials.rs"]
pub mod credentials;
#[path = "../../host/src/text.rs"]
pub mod text;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use crate::config::{Composer, ConfigError, Evaluator, Node, Sources, Spec};

/// The rows that `cordis-mcp config` would print, and the id of each.
pub fn compose(config: &Path, patches: &[PathBuf]) -> Result<(Node, Vec<String>), ConfigError> {
    let specs =
        Composer::new(&mut Sources::default(), &mut Evaluator::default(), &[]).compose(Some(config), patches)?;
    let ids = specs.iter().filter_map(|spec| spec.entry.id().map(Into::into)).collect();
    Ok((Spec::nest(specs), ids))
}

/// The value of a `!!js` expression; `None` for `undefined`.
pub fn evaluate(source: &str) -> Result<Option<serde_json::Value>, String> {
    thread_local!(static EVALUATOR: RefCell<Evaluator> = RefCell::default());
    EVALUATOR.with_borrow_mut(|evaluator| evaluator.value(source))
}
