//! Fetches all of a server's tools and names them, without touching the registry.

use std::sync::Arc;

use foldhash::HashSet;
use host_abi::Definition;
use mcp_wire::headers::Mirror;
use mcp_wire::json::{self, Cursor, JsonError};

use crate::config::{Names, Selection, Settings};
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::naming;
use crate::output_schema::OutputSchema;
use crate::paging::{Fetched, MAX_ITEMS, TOOLS};
use crate::quirks::lists::DEFAULT_INPUT_SCHEMA;
use crate::resources::ResourceTool;
use crate::session::Session;
use crate::tool::ServerTool;

/// A server's tools, as they are listed and, in the same order, as they are called.
#[derive(Default)]
pub struct Catalog {
    pub definitions: Vec<Definition>,
    /// The server's own name of each tool. It is empty, or missing at the end, where the public name is just the
    /// namespace and that name.
    pub own_names: Vec<String>,
    pub actions: Vec<Action>,
    /// The public names of the tools that `includeTools` or `excludeTools` leaves out. One that has a hash is also here
    /// with the tool's own name, as a person may type that.
    pub filtered_names: Vec<String>,
    /// The patterns of `includeTools` and `excludeTools` that no tool has matched, each with its field.
    pub unmatched_patterns: Vec<String>,
}

/// What calling a listed tool does.
pub enum Action {
    Call(ServerTool),
    Resources(ResourceTool),
}

pub async fn fetch(session: &Session) -> Result<Fetched<Catalog>, Failure> {
    let settings = &*session.settings;
    let offers = session.negotiated().offers;
    let mut builder = Builder {
        settings,
        mirrors_parameters: session.mirrors_parameters(),
        selection: settings.filter.start_selection(),
        names: HashSet::default(),
        namespace: naming::namespace(&settings.server_name),
        catalog: Catalog::default(),
    };
    let summary = TOOLS.fetch(session, offers.tools.is_declared, |tools| builder.add_page(tools)).await?;
    if settings.resources && offers.resources.is_declared {
        for tool in ResourceTool::ALL {
            builder.add_resource_tool(tool);
        }
    }
    let unmatched_patterns = builder.selection.unmatched_patterns();
    Ok(Fetched { items: Catalog { unmatched_patterns, ..builder.catalog }, summary })
}

struct Builder<'a> {
    settings: &'a Settings,
    mirrors_parameters: bool,
    selection: Selection<'a>,
    /// The public names of all tools, also of those that are left out.
    names: HashSet<String>,
    namespace: String,
    catalog: Catalog,
}

