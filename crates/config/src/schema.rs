//! Describes a config file to editors.

use serde_json::json;

use crate::entry::{FIELDS, GROUP_NAMES, INCLUDE_NAMES};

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
