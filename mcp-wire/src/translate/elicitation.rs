//! `elicitation/create`. 2025-06-18 has only forms with plain fields, and only 2025-11-25 names a URL request.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::capabilities::lacks_forms;
use super::untranslatable::{Untranslatable, require_capability, require_feature};
use crate::json::edit::{edit_object, is_text};
use crate::{Object, Revision, json};

/// Edits the parameters for the client, and tells whether they changed.
pub(super) fn request(params: &mut Object<'_>, to: Revision, capabilities: &str) -> Result<bool, Untranslatable> {
    let mode = params.text("mode").unwrap_or("form".into()).into_owned();
    match mode.as_str() {
        "form" => form_request(params, to, capabilities),
        "url" => url_request(params, to, capabilities),
        _ if json::get(capabilities, &["elicitation", &mode]).is_some() => Ok(false),
        _ => Err(Untranslatable::UnknownMode(mode)),
    }
}

/// Some clients answer a refusal with `content: null`, which no revision allows.
pub(super) fn response(result: &mut Object<'_>) -> bool {
    result.get("content").is_none() && result.remove("content").is_some()
}

fn url_request(params: &mut Object<'_>, to: Revision, capabilities: &str) -> Result<bool, Untranslatable> {
    require_capability(capabilities, &["elicitation", "url"])?;
    require_feature("elicitation by URL", Revision::V2025_11_25, to)?;
    if to.is_modern() {
        return Ok(params.remove("elicitationId").is_some());
    }
    if params.text("elicitationId").is_some() {
        return Ok(false);
    }
    // The client only needs the id to match a notification of completion, which a modern server never sends.
    let mut hasher = DefaultHasher::new();
    (params.get("url"), params.get("message")).hash(&mut hasher);
    params.set_text("elicitationId", &format!("{:016x}", hasher.finish()));
    Ok(true)
}

fn form_request(params: &mut Object<'_>, to: Revision, capabilities: &str) -> Result<bool, Untranslatable> {
    require_capability(capabilities, &["elicitation"])?;
    if json::get(capabilities, &["elicitation"]).is_some_and(lacks_forms) {
        return Err(Untranslatable::MissingCapability(&["elicitation", "form"]));
    }
    require_feature("elicitation", Revision::V2025_06_18, to)?;
    if to >= Revision::V2025_11_25 {
        return Ok(false);
    }
    let Some(schema) = params.get("requestedSchema") else { return Ok(false) };
    let mut fields = Object::parse(json::get(schema, &["properties"]).unwrap_or("{}"));
    // Even an optional field is not left out: the server would take that for the user's choice of nothing.
    if fields.iter().any(|(_, field)| is_text(json::get(field, &["type"]), "array")) {
        return Err(Untranslatable::MissingFeature { feature: "form fields with several choices", revision: to });
    }
    let changed = fields.map_values(|_, field| edit_object(field, titled_choices_to_enum));
    if changed {
        params.set("requestedSchema", json::set(schema, &["properties"], &fields.to_json()));
    }
    Ok(changed)
}

/// Rewrites `oneOf: [{const, title}]` as `enum` and `enumNames`.
fn titled_choices_to_enum(field: &mut Object<'_>) -> bool {
    let Some(choices) = field.get("oneOf").map(str::to_owned) else { return false };
    let mut values = Vec::new();
    let mut titles = Vec::new();
    for choice in json::items(&choices) {
        let [Some(value), title] = json::members(choice, ["const", "title"]) else { return false };
        values.push(value);
        titles.push(title.unwrap_or(value));
    }
    field.remove("oneOf");
    field.set("enum", json::list(values));
    field.set("enumNames", json::list(titles));
    true
}
