//! Changes one entry in the text of an agent's file, and leaves the rest as it was typed.

mod hunk;
mod json;
mod toml;

use serde_json::{Map, Value};

pub use self::hunk::Hunk;
use super::error::ConnectError;
use super::file::AgentFile;
use crate::syntax::Syntax;

/// The file with one entry set or removed. The result has been parsed, and differs in nothing else.
pub fn with_entry(file: &AgentFile, name: &str, entry: Option<&Value>) -> Result<AgentFile, ConnectError> {
    let edited = edited_text(file, name, entry).and_then(|text| file.with_text(text).ok());
    edited.filter(|edited| edited.is_edit_of(file, name, entry)).ok_or_else(|| ConnectError::NotEditable(name.into()))
}

/// Like [`with_entry`], for an edit that takes back the one which `hunk` describes. If the text that this wrote is
/// still there, the entry gets back its earlier text, with its layout and comments.
pub fn with_entry_undone(
    file: &AgentFile,
    name: &str,
    entry: Option<&Value>,
    hunk: Option<&Hunk>,
) -> Result<AgentFile, ConnectError> {
    let texts = hunk.into_iter().flat_map(|hunk| hunk.reversals(&file.text));
    match texts.filter_map(|text| file.with_text(text).ok()).find(|undone| undone.is_edit_of(file, name, entry)) {
        Some(undone) => Ok(undone),
        None => with_entry(file, name, entry),
    }
}

fn edited_text(file: &AgentFile, name: &str, entry: Option<&Value>) -> Option<String> {
    let section = file.section();
    let only = |entry: Option<&Value>| Map::from_iter(entry.map(|entry| (name.to_owned(), entry.clone())));
    let (old, new) = (only(file.entry(name)), only(entry));
    let path = [&section[..], &[name]].concat();
    let text = if file.agent.client().syntax() == Syntax::Toml {
        let text = toml::edit(&file.text, &section, &old, &new)?;
        let lost = missing(toml::comments(&file.text), toml::comments(&text));
        with_comments(&text, &lost, || toml::position(&text, &path))
    } else {
        let text = json::edit(&file.text, &section, &old, &new)?;
        let lost = missing(json::comments(&file.text), json::comments(&text));
        with_comments(&text, &lost, || json::position(&text, &path))
    };
    Some(with_line_endings_of(&file.text, &text))
}

/// The comments of `before` that `after` lacks.
fn missing<'a>(mut before: Vec<&'a str>, after: Vec<&str>) -> Vec<&'a str> {
    for comment in after {
        if let Some(index) = before.iter().position(|known| *known == comment) {
            before.remove(index);
        }
    }
    before
}

/// Puts the comments of fields that are gone above the line that has `position`, or else at the end.
fn with_comments(text: &str, comments: &[&str], position: impl FnOnce() -> Option<usize>) -> String {
    if comments.is_empty() {
        return text.into();
    }
    let line_start = |position: usize| text[..position].rfind('\n').map_or(0, |end| end + 1);
    let (before, after) = text.split_at(position().map_or(text.len(), line_start));
    let indent = &after[..after.len() - after.trim_start_matches([' ', '\t']).len()];
    let mut result = before.to_owned();
    for comment in comments {
        if !result.is_empty() && !result.ends_with('\n') {
            result.push('\n');
        }
        result += &format!("{indent}{comment}\n");
    }
    result + after
}

/// Gives the lines before and after the edit the endings that they had, and those in it the ending of the first line.
fn with_line_endings_of(old: &str, new: &str) -> String {
    fn content(line: &str) -> &str {
        line.trim_end_matches(['\r', '\n'])
    }
    let old: Vec<_> = old.split_inclusive('\n').collect();
    let new: Vec<_> = new.split_inclusive('\n').collect();
    let ending = if old.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
    let is_same = |(old, new): &(&&str, &&str)| content(old) == content(new);
    // A last line without an ending needs one if lines are added after it.
    let head = old.iter().zip(&new).take_while(|pair| is_same(pair) && pair.0.ends_with('\n')).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(is_same).count();

    let mut text = old[..head].concat();
    for line in &new[head..new.len() - tail] {
        text += content(line);
        if line.ends_with('\n') {
            text += ending;
        }
    }
    text + &old[old.len() - tail..].concat()
}
