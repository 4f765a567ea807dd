use serde_json::json;

use crate::{ConfigError, Member, Node, Value};

const FIELDS: [&str; 6] = ["id", "name", "config", "disabled", "inject", "group"];
const GROUP_NAMES: [&str; 3] = ["cordis:group", "@cordisjs/plugin-group", "@deepseek-ai/cordis-plugin-group"];
const INCLUDE_NAMES: [&str; 3] = ["cordis:include", "@cordisjs/plugin-include", "@deepseek-ai/cordis-plugin-include"];

/// A row as it is written, before anything is known to be right about it.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry(pub Node);

impl Entry {
    pub fn id(&self) -> Option<&str> {
        self.0.get("id")?.text()
    }

    pub fn name(&self) -> &str {
        name_of(&self.0)
    }

    pub fn is_include(&self) -> bool {
        INCLUDE_NAMES.contains(&self.name())
    }

    /// Whether `name` is the path of a plugin library.
    pub fn names_a_path(&self) -> bool {
        let name = self.name();
        (name.contains('/') && !name.starts_with('@')) || name.ends_with(".so") || name.ends_with(".dylib")
    }

    pub fn member(&self, key: &str) -> Option<&Member> {
        self.0.members().iter().find(|member| member.key == key)
    }

    pub fn member_mut(&mut self, key: &str) -> Option<&mut Member> {
        let Value::Map(members) = &mut self.0.value else { return None };
        members.iter_mut().find(|member| member.key == key)
    }

    /// An error about a field, at its line or else at the row's.
    pub fn fault(&self, key: &str, message: impl std::fmt::Display) -> ConfigError {
        ConfigError::new(self.member(key).map_or(&self.0.at, |member| &member.at), format!("{key}: {message}"))
    }

    /// Checks the fields that every row has, apart from `disabled` and `inject`.
    pub fn check(&self) -> Result<(), ConfigError> {
        if !matches!(self.0.value, Value::Map(_)) {
            return Err(ConfigError::new(&self.0.at, "a row must be a mapping with `name` and `config`"));
        }
        if let Some(unknown) = self.0.members().iter().find(|member| !FIELDS.contains(&member.key.as_str())) {
            let advice = if unknown.key == "insert" {
                "this looks like an overlay; pass the file with --patch".into()
            } else {
                format!("a row has {}", FIELDS.join(", "))
            };
            return Err(self.fault(&unknown.key, format!("unknown field; {advice}")));
        }
        if self.0.get("id").is_some() && self.id().is_none() {
            return Err(self.fault("id", "must be text"));
        }
        if self.name().is_empty() {
            return Err(self.fault("name", "must name a plugin"));
        }
        match self.0.get("group").map(Node::boolean) {
            Some(None) => Err(self.fault("group", "must be true or false")),
            Some(Some(true)) if !is_group(&self.0) => Err(self.fault("group", "needs `name: cordis:group`")),
            _ => Ok(()),
        }
    }

    /// The services that the row must wait for.
    pub(crate) fn inject(&self) -> Result<Vec<String>, ConfigError> {
        let Some(inject) = self.0.get("inject") else { return Ok(Vec::new()) };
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

pub(crate) fn name_of(row: &Node) -> &str {
    row.get("name").and_then(Node::text).unwrap_or_default()
}

pub(crate) fn is_group(row: &Node) -> bool {
    GROUP_NAMES.contains(&name_of(row))
}

/// `synonyms` has the names of each bundled plugin.
pub(crate) fn is_same_plugin(a: &str, b: &str, synonyms: &[&[String]]) -> bool {
    let has_both = |has: &dyn Fn(&str) -> bool| has(a) && has(b);
    a == b
        || [GROUP_NAMES, INCLUDE_NAMES].iter().any(|names| has_both(&|name| names.contains(&name)))
        || synonyms.iter().any(|names| has_both(&|name| names.iter().any(|known| known == name)))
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

/// The JSON Schema of a config file, given the names and config schema of each known plugin.
pub fn row_schema(plugins: Vec<(Vec<String>, serde_json::Value)>) -> serde_json::Value {
    let include = json!({
        "type": "object",
        "required": ["path"],
        "additionalProperties": false,
        "properties": {
            "path": {"type": "string", "description": "The file to mount, counted from this one."},
            "initial": {"$ref": "#", "description": "The rows to use while that file is missing."},
            "patches": {"type": ["array", "null"], "description": "Patch entries for that file's rows."},
            "enableLogs": {"description": "Has no effect."},
        },
    });
    let own = [(json!(GROUP_NAMES), json!({"$ref": "#"})), (json!(INCLUDE_NAMES), include)];
    let configs = own.into_iter().chain(plugins.into_iter().map(|(names, schema)| (json!(names), schema)));
    let by_name = configs.map(|(names, schema)| {
        let required = if schema.get("required").is_some() { json!(["config"]) } else { json!([]) };
        json!({
            "if": {"required": ["name"], "properties": {"name": {"enum": names}}},
            "then": {"required": required, "properties": {"config": schema}},
        })
    });
    let fields = [
        json!({"type": ["string", "number"], "description": "Names the row for patches, reloads and messages."}),
        json!({"type": "string", "description": "A plugin's name, or the path of a plugin library."}),
        json!({"description": "The plugin's settings, or the rows of a group."}),
        json!({"type": ["boolean", "string", "null"], "description": "True, or a !!js expression, to leave the row out."}),
        json!({"type": ["array", "object", "string", "null"], "description": "Services and rows that this row waits for."}),
        json!({"type": ["boolean", "null"], "description": "Marks a cordis:group row."}),
    ];
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "cordis.yml",
        "type": ["array", "null"],
        "items": {
            "type": "object",
            "required": ["name"],
            "additionalProperties": false,
            "properties": FIELDS.map(String::from).into_iter().zip(fields).collect::<serde_json::Map<_, _>>(),
            "allOf": by_name.collect::<Vec<_>>(),
        },
    })
}
