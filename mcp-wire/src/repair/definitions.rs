//! The shapes of tools, prompts, resources and templates, as the strictest official client reads each member.

use std::borrow::Cow;

use super::formats::{fit_size, is_absolute_uri, is_priority, is_timestamp};
use super::shape::{Field, Fit, Losses, Shape, fit_record};
use super::tool_schemas::{fit_input_schema, fit_output_schema};
use crate::json::edit::edit_object;
use crate::schema::Node;

/// The Rust client reads no message that nests 128 levels deep, and a list puts up to six around a member.
const MAX_MEMBER_DEPTH: usize = 120;

/// What a definition defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An entry of `tools/list`.
    Tool,
    /// An entry of `prompts/list`.
    Prompt,
    /// An entry of `resources/list`.
    Resource,
    /// An entry of `resources/templates/list`.
    Template,
}

/// A definition that strict clients accept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repaired<'a> {
    /// The definition, borrowed if it was sound. `None` if it lacks a name, or a resource an absolute URI.
    pub json: Option<Cow<'a, str>>,
    /// The paths of the parts that had to be left out, such as `annotations.title`, for a warning. If `json` is
    /// `None`, the last one is to blame.
    pub lost: Vec<String>,
}

/// Repairs a whole definition, its name included, without a change of meaning where that is possible. Otherwise the
/// odd part is left out. For a tool, call this before [`crate::translate::tool`].
///
/// ```
/// use mcp_wire::repair::{Kind, definition};
///
/// let repaired = definition(Kind::Tool, r#"{"name":"t","title":7,"description":null,"inputSchema":{}}"#);
/// assert_eq!(repaired.json.unwrap(), r#"{"name":"t","inputSchema":{"type":"object"}}"#);
/// assert_eq!(repaired.lost, ["title"]);
/// ```
pub fn definition(kind: Kind, json: &str) -> Repaired<'_> {
    let fields = match kind {
        Kind::Tool => TOOL,
        Kind::Prompt => PROMPT,
        Kind::Resource => RESOURCE,
        Kind::Template => TEMPLATE,
    };
    let mut losses = Losses::default();
    let json = without_deep_members(json, &mut losses).map_or(Cow::Borrowed(json), Cow::Owned);
    let json = match fit_record(fields, &json, &mut losses) {
        Fit::Sound => Some(json),
        Fit::Repaired(json) => Some(json.into()),
        Fit::Empty | Fit::Unusable => None,
    };
    if json.is_none() && losses.0.is_empty() {
        losses.0.push("definition".into());
    }
    Repaired { json, lost: losses.0 }
}

fn without_deep_members(definition: &str, losses: &mut Losses) -> Option<String> {
    if !nests_deeper_than(definition, MAX_MEMBER_DEPTH + 1) {
        return None;
    }
    edit_object(definition, |definition| {
        definition.retain(|key, value| {
            let is_too_deep = nests_deeper_than(value, MAX_MEMBER_DEPTH);
            if is_too_deep {
                losses.0.push(key.into());
            }
            !is_too_deep
        });
        true
    })
}

fn nests_deeper_than(json: &str, levels: usize) -> bool {
    fn depth(node: &Node<'_>) -> usize {
        usize::from(node.is_object() || node.is_array()) + node.children.iter().map(depth).max().unwrap_or(0)
    }
    let has_enough_brackets = memchr::memchr2_iter(b'{', b'[', json.as_bytes()).nth(levels).is_some();
    has_enough_brackets && Node::parse(json).is_some_and(|root| depth(&root) > levels)
}

const TOOL: &[Field] = &[
    NAME,
    TITLE,
    DESCRIPTION,
    ICONS,
    META,
    Field::with_default("inputSchema", Shape::Custom(fit_input_schema), r#"{"type":"object"}"#),
    Field::optional("outputSchema", Shape::Custom(fit_output_schema)),
    Field::optional("annotations", Shape::Record(TOOL_ANNOTATIONS)),
    Field::optional("execution", Shape::Record(EXECUTION)),
];

const TOOL_ANNOTATIONS: &[Field] = &[
    TITLE,
    Field::optional("readOnlyHint", Shape::Boolean),
    Field::optional("destructiveHint", Shape::Boolean),
    Field::optional("idempotentHint", Shape::Boolean),
    Field::optional("openWorldHint", Shape::Boolean),
];

const EXECUTION: &[Field] = &[Field::optional("taskSupport", Shape::Choice(&["forbidden", "optional", "required"]))];

const PROMPT: &[Field] =
    &[NAME, TITLE, DESCRIPTION, ICONS, META, Field::optional("arguments", Shape::List(&Shape::Record(ARGUMENT)))];

const ARGUMENT: &[Field] = &[NAME, TITLE, DESCRIPTION, Field::optional("required", Shape::Boolean)];

const RESOURCE: &[Field] = &[
    Field::required("uri", Shape::Accepted(is_absolute_uri)),
    Field::or_copy_of("name", Shape::Text, "uri"),
    TITLE,
    DESCRIPTION,
    ICONS,
    META,
    MIME_TYPE,
    ANNOTATIONS,
    Field::optional("size", Shape::Custom(fit_size)),
];

const TEMPLATE: &[Field] = &[
    Field::required("uriTemplate", Shape::Text),
    Field::or_copy_of("name", Shape::Text, "uriTemplate"),
    TITLE,
    DESCRIPTION,
    ICONS,
    META,
    MIME_TYPE,
    ANNOTATIONS,
];

const NAME: Field = Field::required("name", Shape::Text);
const TITLE: Field = Field::optional("title", Shape::Text);
const DESCRIPTION: Field = Field::optional("description", Shape::Text);
const MIME_TYPE: Field = Field::optional("mimeType", Shape::Text);
const META: Field = Field::optional("_meta", Shape::Record(&[]));
const ICONS: Field = Field::optional("icons", Shape::List(&Shape::Record(ICON)));
const ANNOTATIONS: Field = Field::optional("annotations", Shape::Record(RESOURCE_ANNOTATIONS));

const ICON: &[Field] = &[
    Field::required("src", Shape::Text),
    MIME_TYPE,
    Field::optional("sizes", Shape::List(&Shape::Text)),
    Field::optional("theme", Shape::Choice(&["light", "dark"])),
];

const RESOURCE_ANNOTATIONS: &[Field] = &[
    Field::optional("audience", Shape::List(&Shape::Choice(&["user", "assistant"]))),
    Field::optional("priority", Shape::Accepted(is_priority)),
    Field::optional("lastModified", Shape::Accepted(is_timestamp)),
];
