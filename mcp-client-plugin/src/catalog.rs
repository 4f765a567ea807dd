//! Fetches all of a server's tools and names them, without touching the registry.

use std::collections::HashSet;

use host_abi::Definition;
use mcp_wire::headers::Mirror;
use mcp_wire::json::{self, Cursor, JsonError};

use crate::config::{Names, Selection, Settings};
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::naming;
use crate::paging::{Summary, TOOLS};
use crate::quirks::lists::DEFAULT_INPUT_SCHEMA;
use crate::resources::ResourceTool;
use crate::session::Session;
use crate::tool::ServerTool;

const MAX_TOOLS: usize = 100_000;

/// A server's tools, as they are listed and, in the same order, as they are called.
pub struct Catalog {
    pub definitions: Vec<Definition>,
    pub actions: Vec<Action>,
    pub summary: Summary,
    /// The patterns of `includeTools` and `excludeTools` that no tool has matched, each with its field.
    pub unmatched_patterns: Vec<String>,
}

/// What calling a listed tool does.
pub enum Action {
    Call(ServerTool),
    Resources(ResourceTool),
}

pub async fn fetch(session: &Session) -> Result<Catalog, Failure> {
    let settings = &*session.settings;
    let offers = session.negotiated().offers;
    let mut builder = Builder {
        settings,
        mirrors_parameters: session.mirrors_parameters(),
        selection: settings.filter.start_selection(),
        names: HashSet::new(),
        definitions: Vec::new(),
        actions: Vec::new(),
    };
    let summary = TOOLS.fetch(session, offers.tools, |tools| builder.add_page(tools)).await?;
    if settings.resources && offers.resources {
        for tool in ResourceTool::ALL {
            builder.add_resource_tool(tool);
        }
    }
    let unmatched_patterns = builder.selection.unmatched_patterns();
    Ok(Catalog { definitions: builder.definitions, actions: builder.actions, summary, unmatched_patterns })
}

struct Builder<'a> {
    settings: &'a Settings,
    mirrors_parameters: bool,
    selection: Selection<'a>,
    /// The public names of all tools, also of those that are left out.
    names: HashSet<String>,
    definitions: Vec<Definition>,
    actions: Vec<Action>,
}

impl Builder<'_> {
    fn add_page(&mut self, tools: &str) -> Result<(), Failure> {
        let page = read_page(tools).map_err(|_| TOOLS.refuse("`tools` is not a list of objects"))?;
        page.into_iter().try_for_each(|listed| self.add_tool(listed))
    }

    fn add_tool(&mut self, listed: ListedTool<'_>) -> Result<(), Failure> {
        let server_name = &self.settings.server_name;
        let raw_name = listed.name.ok_or_else(|| TOOLS.refuse("a tool has no name"))?;
        let name = naming::public_name(server_name, &raw_name);
        if !self.names.insert(name.clone()) {
            return Err(TOOLS.refuse(format!("it has the name {} twice", excerpt(&raw_name))));
        }
        if self.names.len() > MAX_TOOLS {
            return Err(TOOLS.refuse(format!("it has more than {MAX_TOOLS} tools")));
        }
        if !self.selection.judge(Names { raw: &raw_name, public: &name }).is_offered() {
            return Ok(());
        }
        let mirrors = match listed.input_schema {
            Some(schema) if self.mirrors_parameters => Mirror::all_in(schema),
            _ => Ok(Vec::new()),
        };
        match mirrors {
            Ok(mirrors) => {
                self.definitions.push(Definition { name, fields: listed.fields });
                self.actions.push(Action::Call(ServerTool::new(raw_name, listed.output_schema, mirrors)));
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
            self.definitions.push(Definition { name, fields: tool.fields() });
            self.actions.push(Action::Resources(tool));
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
}

fn read_page(tools: &str) -> Result<Vec<ListedTool<'_>>, JsonError> {
    let mut page = Vec::new();
    // The pieces of one definition's `fields`. Each member starts with a comma, and the first comma becomes the brace.
    let mut members = Vec::new();
    Cursor::new(tools).array(|cursor| {
        let mut listed = ListedTool::default();
        members.clear();
        cursor.members(|key, value| {
            match (&*json::unquote(key).unwrap_or_default(), value) {
                (_, "null") => return,
                ("name", _) => return listed.name = json::unquote(value).map(Into::into),
                ("inputSchema", _) => listed.input_schema = Some(value),
                ("outputSchema", _) => listed.output_schema = Some(value),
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
