//! Masks what a plugin says is secret.

use cordis_config::Node;

use super::settings::settings;
use crate::library::Library;

/// Masks what the plugin would take for a secret if `config` were its config. Returns how many values that changed.
pub(super) fn mask_as_config(config: &mut Node, library: &Library) -> usize {
    let inspection = library.inspect(&settings(Some(config), |_, _, _| Some(serde_json::Value::Null)));
    inspection.ok().and_then(|inspection| inspection.masked).map_or(0, |masked| config.mask(&masked))
}

/// Does the same for every mapping in `node`.
pub(super) fn mask_everywhere(node: &mut Node, library: &Library) -> usize {
    let inner: usize = node.children_mut().into_iter().map(|child| mask_everywhere(child, library)).sum();
    inner + if node.members().is_empty() { 0 } else { mask_as_config(node, library) }
}
