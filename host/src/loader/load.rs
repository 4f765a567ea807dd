use std::ffi::OsString;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cordis_config::{
    Composer, ConfigError, Entry, Evaluator, Location, Node, PROJECT_FILE, Sources, Spec, Value, mask_by_name, to_yaml,
};
use cordis_os::Environment;
use cordis_secrets::store::{Secret, SecretStore, Secrets};
use cordis_secrets::text::conceal;
use foldhash::quality::FixedState;
use host_abi::Inspection;

use super::locks;
use super::mask::{mask_as_config, mask_everywhere};
use super::merge::{Name, merge};
use super::project::Project;
use super::row::{Claim, Recipe, Row};
use super::settings::settings;
use crate::library::{Bundled, Library, LibraryFiles, LoadError, Settings};

/// Each plugin gets this long to clean up, whatever it asks for.
const MIN_DISPOSAL_TIMEOUT: Duration = Duration::from_secs(6);

/// Loads one config, again and again.
pub(crate) struct Loader {
    pub(crate) environment: Environment,
    pub(crate) config: Option<PathBuf>,
    /// Whether a missing config is an empty one. That ends once it has been seen: an editor may be in mid-save.
    pub(crate) optional: bool,
    /// Whether `config` only names a text, and so has no lock file beside it.
    pub(crate) is_text: bool,
    pub(crate) project: Project,
    /// Read in place of `config` until the project has once been trusted.
    pub(crate) config_until_trusted: Option<PathBuf>,
    pub(crate) patches: Vec<PathBuf>,
    pub(crate) bundled: Vec<Bundled>,
    /// What the last load looked at, whether it succeeded or not.
    pub(crate) sources: Sources,
    files: LibraryFiles,
    /// The secret store, once a row of the load that is under way has read it.
    secrets: Option<Secrets>,
}

impl Default for Loader {
    fn default() -> Self {
        Self {
            environment: Environment::of_process(),
            config: None,
            optional: false,
            is_text: false,
            project: Project::default(),
            config_until_trusted: None,
            patches: Vec::new(),
            bundled: Vec::new(),
            sources: Sources::default(),
            files: LibraryFiles::default(),
            secrets: None,
        }
    }
}

impl Loader {
    /// Fails for a fault of a whole file. The faults of rows are in the rows.
    pub(crate) fn load(&mut self) -> Result<Vec<Row>, ConfigError> {
        let mut evaluator = Evaluator::new(self.environment.clone());
        let specs = self.compose(&mut evaluator)?;
        // A group runs nothing, so it is listed only to show its fault.
        let listed = specs.into_iter().filter(|spec| !spec.is_group || spec.fault.is_some());
        let mut rows: Vec<_> = listed.map(|spec| self.resolve(spec, &mut evaluator)).collect();
        self.secrets = None;
        if let Some(config) = self.config_until_trusted.as_ref().or(self.config.as_ref().filter(|_| !self.is_text)) {
            locks::apply(config, rows.iter_mut().filter(|row| !row.is_from_project), &mut self.sources);
        }
        if let (Some(_), Some(root)) = (self.sources.take_project(), &self.project.root) {
            locks::apply(
                &root.join(PROJECT_FILE),
                rows.iter_mut().filter(|row| row.is_from_project),
                &mut self.sources,
            );
        }
        Ok(rows)
    }

    /// The value of [`host_abi::CONFIG_FILES_OPTION`] after a load. A project's own files are left out, because a change
    /// to them ends its trust. That is not so for its lock file.
    pub(crate) fn config_files(&self) -> OsString {
        let named = self.config_until_trusted.iter().chain(&self.config).chain(&self.patches);
        let named: Vec<_> = named.map(|path| self.sources.absolute(path)).collect();
        let project = self.project.root.as_ref().filter(|_| self.config_until_trusted.is_none());
        let mut list = OsString::new();
        for file in self.sources.watchable().paths() {
            let is_of_project = project.is_some_and(|root| file.starts_with(root));
            if named.contains(file) || !is_of_project || file.ends_with(cordis_pins::FILE_NAME) {
                list.push(file);
                list.push("\0");
            }
        }
        list
    }

