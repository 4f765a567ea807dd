//! Writes the composed rows out, without their secrets.

use super::{Loader, library_path, settings};
use crate::library::Library;
use cordis_config::{ConfigError, Evaluator, Node, Spec, Value, mask_by_name, to_yaml};

impl Loader {
    /// The composed rows as YAML, and how many values in it were masked.
    pub(crate) fn dump(&mut self) -> Result<(String, usize), ConfigError> {
        let mut specs = self.compose(&mut Evaluator::default())?;
        let mut masked = 0;
        for Spec { entry, is_group, .. } in &mut specs {
            let library = self.library(entry).ok();
            if let (Some(library), Some(config)) = (&library, entry.member_mut("config")) {
                masked += mask_as_config(&mut config.node, library);
            }
            // A misspelt name, a slip in the indentation or an include that is off can put our secrets anywhere.
            if ((library.is_none() && !*is_group) || entry.check().is_err())
                && let Some(bundled) = self.bundled.first().and_then(|bundled| bundled.load().ok())
            {
                masked += mask_everywhere(&mut entry.0, &bundled);
            }
            masked += mask_by_name(&mut entry.0);
            // The dump may be saved in another folder.
            if let (Some(path), Some(name)) =
                (library_path(entry).and_then(|path| std::path::absolute(path).ok()), entry.member_mut("name"))
            {
                name.node.value = Value::Text(path.to_string_lossy().into());
            }
        }
        Ok((to_yaml(&Spec::nest(specs)), masked))
    }
}

/// Masks what the plugin would take for a secret if `config` were its config. Returns how many values that changed.
fn mask_as_config(config: &mut Node, library: &Library) -> usize {
    let inspection = library.inspect(&settings(Some(config), |_, _, _| Some(serde_json::Value::Null)));
    inspection.ok().and_then(|inspection| inspection.masked).map_or(0, |masked| config.mask(&masked))
}

fn mask_everywhere(node: &mut Node, library: &Library) -> usize {
    let inner: usize = node.children_mut().into_iter().map(|child| mask_everywhere(child, library)).sum();
    inner + if node.members().is_empty() { 0 } else { mask_as_config(node, library) }
}
