//! Which values Ajv, the validator of the official TypeScript clients, compiles for each keyword of JSON Schema.

use std::collections::HashSet;

use crate::schema::Node;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const ORDERED_FORMATS: [&str; 5] = ["date", "time", "date-time", "iso-time", "iso-date-time"];

/// What to do with one member of a schema.
pub(super) enum Verdict {
    Sound,
    /// Its value is a schema.
    Subschema,
    /// Each of its items or members is a schema.
    Subschemas,
    /// Its value is a reference.
    Reference,
    /// Ajv refuses it, and the schema means the same without it.
    Meaningless,
    /// Ajv refuses it.
    Odd,
}

/// Judges the member `keyword` of `schema`. A keyword that Ajv does not know is sound.
pub(super) fn judge(keyword: &Node<'_>, schema: &Node<'_>) -> Verdict {
    let sound_if = |is_sound| is_sound_then(is_sound, Verdict::Sound);
    let verdict = match &*keyword.key {
        "$ref" => is_sound_then(keyword.text().is_some(), Verdict::Reference),
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => is_sound_then(keyword.is_array(), Verdict::Subschemas),
        "items" if keyword.is_array() => Verdict::Subschemas,
        "additionalItems"
        | "additionalProperties"
        | "contains"
        | "else"
        | "if"
        | "items"
        | "not"
        | "propertyNames"
        | "then"
        | "unevaluatedItems"
        | "unevaluatedProperties" => is_sound_then(is_schema(keyword), Verdict::Subschema),
        // PHP writes an empty object as `[]`.
        "properties" | "patternProperties" if keyword.is_array() && keyword.children.is_empty() => Verdict::Meaningless,
        "properties" | "dependencies" | "dependentSchemas" => is_sound_then(keyword.is_object(), Verdict::Subschemas),
        "patternProperties" => {
            let has_sound_patterns = keyword.children.iter().all(|property| is_regex(&property.key));
            is_sound_then(keyword.is_object() && has_sound_patterns, Verdict::Subschemas)
        }
        "type" if keyword.is_array() => sound_if(!keyword.children.is_empty() && keyword.children.iter().all(is_type)),
        "type" => sound_if(is_type(keyword)),
        "enum" => sound_if(keyword.is_array() && !keyword.children.is_empty()),
        // Drafts 3 and 4 had booleans here, of which `false` is the default.
        "required" | "exclusiveMaximum" | "exclusiveMinimum" if keyword.raw == "false" => Verdict::Meaningless,
        "required" => sound_if(keyword.is_array()),
        "dependentRequired" => sound_if(keyword.is_object()),
        "exclusiveMaximum" | "exclusiveMinimum" | "maxContains" | "maxItems" | "maxLength" | "maxProperties"
        | "maximum" | "minContains" | "minItems" | "minLength" | "minProperties" | "minimum" | "multipleOf" => {
            sound_if(keyword.raw.starts_with(|first: char| first == '-' || first.is_ascii_digit()))
        }
        "uniqueItems" => sound_if(is_boolean(keyword)),
        "format" => sound_if(keyword.text().is_some()),
        "formatExclusiveMaximum" | "formatExclusiveMinimum" | "formatMaximum" | "formatMinimum" => {
            let format = schema.member("format").and_then(Node::text);
            sound_if(keyword.text().is_some() && format.is_some_and(|format| ORDERED_FORMATS.contains(&&*format)))
        }
        "pattern" => sound_if(keyword.text().is_some_and(|pattern| is_regex(&pattern))),
        "nullable" if is_sound_nullable(keyword, schema) => Verdict::Sound,
        "nullable" | "id" | "$async" => Verdict::Meaningless,
        _ => Verdict::Sound,
    };
    if matches!(verdict, Verdict::Odd) && keyword.raw == "null" { Verdict::Meaningless } else { verdict }
}

/// Whether a value can stand where a schema belongs.
pub(super) fn is_schema(value: &Node<'_>) -> bool {
    value.is_object() || is_boolean(value)
}

/// Whether a schema with this keyword can become stricter when one of its subschemas becomes looser.
pub(super) fn inverts_subschemas(keyword: &str) -> bool {
    matches!(keyword, "not" | "oneOf" | "if" | "maxContains" | "unevaluatedItems" | "unevaluatedProperties")
}

/// Whether the keyword exempts values from `additionalProperties` or `items`, so that a schema is stricter without it.
pub(super) fn exempts_values(keyword: &str) -> bool {
    matches!(keyword, "properties" | "patternProperties" | "prefixItems")
}

fn is_sound_then(is_sound: bool, verdict: Verdict) -> Verdict {
    if is_sound { verdict } else { Verdict::Odd }
}

fn is_boolean(value: &Node<'_>) -> bool {
    matches!(value.raw, "true" | "false")
}

fn is_type(value: &Node<'_>) -> bool {
    value.text().is_some_and(|name| TYPES.contains(&&*name))
}

/// `nullable` comes from OpenAPI, where it only has an effect beside `type`.
fn is_sound_nullable(nullable: &Node<'_>, schema: &Node<'_>) -> bool {
    let Some(types) = schema.member("type") else { return false };
    let allows_null = types.children.iter().chain([types]).any(|name| name.text().is_some_and(|name| name == "null"));
    nullable.raw == "true" || (nullable.raw == "false" && !allows_null)
}

/// Whether `new RegExp(pattern, "u")` succeeds.
fn is_regex(pattern: &str) -> bool {
    // The library recurses over alternatives without a limit of its own.
    const MAX_ALTERNATIVES: usize = 1000;
    let flags = regress::Flags { unicode: true, no_opt: true, ..Default::default() };
    pattern.matches('|').count() <= MAX_ALTERNATIVES
        && !repeats_word_boundary(pattern)
        && !needs_recent_javascript(pattern)
        && regress::Regex::with_flags(pattern, flags).is_ok()
}

/// The library allows a quantifier after `\b`, and JavaScript does not.
fn repeats_word_boundary(pattern: &str) -> bool {
    pattern.as_bytes().windows(3).any(|bytes| matches!(bytes, [b'\\', b'b' | b'B', b'*' | b'+' | b'?' | b'{']))
}

/// Flags on a group, as in `(?i:a)`, and a group name that is used twice came only with Node 23.
fn needs_recent_javascript(pattern: &str) -> bool {
    let mut names = HashSet::new();
    pattern.split("(?").skip(1).any(|group| {
        let name = group.strip_prefix('<').filter(|rest| !rest.starts_with(['=', '!']));
        let repeats_name = name.is_some_and(|rest| !names.insert(rest.split('>').next()));
        repeats_name || group.starts_with(['i', 'm', 's', '-'])
    })
}
