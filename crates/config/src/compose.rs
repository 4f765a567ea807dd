//! Turns a config file and its overlays into one flat list of rows.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::entry::{Entry, children_mut, is_group, set_field};
use crate::error::ConfigError;
use crate::expression::Evaluator;
use crate::location::Location;
use crate::node::{Member, Node, Value};
use crate::patch::Patch;
use crate::sources::Sources;
use crate::trust::Snapshot;

const MAX_NESTING: usize = 32;
const MAX_ROWS: usize = 100_000;
const INCLUDE_FIELDS: [&str; 4] = ["path", "initial", "patches", "enableLogs"];

/// A row in the flat list. A group comes before its rows; a mounted include has become a group.
pub struct Spec {
    /// For a group, without its rows.
    pub entry: Entry,
    /// Whether it is a group, or an include that has been mounted.
    pub is_group: bool,
    /// The groups around it, outermost first, each by its id or else by its position.
    pub ancestors: Vec<String>,
    /// What its own rows have as their last ancestor.
    pub handle: String,
    /// Whether it is turned off, by itself or by a group around it.
    pub disabled: bool,
    /// What it waits for: its own `inject` and those of the groups around it.
    pub inject: Vec<String>,
    /// What is wrong with the fields that every row has. A disabled row has no fault.
    pub fault: Option<ConfigError>,
    /// Whether it is one of the project's own rows. An id is unique among those, and among the others.
    pub is_from_project: bool,
}

/// What rows inherit from the groups and includes around them.
#[derive(Clone, Default)]
struct Scope {
    ancestors: Vec<String>,
    disabled: bool,
    inject: Vec<String>,
    /// The files being read, to find cycles.
    files: Vec<PathBuf>,
    is_from_project: bool,
}

/// Composes the rows of one load.
pub struct Composer<'a> {
    sources: &'a mut Sources,
    evaluator: &'a mut Evaluator,
    /// The names of each bundled plugin.
    synonyms: &'a [&'a [String]],
    patches: Vec<Patch>,
    /// Every id of the files read so far.
    ids: HashMap<String, Location>,
    specs: Vec<Spec>,
    /// Rows that were read only to record their files. They count towards the limit on rows.
    unlisted_rows: usize,
}

