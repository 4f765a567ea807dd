//! Disables, enables or removes one row, in whichever file decides that.
//!
//! Anchors and patches make it hard to foresee what an edit means. So each plausible edit is tried in memory, and one is
//! accepted only if the config then composes to the same rows, apart from the wanted change.

use std::path::{Path, PathBuf};

use cordis_os::Environment;
use tracing::subscriber::{NoSubscriber, with_default};

use super::layout::Step;
use super::splice::Document;
use crate::compose::{Composer, Spec};
use crate::emit::to_flow;
use crate::error::ConfigError;
use crate::expression::Evaluator;
use crate::file::read_text;
use crate::location::Location;
use crate::node::{Member, Node, Value};
use crate::sources::Sources;
use crate::stamps::Stamps;
use crate::yaml::parse;

const DISABLED: &str = "disabled";
/// An expression in `disabled` is put between these to disable its row, so that enabling can bring it back.
const OVERRIDE: [&str; 2] = ["true || (", ")"];

/// What is to become of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It gets `disabled: true`.
    Disable,
    /// It loses that.
    Enable,
    /// It is deleted, with the rows in it if it is a group.
    Remove,
}

/// The one file that a change has to rewrite.
pub struct NewText {
    /// An absolute path, in which links have not been followed.
    pub file: PathBuf,
    /// The text that the change was derived from.
    pub before: String,
    /// The text to write.
    pub after: String,
}

/// Why a row cannot be changed.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    /// A file has a fault.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The row is in a pipe, or in another thing that cannot be written back.
    #[error("it is written in {}, which is not a regular file", .0.display())]
    NotAFile(PathBuf),
    /// The row is off because a group is.
    #[error("the group around it, at {0}, is disabled; enable that group")]
    GroupIsDisabled(Location),
    /// The row is off because its expression is true.
    #[error("the expression at {0} turns it off; change what that reads, or edit it by hand")]
    DisabledByExpression(Location),
    /// Each edit that was tried changes too much or too little.
    #[error(
        "no edit at {0} changes this row and no other, as when rows share a YAML anchor or a file is included twice; edit it by hand"
    )]
    NoSafeEdit(Location),
}

/// An edit that may have the wanted effect, of the mapping that starts at a place or has a key there.
enum Attempt<'a> {
    RemoveRow(&'a Location),
    RemoveDisabled(&'a Location),
    SetDisabled(&'a Location, Value),
}

/// A config and its overlays. It writes nothing itself.
pub struct RowEditor {
    config: Option<PathBuf>,
    overlays: Vec<PathBuf>,
    plugin_names: Vec<String>,
    environment: Environment,
    sources: Sources,
}

impl RowEditor {
    /// `plugin_names` are the names of the bundled plugin, any of which a patch may use for its rows.
    pub fn new(
        config: Option<PathBuf>,
        overlays: &[PathBuf],
        plugin_names: &[&str],
        environment: &Environment,
    ) -> Self {
        Self {
            config,
            overlays: overlays.into(),
            plugin_names: plugin_names.iter().map(ToString::to_string).collect(),
            environment: environment.clone(),
            sources: Sources::default(),
        }
    }

    /// The rows as the files are now. No plugin library is loaded.
    pub fn rows(&mut self) -> Result<Vec<Spec>, ConfigError> {
        self.sources.begin_load(self.environment.folder());
        let mut evaluator = Evaluator::new(self.environment.clone());
        let synonyms = [&self.plugin_names[..]];
        let composer = Composer::new(&mut self.sources, &mut evaluator, &synonyms);
        // The warnings about patches would be repeated for each attempt.
        with_default(NoSubscriber::new(), || composer.compose(self.config.as_deref(), &self.overlays))
    }

    /// The files of the last composition, as they were just before it.
    pub fn files(&self) -> Stamps {
        self.sources.watchable()
    }

    /// The edit that makes this change to `rows[index]`. `None` if the row is that way already.
    pub fn plan(&mut self, rows: &[Spec], index: usize, change: Change) -> Result<Option<NewText>, EditError> {
        let row = &rows[index];
        let attempts = match change {
            Change::Disable => attempts_to_disable(row),
            Change::Enable => attempts_to_enable(rows, index)?,
            Change::Remove => vec![Attempt::RemoveRow(&row.entry.node.at)],
        };
        if attempts.is_empty() {
            return Ok(None);
        }
        for attempt in attempts {
            let (Attempt::RemoveRow(at) | Attempt::RemoveDisabled(at) | Attempt::SetDisabled(at, _)) = attempt;
            let file = self.sources.absolute(&at.file);
            if !file.is_file() {
                return Err(EditError::NotAFile(file));
            }
            let before =
                read_text(&file).map_err(|error| ConfigError::new(at, format!("cannot read the file: {error}")))?;
            let Some(document) = Document::new(&before) else { continue };
            for path in paths_to(&parse(&before, &at.file)?, at) {
                let Some(after) = attempt.apply(&document, &path) else { continue };
                if self.rows_with(&file, &after).is_ok_and(|new| has_only_changed(rows, &new, index, change)) {
                    return Ok(Some(NewText { file, before, after }));
                }
            }
        }
        Err(EditError::NoSafeEdit(row.entry.node.at.clone()))
    }

    /// The rows as they would be if `file` had this text.
    fn rows_with(&mut self, file: &Path, text: &str) -> Result<Vec<Spec>, ConfigError> {
        self.sources.set_draft(Some((file, text)));
        let rows = self.rows();
        self.sources.set_draft(None);
        rows
    }
}

impl Attempt<'_> {
    fn apply(&self, document: &Document, path: &[Step]) -> Option<String> {
        match self {
            Self::RemoveRow(_) => document.without(path),
            Self::RemoveDisabled(_) => document.without(&[path, &[Step::Key(DISABLED.into())]].concat()),
            Self::SetDisabled(_, value) => document.with_member(path, DISABLED, &to_flow(&value.clone().into())),
        }
    }
}

fn attempts_to_disable(row: &Spec) -> Vec<Attempt<'_>> {
    let value = match row.entry.node.get(DISABLED) {
        Some(node) if node.boolean() == Some(true) || overridden_expression(node).is_some() => return Vec::new(),
        Some(Node { value: Value::Expression(source), .. }) => {
            Value::Expression([OVERRIDE[0], source.trim_end().trim_end_matches(';'), OVERRIDE[1]].concat())
        }
        _ => Value::Plain("true".into()),
    };
    places_of_disabled(row).map(|at| Attempt::SetDisabled(at, value.clone())).collect()
}

