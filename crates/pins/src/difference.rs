//! How a row's present definitions differ from earlier ones, for a person to read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use mcp_wire::Object;

use crate::definition::{Definition, Definitions, Verdict};
use crate::layout;
use crate::pins::Pins;

/// A name is cut to this many characters in a summary.
const MAX_NAME_LENGTH: usize = 128;

/// What has become of a definition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It is new.
    Added,
    /// It is another one now.
    Changed,
    /// It is gone.
    Removed,
}

/// One definition that differs. It displays as a summary without the server's text, apart from the name.
#[derive(Debug)]
pub struct Difference<'a> {
    noun: &'static str,
    /// `None` for the instructions.
    name: Option<&'a str>,
    old: Option<&'a Definition>,
    new: Option<&'a Definition>,
}

/// The instructions first, then tools and prompts by name.
pub fn differences<'a>(old: &'a Pins, new: &'a Pins) -> Vec<Difference<'a>> {
    let by_name = |noun, old: &'a Definitions, new: &'a Definitions| {
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        names.into_iter().map(move |name| Difference { noun, name: Some(name), old: old.get(name), new: new.get(name) })
    };
    let about = Difference {
        noun: "instructions, title or description",
        name: None,
        old: Some(&old.about),
        new: Some(&new.about),
    };
    let tools = by_name("tool", &old.tools, &new.tools);
    let prompts = by_name("prompt", &old.prompts, &new.prompts);
    let differs = |pair: &Difference<'_>| match (pair.old, pair.new) {
        (Some(old), Some(new)) => old != new && old.judge(&new.to_json()) == Verdict::Changed,
        _ => true,
    };
    [about].into_iter().chain(tools).chain(prompts).filter(differs).collect()
}

impl Difference<'_> {
    /// Which kind of difference it is.
    pub fn change(&self) -> Change {
        match (self.old, self.new) {
            (None, _) => Change::Added,
            (_, None) => Change::Removed,
            _ => Change::Changed,
        }
    }

    /// Each field that differs, on a line with its path. Its old value follows after `-`, and its new one after `+`.
    pub fn lines(&self) -> Vec<String> {
        let [old, new] = [self.old, self.new].map(|side| side.map_or_else(|| "{}".into(), Definition::to_json));
        let mut lines = Vec::new();
        compare("", Some(&old), Some(&new), &mut lines);
        lines
    }
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(name) = self.name else { return write!(formatter, "its {} have changed", self.noun) };
        let change = match self.change() {
            Change::Added => "is new",
            Change::Changed => "has changed",
            Change::Removed => "is gone",
        };
        write!(formatter, "the {} {} {change}", self.noun, visible(&format!("{name:.MAX_NAME_LENGTH$}")))
    }
}

fn compare(path: &str, old: Option<&str>, new: Option<&str>, lines: &mut Vec<String>) {
    if old == new {
        return;
    }
    if let (Some(old), Some(new)) = (old.and_then(members), new.and_then(members)) {
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for key in keys {
            let separator = if path.is_empty() { "" } else { "." };
            let [old, new] = [&old, &new].map(|side| side.get(key).map(String::as_str));
            compare(&format!("{path}{separator}{}", visible(key)), old, new, lines);
        }
        return;
    }
    if !path.is_empty() {
        lines.push(path.into());
    }
    for (sign, value) in [('-', old), ('+', new)] {
        lines.extend(
            value.map(layout::indented).iter().flat_map(|text| text.lines()).map(|line| format!("{sign} {line}")),
        );
    }
}

/// `None` for anything but an object in which each key occurs once. All else is shown whole, so that nothing is left out.
fn members(json: &str) -> Option<BTreeMap<String, String>> {
    let object = Object::parse(json);
    let members: BTreeMap<_, _> = object.iter().map(|(key, value)| (key.into(), value.into())).collect();
    (json.starts_with('{') && members.len() == object.iter().count()).then_some(members)
}

fn visible(text: &str) -> String {
    let quoted = layout::quote(text);
    quoted[1..quoted.len() - 1].into()
}
