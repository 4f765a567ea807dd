//! The top level of a tool's `inputSchema` and `outputSchema`, which clients check as part of the definition.

use super::compilable::fit_compilable;
use super::shape::{Field, Fit, Losses, Shape, fit_of_non_object, fit_record};
use crate::json::edit::{is_object, is_text};
use crate::{Object, json};

const DIALECT: Field = Field::optional("$schema", Shape::Text);
const PROPERTIES: Field = Field::optional("properties", Shape::Custom(fit_properties));
const REQUIRED: Field = Field::optional("required", Shape::List(&Shape::Text));
const OBJECT_TYPE: Field = Field::with_default("type", Shape::Custom(fit_object_type), r#""object""#);

/// Arguments are always an object, so saying so changes nothing about which ones the schema accepts.
pub(super) fn fit_input_schema(schema: &str, losses: &mut Losses) -> Fit {
    if schema == "true" {
        return Fit::Empty;
    }
    fit_record(&[DIALECT, OBJECT_TYPE, PROPERTIES, REQUIRED], schema, losses)
}

/// The type of the root stays as it is: translation wraps one that is no object for the clients that need it.
pub(super) fn fit_output_schema(schema: &str, losses: &mut Losses) -> Fit {
    if schema == "true" {
        return Fit::Empty;
    }
    if !is_object(schema) {
        return fit_of_non_object(schema);
    }
    let fit_top_level =
        |schema: &str, losses: &mut Losses| fit_record(&[DIALECT, PROPERTIES, REQUIRED], schema, losses);
    match fit_compilable(schema, losses) {
        Fit::Sound => fit_top_level(schema, losses),
        Fit::Repaired(schema) => match fit_top_level(&schema, losses) {
            Fit::Sound => Fit::Repaired(schema),
            other => other,
        },
        other => other,
    }
}

fn fit_object_type(value: &str, _: &mut Losses) -> Fit {
    if is_text(Some(value), "object") {
        Fit::Sound
    } else if json::items(value).into_iter().any(|name| is_text(Some(name), "object")) {
        Fit::Repaired(json::quote("object"))
    } else {
        Fit::Unusable
    }
}

/// Up to 2025-11-25 the schema of each property must be an object, although JSON Schema also allows booleans.
fn fit_properties(value: &str, losses: &mut Losses) -> Fit {
    if !is_object(value) {
        return fit_of_non_object(value);
    }
    let mut properties = Object::parse(value);
    let changed = properties.map_values(|name, schema| match schema {
        _ if is_object(schema) => None,
        "true" | "null" => Some("{}".into()),
        "false" => Some(r#"{"not":{}}"#.into()),
        _ => {
            losses.within(name, |_| fit_of_non_object(schema));
            Some("{}".into())
        }
    });
    if changed { Fit::Repaired(properties.to_json()) } else { Fit::Sound }
}
