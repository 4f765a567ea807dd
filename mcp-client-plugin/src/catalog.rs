//! Phase one of a generation: fetches all of a server's tools, without touching the registry.

use std::collections::HashSet;
use std::hash::BuildHasher;

use host_abi::Definition;
use mcp_wire::headers::Mirror;
use mcp_wire::json::{self, Cursor, JsonError};
use mcp_wire::protocol::method;
use mcp_wire::{Field, RpcError};
use rustc_hash::FxBuildHasher;

use crate::bridge::{Action, RemoteTool};
use crate::config::{Names, Settings};
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::session::{Request, Session};
use crate::{naming, resources};

const MAX_PAGES: usize = 1_000;
const MAX_TOOLS: usize = 100_000;
/// The limit on all pages together, in multiples of `maxMessageBytes`.
const MAX_MESSAGES: usize = 4;

/// A server's tools, as they are listed and, in the same order, as they are called.
#[derive(Default)]
pub struct Catalog {
    pub definitions: Vec<Definition>,
    pub actions: Vec<Action>,
    /// Equal for equal lists.
    pub digest: u64,
    pub pages: usize,
    /// The public names of all, also of those that are left out.
    names: HashSet<String>,
    /// For each pattern of the filter, whether a tool has matched it.
    pub is_matched: Vec<bool>,
}

pub async fn fetch(session: &Session) -> Result<Catalog, Failure> {
    let (settings, offers) = (&*session.settings, session.negotiated().offers);
    let is_matched = settings.filter.patterns().map(|_| false).collect();
    let mut catalog = Catalog { is_matched, ..Catalog::default() };
    if offers.tools {
        catalog.add_pages(session).await?;
    }
    if settings.resources && offers.resources {
        for (mut raw_name, fields, action) in resources::tools() {
            let name = loop {
                match naming::public_name(&settings.server_name, &raw_name) {
                    taken if catalog.names.contains(&taken) => raw_name.insert_str(0, "mcp_"),
                    free => break free,
                }
            };
            let names = Names { raw: &raw_name, public: &name };
            catalog.note_matches(names, settings);
            if !settings.filter.excludes(names) {
                catalog.definitions.push(Definition { name, fields });
                catalog.actions.push(action);
            }
        }
    }
    Ok(catalog)
}

fn refuse(why: impl std::fmt::Display) -> Failure {
    Failure::Invalid(format!("its tool list is refused: {why}"))
}

impl Catalog {
    async fn add_pages(&mut self, session: &Session) -> Result<(), Failure> {
        let (mut cursor, mut first, mut previous, mut bytes) = (None::<String>, None, None, 0);
        while self.pages < MAX_PAGES {
            // The empty string is a cursor like any other. But many servers write it for "no more", and then refuse it
            // or take it for "from the start".
            let may_have_ended = cursor.as_deref() == Some("\"\"");
            let members = cursor.as_deref().map(|cursor| [r#""cursor":"#, cursor]);
            let request = Request {
                method: method::LIST_TOOLS,
                members: members.as_ref().map_or(&[], |members| members),
                ..Request::default()
            };
            let page = match session.request(request).await {
                Err(failure)
                    if cursor.is_none()
                        && session.negotiated().is_modern()
                        && failure.rpc().is_some_and(|error| error.code == RpcError::METHOD_NOT_FOUND) =>
                {
                    return Ok(());
                }
                Err(failure) if may_have_ended && failure.rpc().is_some() => return Ok(()),
                page => page?,
            };
            // A server without tools may leave the list out, but not answer as if a tool had been called.
            if page.field(Field::Tools).is_none() && page.field(Field::Content).or(page.field(Field::IsError)).is_some()
            {
                return Err(refuse(format!("the server answered {}", excerpt(page.body()))));
            }
            let (tools, next) = (page.field(Field::Tools).unwrap_or("[]"), page.field(Field::NextCursor));
            let digest = FxBuildHasher.hash_one(tools);
            if may_have_ended && first == Some(digest) && tools.contains('{') {
                return Ok(());
            }
            first.get_or_insert(digest);
            // An empty page says nothing about the next, unless the cursor stands still too.
            if previous.replace(digest) == Some(digest) && (tools.contains('{') || next == cursor.as_deref()) {
                return Ok(());
            }
            bytes += tools.len();
            if bytes / MAX_MESSAGES > session.settings.max_message_bytes {
                return Err(refuse(format!("it is larger than {MAX_MESSAGES} times maxMessageBytes")));
            }
            (self.pages, self.digest) = (self.pages + 1, FxBuildHasher.hash_one((self.digest, digest)));
            for listed in read_page(tools).map_err(|_| refuse("`tools` is not a list of objects"))? {
                self.add(listed, &session.settings, session.mirrors_parameters())?;
            }
            match next {
                Some(next) => cursor = Some(next.into()),
                None => return Ok(()),
            }
        }
        Err(refuse(format!("it has more than {MAX_PAGES} pages")))
    }

    fn note_matches(&mut self, names: Names<'_>, settings: &Settings) {
        for (is_matched, pattern) in self.is_matched.iter_mut().zip(settings.filter.patterns()) {
            *is_matched = *is_matched || pattern.matches(names);
        }
    }

    fn add(&mut self, listed: Listed<'_>, settings: &Settings, mirrors_parameters: bool) -> Result<(), Failure> {
        let raw_name = listed.name.ok_or_else(|| refuse("a tool has no name"))?;
        let name = naming::public_name(&settings.server_name, &raw_name);
        if !self.names.insert(name.clone()) {
            return Err(refuse(format!("it has the name {} twice", excerpt(&raw_name))));
        }
        if self.names.len() > MAX_TOOLS {
            return Err(refuse(format!("it has more than {MAX_TOOLS} tools")));
        }
        let names = Names { raw: &raw_name, public: &name };
        self.note_matches(names, settings);
        if !settings.filter.admits(names) {
            return Ok(());
        }
        match listed.input_schema.filter(|_| mirrors_parameters).map(Mirror::all_in).transpose() {
            Ok(mirrors) => {
                self.definitions.push(Definition { name, fields: listed.fields });
                self.actions.push(Action::Call(RemoteTool::new(
                    raw_name,
                    listed.output_schema,
                    mirrors.unwrap_or_default(),
                )));
            }
            Err(why) => tracing::warn!(
                "{}: the tool {} is left out: {}",
                settings.server_name,
                excerpt(&raw_name),
                excerpt(&why.to_string())
            ),
        }
        Ok(())
    }
}

/// One definition of a page.
#[derive(Debug, Default, PartialEq)]
struct Listed<'a> {
    name: Option<String>,
    /// All other fields as they were written, without those that are null.
    fields: String,
    input_schema: Option<&'a str>,
    output_schema: Option<&'a str>,
}

fn read_page(tools: &str) -> Result<Vec<Listed<'_>>, JsonError> {
    let (mut page, mut members) = (Vec::new(), Vec::new());
    Cursor::new(tools).array(|cursor| {
        let mut listed = Listed::default();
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
            members.extend([",", r#""inputSchema":{"type":"object"}"#]);
        }
        members[0] = "{";
        members.push("}");
        page.push(Listed { fields: members.concat(), ..listed });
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
