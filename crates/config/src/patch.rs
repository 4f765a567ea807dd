//! Applies the entries of an overlay to a list of rows.

use crate::entry::{children_mut, is_same_plugin, name_of, set_field};
use crate::error::ConfigError;
use crate::node::{Member, Node, Value};

/// One entry of an overlay.
pub(crate) struct Patch {
    entry: Node,
    state: State,
}

enum State {
    Untried,
    /// Why it has had no effect so far.
    Missed(String),
    Applied,
    /// It has been applied to the user's rows, and may be applied once more to the project's.
    AppliedToUser,
}

impl Patch {
    pub(crate) fn new(entry: Node) -> Result<Self, ConfigError> {
        if !matches!(entry.value, Value::Map(_)) {
            return Err(ConfigError::new(&entry.at, "a patch entry must be a mapping with `insert` or `id`"));
        }
        match entry.get("insert") {
            Some(Node { value: Value::List(_), .. }) | None => Ok(Self { entry, state: State::Untried }),
            Some(rows) => Err(ConfigError::new(&rows.at, "insert: must be a list of rows, each starting with `- `")),
        }
    }

    /// Applies the entry, unless it has been applied to another file's rows.
    pub(crate) fn apply(&mut self, rows: &mut Vec<Node>, synonyms: &[&[String]]) {
        if matches!(self.state, State::Applied) {
            return;
        }
        let inserted = self.entry.get("insert").map(Node::items);
        let outcome = match (self.entry.get("id").and_then(Node::text), inserted) {
            (None, Some(inserted)) => {
                rows.extend_from_slice(inserted);
                Ok(())
            }
            (None, None) => Err("it has neither `insert` nor `id`".into()),
            (Some(id), _) => match (find(rows, id), inserted) {
                // An earlier file may have had the row, and so a better reason.
                (None, _) if matches!(self.state, State::Missed(_)) => return,
                (None, _) => Err(format!("no row has the id {id}; to add a row, list it under `insert`")),
                (Some(row), None) => self.overwrite(row, id, synonyms),
                (Some(row), Some(inserted)) => children_mut(row)
                    .map(|rows| rows.extend_from_slice(inserted))
                    .ok_or(format!("row {id} is not a group")),
            },
        };
        match outcome {
            Ok(()) => self.state = State::Applied,
            Err(_) if matches!(self.state, State::AppliedToUser) => {}
            Err(why) => self.state = State::Missed(why),
        }
    }

    /// Lets an entry that names a row also reach the project's row of that id, which may replace the user's.
    pub(crate) fn extend_to_project(&mut self) {
        if matches!(self.state, State::Applied) && self.entry.get("id").is_some() {
            self.state = State::AppliedToUser;
        }
    }

    fn overwrite(&self, row: &mut Node, id: &str, synonyms: &[&[String]]) -> Result<(), String> {
        let expected = name_of(&self.entry);
        if !expected.is_empty() && !is_same_plugin(expected, name_of(row), synonyms) {
            return Err(format!("row {id} has the name {}, not {expected}", name_of(row)));
        }
        self.fields().for_each(|field| set_field(row, field.clone()));
        Ok(())
    }

    fn fields(&self) -> impl Iterator<Item = &Member> {
        self.entry.members().iter().filter(|field| !matches!(field.key.as_str(), "id" | "name" | "insert"))
    }

    /// What to warn of, once every file has been tried.
    pub(crate) fn into_warning(self) -> Option<ConfigError> {
        let inserts = self.entry.get("insert").is_some();
        let other_fields: Vec<_> = self.fields().map(|field| field.key.as_str()).collect();
        let warning = match &self.state {
            State::Missed(why) => format!("this patch entry was skipped: {why}"),
            // dsh ignores them too, and its overlays keep their meaning here.
            _ if inserts && !other_fields.is_empty() => format!(
                "{}: ignored beside `insert`; move this into an inserted row, or into an entry of its own",
                other_fields.join(", ")
            ),
            _ => return None,
        };
        Some(ConfigError::new(&self.entry.at, warning))
    }
}

fn find<'a>(rows: &'a mut [Node], id: &str) -> Option<&'a mut Node> {
    rows.iter_mut().find_map(|row| {
        if row.get("id").and_then(Node::text) == Some(id) { Some(row) } else { find(children_mut(row)?, id) }
    })
}
