//! What is searched of a tool.

use mcp_wire::{Object, json};

use crate::text::{cut, first_sentence, spelled_out};

/// Each field is cut here, so that one huge definition cannot slow down the indexing of all.
const MAX_FIELD_BYTES: usize = 8 << 10;
/// A model reads only the first tokens of a text, and these bytes hold more than enough of them.
const MAX_PASSAGE_BYTES: usize = 2 << 10;

/// The texts of one tool.
pub struct Document {
    /// What a search returns for it.
    pub(crate) name: String,
    pub(crate) server: String,
    /// Its name at its server.
    pub(crate) own_name: String,
    pub(crate) title: String,
    pub(crate) description: String,
    pub(crate) parameter_names: String,
    pub(crate) parameter_descriptions: String,
    /// The values that its parameters allow.
    pub(crate) choices: String,
}

impl Document {
    /// A search returns `name`. `own_name` is what `server` calls the tool, and `definition` is JSON. Parts of the
    /// definition that are malformed are left out.
    pub fn new(name: &str, server: &str, own_name: &str, definition: &str) -> Self {
        // A server that is itself a gateway has put the names of its servers before those of their tools.
        let (server, own_name) = match own_name.split_once("__") {
            Some((inner_server, own_name)) => (format!("{server} {inner_server}"), own_name),
            None => (server.into(), own_name),
        };
        let [title, annotations, description, schema] =
            json::members(definition, ["title", "annotations", "description", "inputSchema"]);
        let title = title.or_else(|| json::get(annotations?, &["title"]));

        let (mut names, mut descriptions, mut choices) = (Vec::new(), Vec::new(), Vec::new());
        let parameters = schema.and_then(|schema| json::get(schema, &["properties"]));
        for (name, schema) in Object::parse(parameters.unwrap_or("{}")).iter() {
            let [description, allowed] = json::members(schema, ["description", "enum"]);
            names.push(spelled_out(name));
            descriptions.push(text_of(description));
            choices.extend(json::items(allowed.unwrap_or("[]")).into_iter().map(|choice| text_of(Some(choice))));
        }
        let joined = |texts: Vec<String>| cut(&texts.join(", "), MAX_FIELD_BYTES).to_owned();
        Self {
            name: name.into(),
            server,
            own_name: cut(own_name, MAX_FIELD_BYTES).into(),
            title: text_of(title),
            description: text_of(description),
            parameter_names: joined(names),
            parameter_descriptions: joined(descriptions),
            choices: joined(choices),
        }
    }

    /// The texts that a model reads. The short one keeps the details of a long description from drowning its purpose.
    pub(crate) fn passages(&self) -> [String; 2] {
        let name = spelled_out(&format!("{} {}", self.server, self.own_name));
        let description = if self.description.is_empty() { &self.title } else { &self.description };
        let short = format!("{name}: {}", first_sentence(description));
        let long = format!("{name}: {description} {}", self.parameter_names);
        [short, long].map(|passage| cut(passage.trim_end(), MAX_PASSAGE_BYTES).into())
    }
}

/// The content of a JSON string. Anything else has none.
fn text_of(json: Option<&str>) -> String {
    cut(json.and_then(json::unquote).unwrap_or_default().trim(), MAX_FIELD_BYTES).into()
}