impl<'a> Composer<'a> {
    /// `synonyms` has the names of each bundled plugin, any of which a patch may use for its rows.
    pub fn new(sources: &'a mut Sources, evaluator: &'a mut Evaluator, synonyms: &'a [&'a [String]]) -> Self {
        Self {
            sources,
            evaluator,
            synonyms,
            patches: Vec::new(),
            ids: HashMap::new(),
            specs: Vec::new(),
            unlisted_rows: 0,
        }
    }

    /// The rows of `config`, and then those of the project that the sources have, if any. Fails for a fault of a file.
    /// Faults of rows are in their specs.
    pub fn compose(mut self, config: Option<&Path>, overlays: &[PathBuf]) -> Result<Vec<Spec>, ConfigError> {
        let rows = match config {
            Some(path) => self.sources.read_list(path, None)?,
            None => Vec::new(),
        };
        for overlay in overlays {
            for entry in self.sources.read_list(overlay, None)? {
                self.patches.push(Patch::new(entry)?);
            }
        }
        let files = config.and_then(|path| self.sources.absolute(path).canonicalize().ok()).into_iter().collect();
        self.mount(rows, &Scope { files, ..Scope::default() })?;
        if let Some(rows) = self.sources.read_project() {
            self.ids.clear();
            self.patches.iter_mut().for_each(Patch::extend_to_project);
            self.mount(rows?, &Scope { is_from_project: true, ..Scope::default() })?;
        }
        self.sources.forget_unused_files();
        warn_of_misses(self.patches);
        Ok(self.specs)
    }

    /// Adds the rows of one file.
    fn mount(&mut self, mut rows: Vec<Node>, scope: &Scope) -> Result<(), ConfigError> {
        // Before the patches too, so that they can name a row by the id that `status` shows.
        self.claim_ids(&mut rows, &mut HashMap::new(), scope)?;
        self.patches.iter_mut().for_each(|patch| patch.apply(&mut rows, self.synonyms));
        let mut own_ids = HashMap::new();
        self.claim_ids(&mut rows, &mut own_ids, scope)?;
        self.ids.extend(own_ids);
        self.add_all(rows, scope)
    }

    /// An id must be unique in its file. One that an outer or earlier file has is prefixed with its include's.
    fn claim_ids(
        &self,
        rows: &mut [Node],
        own: &mut HashMap<String, Location>,
        scope: &Scope,
    ) -> Result<(), ConfigError> {
        for row in rows {
            if let Some(node) = row.get("id")
                && let Some(id) = node.text()
            {
                let mut id = id.to_owned();
                let at = node.at.clone();
                while self.ids.contains_key(&id) {
                    id = format!("{}:{id}", scope.ancestors.last().map_or("", String::as_str));
                    set_field(row, Member::new("id", Value::Text(id.clone())));
                }
                if let Some(first) = own.insert(id.clone(), at.clone()) {
                    return Err(ConfigError::new(&at, format!("the id {id} is already used at {first}")));
                }
            }
            if let Some(children) = children_mut(row) {
                self.claim_ids(children, own, scope)?;
            }
        }
        Ok(())
    }

    fn add_all(&mut self, rows: Vec<Node>, scope: &Scope) -> Result<(), ConfigError> {
        let mut unnamed_groups = 0;
        for row in rows {
            if scope.ancestors.len() > MAX_NESTING || self.specs.len() + self.unlisted_rows >= MAX_ROWS {
                let limits = format!(
                    "a config has at most {MAX_ROWS} rows, in at most {MAX_NESTING} levels of groups and includes"
                );
                return Err(ConfigError::new(&row.at, limits));
            }
            let entry = Entry { node: row };
            unnamed_groups += usize::from(entry.id().is_none() && (is_group(&entry.node) || entry.is_include()));
            let by_position = || format!("{}#{unnamed_groups}", scope.ancestors.last().map_or("group", String::as_str));
            let handle = entry.id().map_or_else(by_position, Into::into);
            self.add(entry, handle, scope)?;
        }
        Ok(())
    }

    /// Adds one row, and then the rows inside it.
    fn add(&mut self, mut entry: Entry, handle: String, outer: &Scope) -> Result<(), ConfigError> {
        let mut scope = outer.clone();
        let mut fault = self.read_row(&mut entry, &mut scope).err().filter(|_| !scope.disabled);
        let mut included = None;
        let is_off = scope.disabled || fault.is_some();
        self.note_library(&entry, is_off)?;
        if entry.is_include() && is_off {
            self.record_unused_include(&entry, &scope);
        } else if entry.is_include() {
            match self.include_path(&entry) {
                Ok((path, written_at)) => {
                    included = Some(self.read_include(&entry, &path, &written_at, &mut scope)?);
                    set_field(&mut entry.node, Member::new("name", Value::Text("cordis:group".into())));
                    set_field(&mut entry.node, Member::new("group", Value::Plain("true".into())));
                    set_field(&mut entry.node, Member::new("config", Value::Null));
                }
                Err(error) => fault = Some(error),
            }
        }
        let children = children_mut(&mut entry.node).map(std::mem::take);
        let spec = Spec {
            entry,
            is_group: children.is_some(),
            ancestors: outer.ancestors.clone(),
            handle: handle.clone(),
            disabled: scope.disabled,
            inject: scope.inject.clone(),
            fault,
            is_from_project: scope.is_from_project,
        };
        scope.ancestors.push(handle);
        // The rows of a faulty group do not start, but a dump still shows them.
        scope.disabled |= spec.fault.is_some();
        self.specs.push(spec);
        match included {
            Some(rows) => self.mount(rows, &scope),
            None => self.add_all(children.unwrap_or_default(), &scope),
        }
    }

    /// Has the project's snapshot record, or check, the plugin library that one of its rows names.
    fn note_library(&mut self, entry: &Entry, is_off: bool) -> Result<(), ConfigError> {
        let is_recording = self.is_recording();
        let Some((path, name)) = entry.library_path().zip(entry.node.get("name")) else { return Ok(()) };
        if is_off && !is_recording {
            return Ok(());
        }
        match self.sources.project_bytes(&path, &name.at) {
            // An approval without this file would not hold for a single load.
            Some(Err(error)) if is_recording && !is_off && error.kind() != io::ErrorKind::NotFound => {
                Err(entry.fault("name", format!("cannot read {}: {error}", path.display())))
            }
            // Otherwise an unreadable library is a fault of its row, which is found when it is loaded.
            _ => Ok(()),
        }
    }

    /// An include that is off here may be on in an agent's environment, so a project is trusted with its files too.
    fn record_unused_include(&mut self, entry: &Entry, scope: &Scope) {
        if !self.is_recording() {
            return;
        }
        let mut scope = Scope { disabled: true, ..scope.clone() };
        scope.ancestors.push(String::new());
        let listed_rows = self.specs.len();
        let ids = self.ids.clone();
        // What is off is not checked, so its faults do not count.
        if let Ok((path, written_at)) = self.include_path(entry)
            && let Ok(rows) = self.read_include(entry, &path, &written_at, &mut scope)
        {
            let _ = self.mount(rows, &scope);
        }
        self.unlisted_rows += self.specs.drain(listed_rows..).len();
        self.ids = ids;
    }

    fn is_recording(&self) -> bool {
        self.sources.project().is_some_and(Snapshot::is_recording)
    }

    /// Checks a row, and adds its `disabled` and `inject` to `scope`.
    fn read_row(&mut self, entry: &mut Entry, scope: &mut Scope) -> Result<(), ConfigError> {
        scope.disabled = scope.disabled || self.is_disabled(entry)?;
        entry.check()?;
        scope.inject.extend(entry.inject()?);
        if is_group(&entry.node) && children_mut(&mut entry.node).is_none() {
            return Err(entry.fault("config", "must be the group's list of rows"));
        }
        Ok(())
    }

    fn is_disabled(&mut self, entry: &Entry) -> Result<bool, ConfigError> {
        let Some(node) = entry.node.get("disabled") else { return Ok(false) };
        let Value::Expression(source) = &node.value else {
            return node.boolean().ok_or_else(|| entry.fault("disabled", "must be true, false or a !!js expression"));
        };
        let outcome = self.evaluator.is_truthy(source, &node.at);
        outcome.map_err(|error| entry.fault("disabled", &error).temporary_if(error.is_temporary()))
    }

    /// The file that an include names, and where that name is written.
    fn include_path(&mut self, entry: &Entry) -> Result<(PathBuf, Location), ConfigError> {
        let config = entry.node.get("config");
        if let Some(unknown) =
            config.into_iter().flat_map(Node::members).find(|field| !INCLUDE_FIELDS.contains(&field.key.as_str()))
        {
            return Err(ConfigError::new(
                &unknown.at,
                format!("config.{}: unknown field; an include has {}", unknown.key, INCLUDE_FIELDS.join(", ")),
            ));
        }
        let path = config.and_then(|config| config.get("path")).ok_or_else(|| entry.fault("config", "needs `path`"))?;
        let text = match &path.value {
            Value::Expression(source) => {
                let outcome = self.evaluator.value(source, &path.at);
                let value = outcome.map_err(|error| error.in_field(&path.at, "config.path"))?;
                value.and_then(|value| value.as_str().map(String::from))
            }
            _ => path.text().map(String::from),
        };
        let text = text.ok_or_else(|| ConfigError::new(&path.at, "config.path: must be text"))?;
        Ok((path.at.resolve(&text), path.at.clone()))
    }

    fn read_include(
        &mut self,
        entry: &Entry,
        path: &Path,
        written_at: &Location,
        scope: &mut Scope,
    ) -> Result<Vec<Node>, ConfigError> {
        let list = |key| match entry.node.get("config").and_then(|config| config.get(key)) {
            None => Ok(None),
            Some(Node { value: Value::List(items), .. }) => Ok(Some(items.clone())),
            Some(other) => Err(ConfigError::new(&other.at, format!("config.{key}: must be a list"))),
        };
        if let Ok(file) = self.sources.absolute(path).canonicalize() {
            if scope.files.contains(&file) {
                return Err(ConfigError::new(
                    &entry.node.at,
                    format!("include cycle: {} ends up including itself", path.display()),
                ));
            }
            scope.files.push(file);
        }
        let mut rows = self.sources.read_include(path, written_at, &entry.node.at, list("initial")?)?;
        let mut patches = list("patches")?.into_iter().flatten().map(Patch::new).collect::<Result<Vec<_>, _>>()?;
        patches.iter_mut().for_each(|patch| patch.apply(&mut rows, self.synonyms));
        warn_of_misses(patches);
        Ok(rows)
    }
}

fn warn_of_misses(patches: Vec<Patch>) {
    for warning in patches.into_iter().filter_map(Patch::into_warning) {
        // Programs that embed the host filter its log by the host's name.
        tracing::warn!(target: "cordis_host::config", "{warning}");
    }
}

impl Spec {
    /// Puts the rows of a flat list back into their groups.
    pub fn nest(specs: Vec<Self>) -> Node {
        let mut root = Vec::new();
        for spec in specs {
            let innermost = spec.ancestors.iter().try_fold(&mut root, |rows, _| children_mut(rows.last_mut()?));
            innermost.expect("a group comes before its rows").push(spec.entry.node);
        }
        Value::List(root).into()
    }
}