fn attempts_to_enable(rows: &[Spec], index: usize) -> Result<Vec<Attempt<'_>>, EditError> {
    let row = &rows[index];
    if !row.disabled {
        return Ok(Vec::new());
    }
    // A group comes before its rows, so the nearest earlier row at each lower depth is a group around this one.
    let group_at = |depth: usize| rows[..index].iter().rfind(|earlier| earlier.ancestors.len() == depth);
    if let Some(group) = (0..row.ancestors.len()).filter_map(group_at).find(|group| group.disabled) {
        return Err(EditError::GroupIsDisabled(group.entry.node.at.clone()));
    }
    let Some(node) = row.entry.node.get(DISABLED) else { return Err(EditError::NoSafeEdit(row.entry.node.at.clone())) };
    let set_to = |value: Value| places_of_disabled(row).map(move |at| Attempt::SetDisabled(at, value.clone()));
    match (&node.value, overridden_expression(node)) {
        (_, Some(original)) => Ok(set_to(Value::Expression(original.into())).collect()),
        (Value::Expression(_), None) => Err(EditError::DisabledByExpression(node.at.clone())),
        _ => Ok([Attempt::RemoveDisabled(&row.entry.node.at)]
            .into_iter()
            .chain(set_to(Value::Plain("false".into())))
            .collect()),
    }
}

/// The row itself, and then the patch or the anchor that it has its `disabled` from.
fn places_of_disabled(row: &Spec) -> impl Iterator<Item = &Location> {
    [&row.entry.node.at].into_iter().chain(row.entry.member(DISABLED).map(|member| &member.at))
}

/// The expression that [`Change::Disable`] has put between the parts of [`OVERRIDE`].
fn overridden_expression(disabled: &Node) -> Option<&str> {
    let Value::Expression(source) = &disabled.value else { return None };
    source.strip_prefix(OVERRIDE[0])?.strip_suffix(OVERRIDE[1])
}

/// The paths to the mappings that start at `at` or have their `disabled` there. An alias gives one more path.
fn paths_to(node: &Node, at: &Location) -> Vec<Vec<Step>> {
    let items = node.items().iter().enumerate().map(|(index, item)| (Step::Item(index), item));
    let members = node.members().iter().map(|member| (Step::Key(member.key.clone()), &member.node));
    let mut paths = Vec::new();
    for (step, child) in items.chain(members) {
        let has_key_there = child.members().iter().any(|member| member.key == DISABLED && member.at == *at);
        if matches!(child.value, Value::Map(_)) && (child.at == *at || has_key_there) {
            paths.push(vec![step.clone()]);
        }
        paths.extend(paths_to(child, at).into_iter().map(|rest| [vec![step.clone()], rest].concat()));
    }
    paths
}

/// Whether `new` is `old` with this change to the row at `index`.
fn has_only_changed(old: &[Spec], new: &[Spec], index: usize, change: Change) -> bool {
    let row = &old[index];
    let inner_rows = old[index + 1..].iter().take_while(|next| next.ancestors.len() > row.ancestors.len()).count();
    let (earlier, later) = (&old[..index], &old[index + 1 + inner_rows..]);
    let Some(changed) = new.len().checked_sub(later.len()).and_then(|end| new.get(index..end)) else { return false };
    let mut others = earlier.iter().zip(new).chain(later.iter().rev().zip(new.iter().rev()));
    // An id is left out, because it loses its prefix when the row that it clashed with is gone.
    if !others.all(|(old, new)| old.ancestors.len() == new.ancestors.len() && fields(old, "id").eq(fields(new, "id"))) {
        return false;
    }
    let Some(edited) = changed.first() else { return change == Change::Remove };
    // An include is listed as a group while it is enabled, so only other rows can be compared.
    let is_same_row =
        row.entry.is_include() || edited.entry.is_include() || fields(row, DISABLED).eq(fields(edited, DISABLED));
    let disabled = edited.entry.node.get(DISABLED);
    let is_forced_off =
        disabled.is_some_and(|node| node.boolean() == Some(true) || overridden_expression(node).is_some());
    match change {
        Change::Disable => is_same_row && is_forced_off && edited.disabled,
        Change::Enable => is_same_row && !is_forced_off,
        Change::Remove => false,
    }
}

fn fields<'a>(row: &'a Spec, except: &'a str) -> impl Iterator<Item = &'a Member> {
    row.entry.node.members().iter().filter(move |member| member.key != except)
}