    /// The composed rows as YAML without their secrets, and how many values in it were masked.
    pub(crate) fn dump(&mut self) -> Result<(String, usize), ConfigError> {
        let mut specs = self.compose(&mut Evaluator::new(self.environment.clone()))?;
        let mut masked = 0;
        for Spec { entry, is_group, .. } in &mut specs {
            let library = match self.library(entry) {
                // Only the plugin knows all of its secrets, so there is no dump while it cannot be loaded.
                Err(fault) if fault.is_temporary() => return Err(fault),
                outcome => outcome.ok(),
            };
            if let (Some(library), Some(config)) = (&library, entry.member_mut("config")) {
                masked += mask_as_config(&mut config.node, library);
            }
            // A misspelt name, a slip in the indentation or an include that is off can put our secrets anywhere.
            let is_irregular = (library.is_none() && !*is_group) || entry.check().is_err();
            if is_irregular && let Some(bundled) = self.bundled.first() {
                match bundled.load() {
                    Ok(library) => masked += mask_everywhere(&mut entry.node, &library),
                    Err(error) if error.is_shortage() => {
                        return Err(entry.fault("name", format!("the bundled plugin {error}")).temporary_if(true));
                    }
                    Err(_) => {}
                }
            }
            masked += mask_by_name(&mut entry.node);
            // The dump may be saved in another folder.
            if let (Some(path), Some(name)) = (entry.library_path(), entry.member_mut("name")) {
                name.node.value = Value::Text(self.sources.absolute(&path).to_string_lossy().into());
            }
        }
        Ok((to_yaml(&Spec::nest(specs)), masked))
    }

    fn compose(&mut self, evaluator: &mut Evaluator) -> Result<Vec<Spec>, ConfigError> {
        self.sources.begin_load(self.environment.folder());
        // All are watched, even if the load ends at the first.
        for path in self.config_until_trusted.iter().chain(&self.config).take(1).chain(&self.patches) {
            self.sources.note(path);
        }
        if let Some(snapshot) = self.project.check(&self.environment, &mut self.sources)? {
            self.sources.add_project(snapshot);
            let config = self.existing_config();
            let composed = self.compose_from(config, evaluator);
            match self.sources.project().and_then(|snapshot| snapshot.unapproved()) {
                Some(file) => self.project.distrust_for(file),
                None => {
                    self.project.confirm();
                    // That may be the project's own file, which must not run unchecked once it has changed.
                    self.config_until_trusted = None;
                    return Ok(merge(composed?, |spec| self.name_of(spec, evaluator)));
                }
            }
            self.sources.take_project();
        }
        let config = self.config_until_trusted.clone().or_else(|| self.existing_config());
        self.compose_from(config, evaluator)
    }

    /// The config, unless it is optional and has never been there.
    fn existing_config(&mut self) -> Option<PathBuf> {
        let config = self.config.clone()?;
        self.sources.note(&config);
        self.optional &= self.sources.is_missing(&config);
        if self.optional { None } else { Some(config) }
    }

    fn compose_from(&mut self, config: Option<PathBuf>, evaluator: &mut Evaluator) -> Result<Vec<Spec>, ConfigError> {
        let synonyms: Vec<_> = self.bundled.iter().map(|bundled| &bundled.names[..]).collect();
        Composer::new(&mut self.sources, evaluator, &synonyms).compose(config.as_deref(), &self.patches)
    }

    /// Asks the row's plugin what it is called. For a disabled row, no library is loaded by its path, and no expression
    /// is evaluated.
    fn name_of(&mut self, spec: &Spec, evaluator: &mut Evaluator) -> Option<Name> {
        if spec.is_group || (spec.disabled && spec.entry.library_path().is_some()) {
            return None;
        }
        let library = self.library(&spec.entry).ok()?;
        let config = spec.entry.node.get("config");
        let name_in = |settings: Settings| {
            let Inspection { namespace, label, .. } = library.inspect(&settings).ok()?;
            Some(Name { namespace: namespace?, label: label.unwrap_or_default() })
        };
        match name_in(settings(config, |_, _, _| None)) {
            None if !spec.disabled => name_in(settings(config, |source, at, _| evaluator.value(source, at).ok()?)),
            name => name,
        }
    }