impl Builder<'_> {
    fn define(&mut self, name: String, raw_name: &str, fields: String) {
        if name.strip_prefix(&self.namespace) != Some(raw_name) {
            self.catalog.own_names.resize(self.catalog.definitions.len(), String::new());
            self.catalog.own_names.push(raw_name.into());
        }
        self.catalog.definitions.push(Definition { name, fields });
    }

    fn add_page(&mut self, tools: &str) -> Result<(), Failure> {
        let page = read_page(tools).map_err(|_| TOOLS.refuse("`tools` is not a list of objects"))?;
        let count = page.len().min(MAX_ITEMS);
        self.names.reserve(count);
        self.catalog.definitions.reserve(count);
        self.catalog.actions.reserve(count);
        page.into_iter().try_for_each(|listed| self.add_tool(listed))
    }

    fn add_tool(&mut self, listed: ListedTool<'_>) -> Result<(), Failure> {
        let server_name = &self.settings.server_name;
        let raw_name = listed.name.ok_or_else(|| TOOLS.refuse("a tool has no name"))?;
        let name = naming::public_name(server_name, &raw_name);
        if !self.names.insert(name.clone()) {
            return Err(TOOLS.refuse(format!("it has the name {} twice", excerpt(&raw_name))));
        }
        if self.names.len() > MAX_ITEMS {
            return Err(TOOLS.refuse(format!("it has more than {MAX_ITEMS} tools")));
        }
        if !self.selection.judge(Names { raw: &raw_name, public: &name }).is_offered() {
            let unhashed = naming::namespace(server_name) + &raw_name;
            self.catalog.filtered_names.extend((unhashed != name).then_some(unhashed));
            self.catalog.filtered_names.push(name);
            return Ok(());
        }
        let mirrors = match listed.input_schema {
            Some(schema) if self.mirrors_parameters => Mirror::all_in(schema),
            _ => Ok(Vec::new()),
        };
        match mirrors {
            Ok(mirrors) => {
                self.define(name, &raw_name, listed.fields);
                let output_schema = listed.output_schema.map(|source| Arc::new(OutputSchema::new(source)));
                let tool = ServerTool {
                    raw_name: raw_name.into(),
                    output_schema,
                    mirrors: mirrors.into(),
                    requires_task: listed.requires_task,
                };
                self.catalog.actions.push(Action::Call(tool));
            }
            Err(why) => {
                let why = excerpt(&why.to_string());
                tracing::warn!("{server_name}: the tool {} is left out: {why}", excerpt(&raw_name));
            }
        }
        Ok(())
    }

    /// The row has asked for these tools, so only `excludeTools` leaves one out.
    fn add_resource_tool(&mut self, tool: ResourceTool) {
        let mut raw_name = tool.name().to_owned();
        // If the server has a tool of the same name, ours gets a prefix.
        let name = loop {
            match naming::public_name(&self.settings.server_name, &raw_name) {
                taken if self.names.contains(&taken) => raw_name.insert_str(0, "mcp_"),
                free => break free,
            }
        };
        if !self.selection.judge(Names { raw: &raw_name, public: &name }).is_excluded {
            self.define(name, &raw_name, tool.fields());
            self.catalog.actions.push(Action::Resources(tool));
        }
    }
}

/// One definition of a page.
#[derive(Debug, Default, PartialEq)]
struct ListedTool<'a> {
    name: Option<String>,
    /// All other fields as they were written, without those that are null.
    fields: String,
    input_schema: Option<&'a str>,
    output_schema: Option<&'a str>,
    requires_task: bool,
}

/// Reads and rewrites the definitions in one pass. An `Object` for each would read the largest list twice.
fn read_page(tools: &str) -> Result<Vec<ListedTool<'_>>, JsonError> {
    let mut page = Vec::new();
    // The pieces of one definition's `fields`. Each member starts with a comma, and the first comma becomes the brace.
    let mut members = Vec::new();
    Cursor::of_checked(tools).array(|cursor| {
        let mut listed = ListedTool::default();
        members.clear();
        cursor.members(|key, value| {
            match (&*json::unquote(key).unwrap_or_default(), value) {
                (_, "null") => return,
                ("name", _) => return listed.name = json::unquote(value).map(Into::into),
                ("inputSchema", _) => listed.input_schema = Some(value),
                ("outputSchema", _) => listed.output_schema = Some(value),
                ("execution", _) => {
                    let support = json::get(value, &["taskSupport"]).and_then(json::unquote);
                    listed.requires_task = support.as_deref() == Some("required");
                }
                _ => {}
            }
            members.extend([",", key, ":", value]);
        })?;
        if listed.input_schema.is_none() {
            members.extend([",", r#""inputSchema":"#, DEFAULT_INPUT_SCHEMA]);
        }
        members[0] = "{";
        members.push("}");
        page.push(ListedTool { fields: members.concat(), ..listed });
        Ok(())
    })?;
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_keep_their_spelling_and_lose_their_nulls() {
        let page =
            read_page(r#"[ { "title" : null, "n\u0061me": "a", "z": [1.50] , "inputSchema": true }, {"name":"b"} ]"#)
                .unwrap();
        let shown: Vec<_> = page.iter().map(|tool| (tool.name.as_deref().unwrap(), tool.fields.as_str())).collect();
        assert_eq!(shown, [("a", r#"{"z":[1.50],"inputSchema":true}"#), ("b", r#"{"inputSchema":{"type":"object"}}"#)]);
        assert!(read_page("[7]").is_err() && read_page("{}").is_err());
    }
}
