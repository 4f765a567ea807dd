//! The fields of one entry. Each is removed as it is read, so that those which are left can be reported.

use serde_json::{Map, Value};

use crate::error::ServerError;

/// Fields that say nothing about how a server runs.
const DESCRIPTIVE_FIELDS: [&str; 10] =
    ["description", "name", "title", "gallery", "version", "$schema", "$comment", "_comment", "comment", "metadata"];

/// The field in which a client puts the sandbox rules that its file has for all servers.
pub const SHARED_SANDBOX: &str = "sandbox of the file";

pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn of(entry: &Value) -> Result<Self, ServerError> {
        entry.as_object().cloned().map(Self).ok_or(ServerError::NotAnObject)
    }

    /// Null if the field is not given.
    pub fn get(&self, key: &str) -> &Value {
        self.0.get(key).unwrap_or(&Value::Null)
    }

    pub fn has(&self, key: &str) -> bool {
        !self.get(key).is_null() && self.get(key) != ""
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    /// Sets a field unless it is given.
    pub fn set_default(&mut self, key: &str, value: impl Into<Value>) {
        if !self.has(key) {
            self.set(key, value);
        }
    }

    /// Gives the first of the fields `from` the name `to`, unless there is a field of that name.
    pub fn rename(&mut self, from: &[&str], to: &str) {
        if !self.has(to)
            && let Some(value) = from.iter().find_map(|key| self.take(key))
        {
            self.set(to, value);
        }
    }

    /// Replaces an object by its members, with `prefix` before their names.
    pub fn flatten(&mut self, key: &str, prefix: &str) {
        if let Value::Object(members) = self.get(key).clone() {
            self.take(key);
            self.0.extend(members.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)));
        }
    }

    /// Drops fields that have no bearing on the row.
    pub fn ignore(&mut self, keys: &[&str]) {
        self.0.retain(|key, _| !keys.contains(&key.as_str()));
    }

    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(key).filter(|value| !value.is_null())
    }

    /// An empty text counts as none.
    pub fn text(&mut self, key: &str) -> Result<Option<String>, ServerError> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let text = as_text(&value, key)?;
        Ok(if text.is_empty() { None } else { Some(text) })
    }

    /// The first of these fields that is given.
    pub fn first_text(&mut self, keys: &[&str]) -> Result<Option<String>, ServerError> {
        keys.iter().find_map(|key| self.text(key).transpose()).transpose()
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>, ServerError> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        text.to_ascii_lowercase().parse().map(Some).map_err(|_| wrong_type(key, "be true or false"))
    }

    pub fn number(&mut self, key: &str) -> Result<Option<f64>, ServerError> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
        number.map(Some).ok_or_else(|| wrong_type(key, "be a number"))
    }

    pub fn list(&mut self, key: &str) -> Result<Option<Vec<String>>, ServerError> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let items = value.as_array().ok_or_else(|| wrong_type(key, "be a list"))?;
        items.iter().map(|item| as_text(item, key).map(Some)).collect()
    }

    /// The words of a text, or of the texts in a list.
    pub fn words(&mut self, key: &str) -> Result<Vec<String>, ServerError> {
        let text = if self.get(key).is_array() { self.list(key)?.map(|list| list.join(" ")) } else { self.text(key)? };
        Ok(text.unwrap_or_default().split_whitespace().map(String::from).collect())
    }

    pub fn pairs(&mut self, key: &str) -> Result<Vec<(String, String)>, ServerError> {
        // PHP and Lua, in which tools generate such files, write an empty map as an empty list.
        let Some(value) = self.take(key).filter(|value| !is_empty(value)) else { return Ok(Vec::new()) };
        let members = value.as_object().ok_or_else(|| wrong_type(key, "map names to text"))?;
        let mut pairs = Vec::new();
        for (name, value) in members {
            if value.is_null() {
                // As an unread field, it is reported as not carried over.
                self.set(&format!("{key}.{name} (null)"), true);
            } else {
                pairs.push((name.clone(), as_text(value, key)?));
            }
        }
        Ok(pairs)
    }

    /// The names of the fields that have not been read, and may have an effect in their client.
    pub fn unread(&self) -> Vec<&str> {
        let has_effect = |key: &str, value| !DESCRIPTIVE_FIELDS.contains(&key) && !is_empty(value);
        self.0.iter().filter(|(key, value)| has_effect(key, value)).map(|(key, _)| key.as_str()).collect()
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

pub fn wrong_type(field: &str, expected: &'static str) -> ServerError {
    ServerError::WrongType { field: field.into(), expected }
}

pub fn as_text(value: &Value, field: &str) -> Result<String, ServerError> {
    match value {
        Value::String(text) => Ok(text.clone()),
        // As JavaScript spells it, in which 8080.0 is 8080.
        Value::Number(number) if number.is_f64() => Ok(number.as_f64().unwrap_or_default().to_string()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(wrong_type(field, "hold text")),
    }
}

/// The texts in a list; none if `list` is something else.
pub fn texts_in(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The members of an object; none if `object` is something else.
pub fn members_of(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