    fn resolve(&mut self, spec: Spec, evaluator: &mut Evaluator) -> Row {
        let Spec { entry, ancestors, handle, disabled, inject, fault, is_group, is_from_project } = spec;
        let mut inspection = Inspection::default();
        let recipe = (!disabled).then(|| -> Result<_, ConfigError> {
            let inspected = self.inspect(&entry, evaluator, &mut inspection);
            let (library, settings) = fault.map_or(inspected, Err)?;
            let credentials = self.stored_credentials(&entry, &inspection.credentials)?;
            let field = inspection.call_timeout_field.take().unwrap_or_else(|| "its time limit".into());
            let call_timeout = inspection.call_timeout.zip(Some(field));
            let disposal_timeout = inspection.disposal_timeout.unwrap_or_default().max(MIN_DISPOSAL_TIMEOUT);
            Ok(Arc::new(Recipe { library, settings, credentials, inject, call_timeout, disposal_timeout }))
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
            is_from_project,
            lock_file: None,
            pins: None,
            recipe: None,
        };
        row.recipe = recipe.map(|recipe| recipe.map_err(|fault| fault.in_row(row.id())));
        row
    }

    /// What the secret store has for these names. It is watched only by a host whose rows read it.
    fn stored_credentials(&mut self, entry: &Entry, names: &[String]) -> Result<Vec<Option<Secret>>, ConfigError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let Some(store) = SecretStore::of(&self.environment) else { return Ok(Vec::new()) };
        self.sources.note(&store.file());
        let read = self.secrets.take().map_or_else(|| store.read(), Ok);
        let read = read.map_err(|error| entry.fault("config", &error).temporary_if(error.is_temporary()))?;
        let secrets = self.secrets.insert(read);
        Ok(names.iter().map(|name| secrets.get(name).cloned()).collect())
    }

    /// Leaves in `inspection` what the plugin could tell, even of a faulty row.
    fn inspect(
        &mut self,
        entry: &Entry,
        evaluator: &mut Evaluator,
        inspection: &mut Inspection,
    ) -> Result<(Library, Settings), ConfigError> {
        let library = self.library(entry)?;
        let mut failed_expression = None;
        let settings = settings(entry.node.get("config"), |source, at, path| {
            evaluator.value(source, at).unwrap_or_else(|error| {
                failed_expression.get_or_insert_with(|| error.in_field(at, &field_name(path)));
                None
            })
        });
        *inspection = library.inspect(&settings).map_err(|why| entry.fault("config", why))?;
        inspection.secrets.iter().for_each(|secret| conceal(secret));
        if let Some(fault) = failed_expression {
            // Made anew, so that the secrets that have only just become known are masked in it.
            return Err(ConfigError::new(&fault.at, &fault.message).temporary_if(fault.is_temporary()));
        }
        if let Some(fault) = inspection.fault.take() {
            let message = format!("{}: {}", field_name(&fault.path), fault.message);
            return Err(ConfigError::new(&locate(entry, &fault.path), message));
        }
        Ok((library, settings))
    }

    fn library(&mut self, entry: &Entry) -> Result<Library, ConfigError> {
        let name = entry.name();
        let bundled = self.bundled.iter().find(|bundled| bundled.names.iter().any(|known| known == name));
        let loaded = if let Some(bundled) = bundled {
            bundled.load()
        } else if let Some((path, written)) = entry.library_path().zip(entry.node.get("name")) {
            match self.sources.project_bytes(&path, &written.at) {
                Some(approved) => approved.map_err(LoadError::of_reading).and_then(|bytes| Library::from_bytes(&bytes)),
                None => self.files.load(&self.sources.absolute(&path), self.sources.note(&path)),
            }
        } else {
            let names = self.bundled.iter().filter_map(|bundled| bundled.names.first());
            let known: String = names.map(|name| format!("{name} or ")).collect();
            return Err(entry.fault("name", format!("unknown plugin {name}; use {known}the path of a plugin library")));
        };
        loaded.map_err(|error| entry.fault("name", format!("{name} {error}")).temporary_if(error.is_shortage()))
    }
}

/// The place of a field of the row's config, or of what is nearest to it.
fn locate(entry: &Entry, path: &[String]) -> Location {
    entry.member("config").map_or(&entry.node.at, |config| config.node.locate(path, &config.at)).clone()
}

/// A digest of the row's config without one field. The order of the fields makes no difference.
fn digest_without(entry: &Entry, field: &str) -> u64 {
    let others = entry.node.get("config").into_iter().flat_map(Node::members).filter(|member| member.key != field);
    others.fold(0, |digest, member| digest ^ FixedState::default().hash_one(member))
}

fn field_name(path: &[String]) -> String {
    path.iter().fold("config".into(), |name, step| format!("{name}.{step}"))
}
