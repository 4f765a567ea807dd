//! Sets one field of a row that a further agent is to share.

use std::path::PathBuf;

use cordis_config::{Location, Member, Node, Value, parse};
use cordis_os::Environment;

use super::error::ConnectError;
use crate::error::WriteError;
use crate::file::LockedFile;
use crate::write::replace_keeping_trust;

/// A field that an existing row's `config` must have before the row can serve another agent.
#[derive(Clone)]
pub struct RowEdit {
    /// The row's `serverName`.
    pub row: String,
    /// The field's name.
    pub field: &'static str,
    /// A number, or `true`.
    pub value: String,
    /// The config, or the included file that has the row.
    pub(super) file: PathBuf,
}

impl RowEdit {
    /// Edits the file, and keeps all else in it as it was typed.
    pub fn write(&self, environment: &Environment) -> Result<(), ConnectError> {
        let path = environment.folder().join(&self.file);
        let unwritable = |cause: WriteError| ConnectError::State { file: path.clone(), cause };
        let file = LockedFile::open(&path).map_err(unwritable)?;
        let text = self.edited(&file.text).ok_or_else(|| ConnectError::RowNotEditable {
            row: self.row.clone(),
            setting: format!("{}: {}", self.field, self.value),
        })?;
        replace_keeping_trust(&file, &path, &text, Vec::new(), environment).map_err(unwritable)
    }

    /// Tries the field in block style and in flow style, and takes the text that parses to the intended rows.
    fn edited(&self, text: &str) -> Option<String> {
        let Self { field, value, .. } = self;
        let mut expected = parse(text, &self.file).ok()?;
        let config = config_of(&mut expected, &self.row)?;
        let candidates = match config.get(field) {
            Some(old) => {
                let (before, rest) = split_at(text, &old.at)?;
                vec![[before, value, rest.strip_prefix(old.text()?)?].concat()]
            }
            None => {
                let last_key = &config.members().last()?.at;
                let (before, rest) = split_at(text, last_key)?;
                let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
                let indent = " ".repeat(last_key.column - 1);
                vec![
                    format!("{before}{field}: {value}{newline}{indent}{rest}"),
                    format!("{before}\"{field}\": {value}, {rest}"),
                ]
            }
        };
        self.apply_to(config);
        candidates.into_iter().find(|candidate| parse(candidate, &self.file).is_ok_and(|rows| rows == expected))
    }

    /// A new field goes before the last one, whose key is a place in the text that is known.
    pub(super) fn apply_to(&self, config: &mut Node) {
        let Value::Map(members) = &mut config.value else { return };
        let new = Member::new(self.field, Value::Plain(self.value.clone()));
        match members.iter_mut().find(|member| member.key == self.field) {
            Some(member) => *member = new,
            None => members.insert(members.len().saturating_sub(1), new),
        }
    }
}

fn config_of<'a>(node: &'a mut Node, row: &str) -> Option<&'a mut Node> {
    if node.get("disabled").and_then(Node::text) == Some("true") {
        return None;
    }
    if node.get("serverName").and_then(Node::text) == Some(row) {
        return Some(node);
    }
    node.children_mut().into_iter().find_map(|child| config_of(child, row))
}

fn split_at<'a>(text: &'a str, at: &Location) -> Option<(&'a str, &'a str)> {
    let line_start: usize = text.split_inclusive('\n').take(at.line.checked_sub(1)?).map(str::len).sum();
    let (column, _) = text[line_start..].char_indices().nth(at.column.checked_sub(1)?)?;
    Some(text.split_at(line_start + column))
}
