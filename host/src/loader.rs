//! Reads the config and has each row's plugin inspect it. Starts nothing.

mod dump;

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cordis_os::Environment;
use foldhash::quality::FixedState;
use host_abi::Inspection;

use crate::library::{Bundled, Library, LibraryFiles, Settings};
use crate::text::conceal;
use cordis_config::{Composer, ConfigError, Entry, Evaluator, Location, Node, Sources, Spec};

/// All that an instance is made from. A row is restarted exactly when this changes.
#[derive(PartialEq)]
pub(crate) struct Recipe {
    pub(crate) library: Library,
    pub(crate) settings: Settings,
    pub(crate) inject: Vec<String>,
    /// How long a call may take, and what that limit is called.
    pub(crate) call_timeout: Option<(Duration, String)>,
}

/// What the config says of one row.
pub(crate) struct Row<R = Arc<Recipe>> {
    /// The `id` that was written.
    pub(crate) given_id: Option<String>,
    pub(crate) name: String,
    pub(crate) label: Option<String>,
    pub(crate) ancestors: Vec<String>,
    /// For a faulty group: what its rows, which are unknown or off, had as an ancestor.
    pub(crate) covers: Option<String>,
    pub(crate) claim: Option<Claim>,
    pub(crate) essential: bool,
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

pub(crate) struct Loader {
    pub(crate) environment: Environment,
    pub(crate) config: Option<PathBuf>,
    /// Whether a missing config is an empty one. That ends once it has been seen: an editor may be in mid-save.
    pub(crate) optional: bool,
    pub(crate) patches: Vec<PathBuf>,
    pub(crate) bundled: Vec<Bundled>,
    /// What the last load looked at, whether it succeeded or not.
    pub(crate) sources: Sources,
    files: LibraryFiles,
}

impl Default for Loader {
    fn default() -> Self {
        Self {
            environment: Environment::of_process(),
            config: None,
            optional: false,
            patches: Vec::new(),
            bundled: Vec::new(),
            sources: Sources::default(),
            files: LibraryFiles::default(),
        }
    }
}

impl Loader {
    pub(crate) fn load(&mut self) -> Result<Vec<Row>, ConfigError> {
        let mut evaluator = Evaluator::default();
        let specs = self.compose(&mut evaluator)?;
        let listed = specs.into_iter().filter(|spec| !spec.is_group || spec.fault.is_some());
        Ok(listed.map(|spec| self.resolve(spec, &mut evaluator)).collect())
    }

    fn compose(&mut self, evaluator: &mut Evaluator) -> Result<Vec<Spec>, ConfigError> {
        self.sources.begin_load();
        for path in self.config.iter().chain(&self.patches) {
            self.sources.note(path);
        }
        self.optional &= self.config.as_ref().is_some_and(|path| !path.exists());
        let synonyms: Vec<_> = self.bundled.iter().map(|bundled| &bundled.names[..]).collect();
        Composer::new(&mut self.sources, evaluator, &synonyms)
            .compose(self.config.as_deref().filter(|_| !self.optional), &self.patches)
    }

    fn resolve(&mut self, spec: Spec, evaluator: &mut Evaluator) -> Row {
        let Spec { entry, ancestors, handle, disabled, inject, fault, is_group } = spec;
        let mut inspection = Inspection::default();
        let recipe = (!disabled).then(|| -> Result<_, ConfigError> {
            let inspected = self.inspect(&entry, evaluator, &mut inspection);
            let (library, settings) = fault.map_or(inspected, Err)?;
            let field = inspection.call_timeout_field.take().unwrap_or_else(|| "its time limit".into());
            Ok(Arc::new(Recipe { library, settings, inject, call_timeout: inspection.call_timeout.zip(Some(field)) }))
        });
        let field = inspection.namespace_field.unwrap_or_else(|| "config".into());
        let claim = inspection.namespace.map(|namespace| Claim {
            namespace,
            at: locate(&entry, std::slice::from_ref(&field)),
            rest: digest_without(&entry, &field),
            field,
        });
        let mut row = Row {
            given_id: entry.id().map(Into::into),
            name: entry.name().into(),
            label: inspection.label,
            ancestors,
            covers: (is_group || entry.is_include()).then_some(handle),
            claim,
            essential: inspection.essential,
            recipe: None,
        };
        row.recipe = recipe.map(|recipe| recipe.map_err(|fault| fault.in_row(row.id())));
        row
    }

    /// Leaves in `inspection` what the plugin could tell, even of a faulty row.
    fn inspect(
        &mut self,
        entry: &Entry,
        evaluator: &mut Evaluator,
        inspection: &mut Inspection,
    ) -> Result<(Library, Settings), ConfigError> {
        let library = self.library(entry)?;
        let mut failure = None;
        let settings = settings(entry.0.get("config"), |source, at, path| {
            evaluator.value(source).unwrap_or_else(|why| {
                failure.get_or_insert_with(|| (at.clone(), format!("{}: {why}", field_name(path))));
                None
            })
        });
        *inspection = library.inspect(&settings).map_err(|why| entry.fault("config", why))?;
        inspection.secrets.iter().for_each(|secret| conceal(secret));
        let fault = inspection
            .fault
            .take()
            .map(|fault| (locate(entry, &fault.path), format!("{}: {}", field_name(&fault.path), fault.message)));
        failure.or(fault).map_or(Ok((library, settings)), |(at, message)| Err(ConfigError::new(&at, message)))
    }

    fn library(&mut self, entry: &Entry) -> Result<Library, ConfigError> {
        let name = entry.name();
        let loaded = if let Some(bundled) =
            self.bundled.iter().find(|bundled| bundled.names.iter().any(|known| known == name))
        {
            bundled.load()
        } else if let Some(path) = library_path(entry) {
            self.files.load(&path, self.sources.note(&path))
        } else {
            let known: Vec<_> = self
                .bundled
                .iter()
                .filter_map(|bundled| bundled.names.first())
                .map(|name| format!("{name} or "))
                .collect();
            return Err(entry
                .fault("name", format!("unknown plugin {name}; use {}the path of a plugin library", known.concat())));
        };
        loaded.map_err(|error| entry.fault("name", format!("{name} {error}")))
    }
}

fn library_path(entry: &Entry) -> Option<PathBuf> {
    entry.0.get("name").filter(|_| entry.names_a_path()).map(|name| name.at.resolve(entry.name()))
}

fn settings(
    config: Option<&Node>,
    mut evaluate: impl FnMut(&str, &Location, &[String]) -> Option<serde_json::Value>,
) -> Settings {
    let forms = config.and_then(|config| config.to_json(&mut Vec::new(), &mut evaluate));
    Settings::new(&forms.unwrap_or_else(|| [serde_json::json!({}), serde_json::json!({})]))
}

fn locate(entry: &Entry, path: &[String]) -> Location {
    entry.member("config").map_or(&entry.0.at, |config| config.node.locate(path, &config.at)).clone()
}

fn digest_without(entry: &Entry, field: &str) -> u64 {
    let others = entry.0.get("config").into_iter().flat_map(Node::members).filter(|member| member.key != field);
    others.fold(0, |digest, member| digest ^ FixedState::default().hash_one(member))
}

fn field_name(path: &[String]) -> String {
    path.iter().fold("config".into(), |name, step| format!("{name}.{step}"))
}
