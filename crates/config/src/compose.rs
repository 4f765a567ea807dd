//! Turns a config file and its overlays into one flat list of rows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::entry::{children_mut, is_group, set_field};
use crate::patch::Patch;
use crate::{ConfigError, Entry, Evaluator, Location, Member, Node, Sources, Value};

const MAX_NESTING: usize = 32;
const MAX_ROWS: usize = 100_000;
const INCLUDE_FIELDS: [&str; 4] = ["path", "initial", "patches", "enableLogs"];

/// A row in the flat list. A group comes before its rows; a mounted include has become a group.
pub struct Spec {
    /// For a group, without its rows.
    pub entry: Entry,
    pub is_group: bool,
    /// The groups around it, outermost first, each by its id or else by its position.
    pub ancestors: Vec<String>,
    /// What its own rows have as their last ancestor.
    pub handle: String,
    /// By itself or by a group around it.
    pub disabled: bool,
    /// Its own and those of the groups around it.
    pub inject: Vec<String>,
    pub fault: Option<ConfigError>,
}

#[derive(Clone, Default)]
struct Scope {
    ancestors: Vec<String>,
    disabled: bool,
    inject: Vec<String>,
    /// The files being read, to find cycles.
    files: Vec<PathBuf>,
}

pub struct Composer<'a> {
    sources: &'a mut Sources,
    evaluator: &'a mut Evaluator,
    /// The names of each bundled plugin.
    synonyms: &'a [&'a [String]],
    patches: Vec<Patch>,
    /// Every id of the files read so far.
    ids: HashMap<String, Location>,
    specs: Vec<Spec>,
}

