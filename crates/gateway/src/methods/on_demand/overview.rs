//! Tells a model what there is to search for. A model that does not know that a server exists will not look for it.

use std::collections::BTreeMap;

use cordis_host::Entry;
use cordis_search::summary;
use mcp_wire::json;

use super::index::searchable;
use super::scope::Scope;
use crate::servers::Server;
use crate::state::State;
use crate::view::ToolList;

/// Claude Code cuts a tool's description after 2,048 characters, and the overview is only a part of one.
const MAX_SERVERS_CHARACTERS: usize = 1800;
const MAX_LINE_CHARACTERS: usize = 160;
/// With less room than this after a server's name, it is not worth beginning to say what the server is for.
const MIN_ABOUT_CHARACTERS: usize = 16;
/// The limit on the lines for single tools.
const MAX_TOOLS_BYTES: usize = 32 << 10;

/// A line for each server, with what it says that it is for and the first names of its tools.
pub fn of_servers(state: &State, list: &ToolList) -> String {
    let rows = tools_by_row(list, &Scope::AllRows);
    if rows.is_empty() {
        return String::new();
    }
    let names_length: usize = rows.keys().map(|row| "\n- : ".len() + row.len()).sum();
    let room = (MAX_SERVERS_CHARACTERS.saturating_sub(names_length) / rows.len()).min(MAX_LINE_CHARACTERS);
    let mut text = String::from(" The servers:");
    if room >= MIN_ABOUT_CHARACTERS {
        for (row, tools) in &rows {
            text += &format!("\n- {row}: {}", about(state.servers.get(row).as_deref(), tools, room));
        }
        return text;
    }
    for (named, row) in rows.keys().enumerate() {
        if text.len() + row.len() > MAX_SERVERS_CHARACTERS {
            return format!("{text} and {} more", rows.len() - named);
        }
        text += &format!("{}{row}", if named == 0 { " " } else { ", " });
    }
    text
}

/// For each row with `toolLoading: on-demand`, a line for the server and one for each of its tools.
pub fn of_tools(state: &State, list: &ToolList, scope: &Scope) -> String {
    let mut text = String::from(" It finds the tools of these servers, which are not listed:");
    for (row, tools) in tools_by_row(list, scope) {
        let Some(server) = state.servers.get(row) else { continue };
        text += &format!("\n\n{row}: {}", summary(&purpose(&server).unwrap_or_default(), MAX_LINE_CHARACTERS));
        for (named, (name, tool)) in tools.iter().enumerate() {
            if text.len() > MAX_TOOLS_BYTES {
                text += &format!("\n- and {} more", tools.len() - named);
                break;
            }
            text += &format!("\n- {name}: {}", summary(&tool.description(), server.summary_length.unwrap_or_default()));
        }
    }
    text
}

fn tools_by_row<'a>(list: &'a ToolList, scope: &Scope) -> BTreeMap<&'a str, Vec<&'a (String, Entry)>> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for named in searchable(&list.tools).filter(|(_, tool)| scope.has_row(tool.row())) {
        rows.entry(named.1.row()).or_default().push(named);
    }
    rows
}

/// Most servers do not say what they are for, but the names of their tools show it.
fn about(server: Option<&Server>, tools: &[&(String, Entry)], room: usize) -> String {
    let purpose = server.and_then(purpose).unwrap_or_default();
    // Tools are sorted by name, so the first ones would all begin with the same verb. These are spread over the list.
    let mean_name_length = tools.iter().map(|(_, tool)| tool.own_name().len() + 2).sum::<usize>() / tools.len();
    let fitting = (room.saturating_sub(purpose.len()) / mean_name_length).max(1);
    let names: Vec<_> = tools.iter().step_by(tools.len().div_ceil(fitting)).map(|(_, tool)| tool.own_name()).collect();
    let more = if names.len() < tools.len() { ", …" } else { "" };
    summary(&format!("{purpose} ({}{more})", names.join(", ")), room)
}

/// The server's description of itself, or else the first sentence of its instructions, or else its title.
fn purpose(server: &Server) -> Option<String> {
    let info = |field| Some(json::unquote(json::get(server.info.as_deref()?, &[field])?)?.into_owned());
    let instructions = || {
        let is_heading = |line: &&str| line.starts_with('#');
        Some(server.instructions()?.lines().filter(|line| !is_heading(line)).collect::<Vec<_>>().join("\n"))
    };
    let has_text = |text: &String| !text.trim().is_empty();
    let text = info("description").filter(has_text).or_else(instructions).filter(has_text).or_else(|| info("title"))?;
    Some(cordis_search::first_sentence(&text).into())
}
