//! Turns a tool's input schema into `parameters` that endpoints accept.
//!
//! MCP allows any JSON Schema, but an endpoint refuses the whole request if one tool's schema has a form that it does
//! not support. Such forms are rewritten. A keyword that has no accepted form is quoted in the description, where the
//! model still reads it. The server checks the arguments against its own schema in any case.

mod keywords;
mod references;
mod root;
mod subschemas;

use mcp_wire::json::mend_surrogates;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

/// A schema that needs no change keeps its server's own spelling, so that long numbers keep all their digits.
pub fn parameters(input_schema: &str) -> Box<RawValue> {
    let mended = mend_surrogates(input_schema).and_then(|bytes| String::from_utf8(bytes).ok());
    let text = mended.as_deref().unwrap_or(input_schema);
    let accepted = match serde_json::from_str::<Value>(text) {
        Ok(mut original) => {
            // A rewritten schema is in the current dialect, whichever the original named.
            if let Some(keywords) = original.as_object_mut() {
                keywords.shift_remove("$schema");
            }
            let rewritten = subschemas::rewrite(root::flatten(&original), &original);
            if rewritten == original {
                return RawValue::from_string(text.into()).expect("it was parsed above");
            }
            rewritten
        }
        // It nests too deeply or has a number such as 1e999, which an endpoint's parser may refuse as well.
        Err(_) => {
            let description = format!("Must match this JSON Schema: {text}");
            json!({"type": "object", "properties": {}, "additionalProperties": true, "description": description})
        }
    };
    to_raw_value(&accepted).expect("all keys are strings")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_root_becomes_an_object() {
        for root in ["{ }", "true", "null", r#"{"type":"string"}"#, r#"{"type":["object","null"],"properties":null}"#] {
            assert_eq!(parameters(root).get(), r#"{"type":"object","properties":{}}"#);
        }
    }

    #[test]
    fn references_cannot_make_a_schema_grow_without_bounds() {
        let branch =
            |number: usize| json!({"properties": {format!("p{number}"): {"$ref": format!("#/oneOf/{number}")}}});
        let branches: Vec<_> = (0..1000).flat_map(|number| [branch(number), json!({"$ref": "#"})]).collect();
        let sent = parameters(&json!({"oneOf": branches}).to_string());
        assert!(sent.get().len() < 8 << 20 && sent.get().contains(r#""p999":"#));
    }

    #[test]
    fn no_number_is_lost() {
        let long = r#"{"properties":{"n":{"maximum":123456789012345678901234567890}},"type":"object"}"#;
        assert_eq!(parameters(long).get(), long);
        let sent: Value = serde_json::from_str(parameters(r#"{"properties":{"n":{"maximum":1e999}}}"#).get()).unwrap();
        assert!(sent["description"].as_str().unwrap().contains("1e999"));
    }
}
