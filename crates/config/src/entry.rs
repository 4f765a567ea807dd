//! The fields that every row has.

use std::collections::BTreeSet;
use std::path::PathBuf;

use cordis_secrets::references::names_in;

use crate::error::ConfigError;
use crate::node::{Member, Node, Value};

pub(crate) const FIELDS: [&str; 6] = ["id", "name", "config", "disabled", "inject", "group"];
pub(crate) const GROUP_NAMES: [&str; 3] =
    ["cordis:group", "@cordisjs/plugin-group", "@deepseek-ai/cordis-plugin-group"];
pub(crate) const INCLUDE_NAMES: [&str; 3] =
    ["cordis:include", "@cordisjs/plugin-include", "@deepseek-ai/cordis-plugin-include"];

/// A row as it is written, before anything is known to be right about it.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// The whole row.
    pub node: Node,
}

impl Entry {
    /// The `id`, if it is text.
    pub fn id(&self) -> Option<&str> {
        self.node.get("id")?.text()
    }

    /// The `name`; empty if it is not text.
    pub fn name(&self) -> &str {
        name_of(&self.node)
    }

    /// Whether the row mounts another file.
    pub fn is_include(&self) -> bool {
        INCLUDE_NAMES.contains(&self.name())
    }

    /// The plugin library that `name` is the path of, if it is a path.
    pub fn library_path(&self) -> Option<PathBuf> {
        let name = self.name();
        let is_path =
            (name.contains('/') && !name.starts_with('@')) || name.ends_with(".so") || name.ends_with(".dylib");
        self.node.get("name").filter(|_| is_path).map(|node| node.at.resolve(name))
    }

    /// The names in its `${credential:NAME}`, as far as they are written out. Without `expandTemplates` it has none.
    pub fn credentials(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        if let Some(config) = self.node.get("config")
            && config.get("expandTemplates").is_some_and(|switch| switch.boolean() != Some(false))
        {
            collect_credentials(config, &mut names);
        }
        names
    }

    /// A field of the row, even if it is null.
    pub fn member(&self, key: &str) -> Option<&Member> {
        self.node.members().iter().find(|member| member.key == key)
    }

    /// Like [`member`](Self::member), to change it.
    pub fn member_mut(&mut self, key: &str) -> Option<&mut Member> {
        let Value::Map(members) = &mut self.node.value else { return None };
        members.iter_mut().find(|member| member.key == key)
    }

    /// An error about a field, at its line or else at the row's.
    pub fn fault(&self, key: &str, message: impl std::fmt::Display) -> ConfigError {
        ConfigError::new(self.member(key).map_or(&self.node.at, |member| &member.at), format!("{key}: {message}"))
    }

    /// Checks the fields that every row has, apart from `disabled` and `inject`.
    pub fn check(&self) -> Result<(), ConfigError> {
        if !matches!(self.node.value, Value::Map(_)) {
            return Err(ConfigError::new(&self.node.at, "a row must be a mapping with `name` and `config`"));
        }
        if let Some(unknown) = self.node.members().iter().find(|member| !FIELDS.contains(&member.key.as_str())) {
            let advice = if unknown.key == "insert" {
                "this looks like an overlay; pass the file with --patch".into()
            } else {
                format!("a row has {}", FIELDS.join(", "))
            };
            return Err(self.fault(&unknown.key, format!("unknown field; {advice}")));
        }
        if self.node.get("id").is_some() && self.id().is_none() {
            return Err(self.fault("id", "must be text"));
        }
        if self.name().is_empty() {
            return Err(self.fault("name", "must name a plugin"));
        }
        match self.node.get("group").map(Node::boolean) {
            Some(None) => Err(self.fault("group", "must be true or false")),
            Some(Some(true)) if !is_group(&self.node) => Err(self.fault("group", "needs `name: cordis:group`")),
            _ => Ok(()),
        }
    }

    /// The services that the row must wait for.
    pub(crate) fn inject(&self) -> Result<Vec<String>, ConfigError> {
        let Some(inject) = self.node.get("inject") else { return Ok(Vec::new()) };
        let required = inject.get("required").unwrap_or(inject);
        let names = match &required.value {
            Value::List(items) => items.iter().map(|item| item.text().map(Into::into)).collect(),
            Value::Map(members) => {
                let optional = |member: &&Member| {
                    member.key == "optional" || member.node.get("required").and_then(Node::boolean) == Some(false)
                };
                Some(members.iter().filter(|member| !optional(member)).map(|member| member.key.clone()).collect())
            }
            _ => required.text().map(|name| vec![name.into()]),
        };
        names.ok_or_else(|| self.fault("inject", "must be a list of service names"))
    }
}

fn collect_credentials(node: &Node, names: &mut BTreeSet<String>) {
    match &node.value {
        Value::Text(text) | Value::Expression(text) => names.extend(names_in(text).map(String::from)),
        Value::List(items) => items.iter().for_each(|item| collect_credentials(item, names)),
        Value::Map(members) => members.iter().for_each(|member| collect_credentials(&member.node, names)),
        Value::Null | Value::Plain(_) => {}
    }
}

pub(crate) fn name_of(row: &Node) -> &str {
    row.get("name").and_then(Node::text).unwrap_or_default()
}

pub(crate) fn is_group(row: &Node) -> bool {
    GROUP_NAMES.contains(&name_of(row))
}

/// `synonyms` has the names of each bundled plugin.
pub(crate) fn is_same_plugin(a: &str, b: &str, synonyms: &[&[String]]) -> bool {
    let are_built_in_synonyms = |names: &[&str; 3]| names.contains(&a) && names.contains(&b);
    let are_synonyms = |names: &&[String]| names.iter().any(|name| name == a) && names.iter().any(|name| name == b);
    a == b || [GROUP_NAMES, INCLUDE_NAMES].iter().any(are_built_in_synonyms) || synonyms.iter().any(are_synonyms)
}

/// Sets a field of a row, in its old position if it has one.
pub(crate) fn set_field(row: &mut Node, field: Member) {
    let Value::Map(members) = &mut row.value else { return };
    match members.iter_mut().find(|member| member.key == field.key) {
        Some(member) => *member = field,
        None => members.push(field),
    }
}

/// The rows of a group; `None` for any other row, and for a group whose `config` is no list.
pub(crate) fn children_mut(row: &mut Node) -> Option<&mut Vec<Node>> {
    if !is_group(row) {
        return None;
    }
    if row.get("config").is_none() {
        set_field(row, Member::new("config", Value::List(Vec::new())));
    }
    let Value::Map(members) = &mut row.value else { return None };
    match &mut members.iter_mut().find(|member| member.key == "config")?.node.value {
        Value::List(children) => Some(children),
        _ => None,
    }
}
