//! What the loader makes of one row.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cordis_config::{ConfigError, Location};
use cordis_pins::Pins;
use cordis_secrets::store::Secret;

use crate::library::{Library, Settings};

/// All that an instance is made from. A row is restarted exactly when this changes.
#[derive(PartialEq)]
pub(crate) struct Recipe {
    pub(crate) library: Library,
    pub(crate) settings: Settings,
    /// What the secret store has for each name that the row reads.
    pub(crate) credentials: Vec<Option<Secret>>,
    pub(crate) inject: Vec<String>,
    /// How long a call may take, and what that limit is called.
    pub(crate) call_timeout: Option<(Duration, String)>,
    /// How long the plugin gets to clean up before its future is dropped.
    pub(crate) disposal_timeout: Duration,
}

/// What the config says of one row.
pub(crate) struct Row<R = Arc<Recipe>> {
    /// The `id` that was written.
    pub(crate) given_id: Option<String>,
    /// The plugin.
    pub(crate) name: String,
    /// What its plugin calls it.
    pub(crate) label: Option<String>,
    /// The groups around it, outermost first.
    pub(crate) ancestors: Vec<String>,
    /// For a faulty group or include: the name by which its rows have it in their `ancestors`.
    pub(crate) covers: Option<String>,
    pub(crate) claim: Option<Claim>,
    /// Whether the host fails to start if this row does.
    pub(crate) essential: bool,
    /// Whether it may run only while its project is trusted.
    pub(crate) is_from_project: bool,
    /// The file that has its pins, or would have them.
    pub(crate) lock_file: Option<Arc<Path>>,
    /// These are no part of its recipe, so that accepting a change does not restart a server.
    pub(crate) pins: Option<Arc<Pins>>,
    /// `None` for a disabled row.
    pub(crate) recipe: Option<Result<R, ConfigError>>,
}

/// A namespace that a row wants, and the field that decides it.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) namespace: String,
    pub(crate) field: String,
    pub(crate) at: Location,
    /// A digest of the config's other fields, by which a row is known after a change of name.
    pub(crate) rest: u64,
}

impl<R> Row<R> {
    pub(crate) fn id(&self) -> &str {
        [self.given_id.as_deref(), self.label.as_deref(), Some(self.name.as_str())]
            .into_iter()
            .flatten()
            .find(|id| !id.is_empty())
            .unwrap_or("without a name")
    }

    /// The name that its entries and its pins go by: its label, or else its id.
    pub(crate) fn public_name(&self) -> &str {
        self.label.as_deref().unwrap_or(self.id())
    }

    /// Whether a user who says `name` means this row.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.id() == name || self.label.as_deref() == Some(name)
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.claim.as_ref().map(|claim| claim.namespace.as_str())
    }

    pub(crate) fn fault(&self) -> Option<&ConfigError> {
        self.recipe.as_ref()?.as_ref().err()
    }
}