impl<'a> Composer<'a> {
    pub fn new(sources: &'a mut Sources, evaluator: &'a mut Evaluator, synonyms: &'a [&'a [String]]) -> Self {
        Self { sources, evaluator, synonyms, patches: Vec::new(), ids: HashMap::new(), specs: Vec::new() }
    }

    /// Fails for a fault of a file. Faults of rows are in their specs.
    pub fn compose(mut self, config: Option<&Path>, overlays: &[PathBuf]) -> Result<Vec<Spec>, ConfigError> {
        let rows = config.map(|path| self.sources.read_list(path, None)).transpose()?.unwrap_or_default();
        for overlay in overlays {
            for entry in self.sources.read_list(overlay, None)? {
                self.patches.push(Patch::new(entry)?);
            }
        }
        let files = config.and_then(|path| path.canonicalize().ok()).into_iter().collect();
        self.mount(rows, &Scope { files, ..Scope::default() })?;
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
            if let Some((mut id, at)) = row.get("id").and_then(|id| Some((id.text()?.to_owned(), id.at.clone()))) {
                while self.ids.contains_key(&id) {
                    id = format!("{}:{id}", scope.ancestors.last().map_or("", String::as_str));
                    set_field(row, Member::new("id", Value::Text(id.clone())));
                }
                if let Some(first) = own.insert(id.clone(), at.clone()) {
                    return Err(ConfigError::new(&at, format!("the id {id} is already used at {first}")));
                }
            }
            children_mut(row).map(|children| self.claim_ids(children, own, scope)).transpose()?;
        }
        Ok(())
    }

    fn add_all(&mut self, rows: Vec<Node>, scope: &Scope) -> Result<(), ConfigError> {
        let mut unnamed_groups = 0;
        for row in rows {
            if scope.ancestors.len() > MAX_NESTING || self.specs.len() >= MAX_ROWS {
                let limits = format!(
                    "a config has at most {MAX_ROWS} rows, in at most {MAX_NESTING} levels of groups and includes"
                );
                return Err(ConfigError::new(&row.at, limits));
            }
            let entry = Entry(row);
            unnamed_groups += usize::from(entry.id().is_none() && (is_group(&entry.0) || entry.is_include()));
            let by_position = || format!("{}#{unnamed_groups}", scope.ancestors.last().map_or("group", String::as_str));
            let handle = entry.id().map_or_else(by_position, Into::into);
            self.add(entry, handle, scope)?;
        }
        Ok(())
    }

    fn add(&mut self, mut entry: Entry, handle: String, scope: &Scope) -> Result<(), ConfigError> {
        let (mut disabled, mut inject) = (scope.disabled, scope.inject.clone());
        let mut fault = self.read_row(&mut entry, &mut disabled, &mut inject).err().filter(|_| !disabled);
        let inner = |scope: &Scope| Scope {
            ancestors: [&scope.ancestors, std::slice::from_ref(&handle)].concat(),
            disabled,
            inject: inject.clone(),
            files: scope.files.clone(),
        };
        let mut included = None;
        if entry.is_include() && !disabled && fault.is_none() {
            match self.include_path(&entry) {
                Ok(path) => {
                    let mut inner = inner(scope);
                    included = Some((self.read_include(&entry, &path, &mut inner)?, inner));
                    set_field(&mut entry.0, Member::new("name", Value::Text("cordis:group".into())));
                    set_field(&mut entry.0, Member::new("group", Value::Plain("true".into())));
                    set_field(&mut entry.0, Member::new("config", Value::Null));
                }
                Err(error) => fault = Some(error),
            }
        }
        let children = children_mut(&mut entry.0).map(std::mem::take);
        // The rows of a faulty group do not start, but a dump still shows them.
        let children = children.map(|rows| (rows, Scope { disabled: disabled || fault.is_some(), ..inner(scope) }));
        let (is_group, ancestors) = (children.is_some(), scope.ancestors.clone());
        self.specs.push(Spec { entry, is_group, ancestors, handle, disabled, inject, fault });
        match (included, children) {
            (Some((rows, inner)), _) => self.mount(rows, &inner),
            (None, Some((rows, inner))) => self.add_all(rows, &inner),
            (None, None) => Ok(()),
        }
    }

    fn read_row(
        &mut self,
        entry: &mut Entry,
        disabled: &mut bool,
        inject: &mut Vec<String>,
    ) -> Result<(), ConfigError> {
        if let (false, Some(node)) = (*disabled, entry.0.get("disabled")) {
            *disabled = match &node.value {
                Value::Expression(source) => {
                    self.evaluator.is_truthy(source).map_err(|why| entry.fault("disabled", why))?
                }
                _ => {
                    node.boolean().ok_or_else(|| entry.fault("disabled", "must be true, false or a !!js expression"))?
                }
            };
        }
        entry.check()?;
        inject.extend(entry.inject()?);
        if is_group(&entry.0) && children_mut(&mut entry.0).is_none() {
            return Err(entry.fault("config", "must be the group's list of rows"));
        }
        Ok(())
    }

    fn include_path(&mut self, entry: &Entry) -> Result<PathBuf, ConfigError> {
        let config = entry.0.get("config");
        if let Some(unknown) =
            config.into_iter().flat_map(Node::members).find(|field| !INCLUDE_FIELDS.contains(&field.key.as_str()))
        {
            return Err(ConfigError::new(
                &unknown.at,
                format!("config.{}: unknown field; an include has {}", unknown.key, INCLUDE_FIELDS.join(", ")),
            ));
        }
        let path = config.and_then(|config| config.get("path")).ok_or_else(|| entry.fault("config", "needs `path`"))?;
        let fault = |why: &str| ConfigError::new(&path.at, format!("config.path: {why}"));
        let text = match &path.value {
            Value::Expression(source) => self
                .evaluator
                .value(source)
                .map_err(|why| fault(&why))?
                .and_then(|value| value.as_str().map(Into::into)),
            _ => path.text().map(String::from),
        };
        Ok(path.at.resolve(&text.ok_or_else(|| fault("must be text"))?))
    }

    fn read_include(&mut self, entry: &Entry, path: &Path, scope: &mut Scope) -> Result<Vec<Node>, ConfigError> {
        let list = |key| match entry.0.get("config").and_then(|config| config.get(key)) {
            None => Ok(None),
            Some(Node { value: Value::List(items), .. }) => Ok(Some(items.clone())),
            Some(other) => Err(ConfigError::new(&other.at, format!("config.{key}: must be a list"))),
        };
        if let Ok(file) = path.canonicalize() {
            if scope.files.contains(&file) {
                return Err(ConfigError::new(
                    &entry.0.at,
                    format!("include cycle: {} ends up including itself", path.display()),
                ));
            }
            scope.files.push(file);
        }
        self.sources.note(path);
        let mut rows = match list("initial")? {
            Some(initial) if !path.exists() => initial,
            _ => self.sources.read_list(path, Some(&entry.0.at))?,
        };
        let mut patches = list("patches")?.into_iter().flatten().map(Patch::new).collect::<Result<Vec<_>, _>>()?;
        patches.iter_mut().for_each(|patch| patch.apply(&mut rows, self.synonyms));
        warn_of_misses(patches);
        Ok(rows)
    }
}

fn warn_of_misses(patches: Vec<Patch>) {
    patches
        .into_iter()
        .filter_map(Patch::into_warning)
        .for_each(|warning| tracing::warn!(target: "cordis_host::config", "{warning}"));
}

impl Spec {
    /// Puts the rows of a flat list back into their groups.
    pub fn nest(specs: Vec<Self>) -> Node {
        let mut root = Vec::new();
        for spec in specs {
            let innermost = spec.ancestors.iter().try_fold(&mut root, |rows, _| children_mut(rows.last_mut()?));
            innermost.expect("a group comes before its rows").push(spec.entry.0);
        }
        Value::List(root).into()
    }
}
