use std::collections::HashMap;

use anyhow::Context;
use clap::Args;
use cordis_host::text::printable;
use cordis_host::{Focus, Listener};
use serde_json::Value;
use serde_json::value::RawValue;

use super::consult::{Common, consult, refused};
use super::search::SearchOptions;
use crate::app::App;
use crate::control::{Reply, Request, spellings};
use crate::exit::Exit;
use crate::schema::{certain, types_of};
use crate::terminal::{self, Activity, table, wrapped_table};

/// These bound the view of a schema that refers to itself; `--json` prints it whole.
const MAX_DEPTH: usize = 3;
const MAX_NESTED_ROWS: usize = 200;

const NO_TOOLS: &str = "there are no tools; `cordis-mcp status` shows the rows, and `cordis-mcp add` adds one";
const NO_MATCH: &str = "no tool matches; try other words, or `cordis-mcp tools` for all";

#[derive(Args)]
#[command(after_help = "Example:\n  cordis-mcp tools --search 'what changed in my repo' --search-model")]
pub struct Options {
    /// Show this tool's description and parameters
    name: Option<String>,
    #[command(flatten)]
    search: SearchOptions,
    #[command(flatten)]
    common: Common,
}

/// A definition's fields, unparsed: an odd one in one tool must not hide the others.
type Fields<'a> = HashMap<String, &'a RawValue>;

pub async fn run(app: &App, Options { name, search, common }: Options) -> anyhow::Result<Exit> {
    let search = search.prepare(&app.environment).await?;
    let activity = Activity::new("starting the servers");
    let focus = name.as_deref().map(spellings).map_or(Focus::Everything, Focus::OwnersOf);
    let request = if search.is_some() { Request::SearchableTools } else { Request::Tools { name: name.clone() } };
    let reply = consult(app, common, focus, request, Listener::default()).await?;
    drop(activity);
    let (json, has_faults, if_empty) = match (reply, search) {
        (Reply::Tools { json, has_faults }, None) => (json, has_faults, NO_TOOLS),
        (Reply::SearchableTools { tools, has_faults }, Some(search)) => {
            let if_empty = if tools.is_empty() { NO_TOOLS } else { NO_MATCH };
            (search.best_of(tools).await?, has_faults, if_empty)
        }
        (other, _) => return Ok(refused(other)),
    };
    let shown = match name {
        _ if common.json => terminal::json_for_stdout(json),
        Some(_) => describe(&serde_json::from_str(&json).context("cannot lay out this definition; --json prints it")?),
        None => list(serde_json::from_str(&json)?, if_empty),
    };
    app.finish_with(shown).await?;
    Ok(if has_faults { Exit::Usage } else { Exit::Done })
}

fn list(tools: Vec<Fields<'_>>, if_empty: &str) -> String {
    if tools.is_empty() {
        tracing::warn!("{if_empty}");
        return String::new();
    }
    let first_line = |json: Option<&&RawValue>| {
        let text = json.and_then(|json| mcp_wire::json::unquote(json.get())).unwrap_or_default();
        text.trim().lines().next().unwrap_or_default().into()
    };
    table(
        ["NAME", "DESCRIPTION"],
        tools.iter().map(|tool| ["name", "description"].map(|field| first_line(tool.get(field)))),
    )
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().trim().to_owned()
}

/// Adds a row for each property of an object, and after it those of the objects that it holds, as in `items[].name`.
fn add_parameters(object: &Value, root: &Value, prefix: &str, depth: usize, rows: &mut Vec<[String; 4]>) {
    let keyword = |schema, keyword: &str| certain(schema, root, keyword);
    for (name, property) in keyword(object, "properties").as_object().into_iter().flatten() {
        let is_required = keyword(object, "required").as_array().is_some_and(|all| all.contains(&name.as_str().into()));
        let items = keyword(property, "items");
        let notes = [(property, "enum", "One of"), (items, "enum", "Each one of"), (property, "default", "Default")]
            .map(|(schema, name, words)| match keyword(schema, name) {
                Value::Null => String::new(),
                value => format!(" {words}: {value}."),
            });
        let types = match [property, items].map(|schema| types_of(schema, root).join(" or ")) {
            [types, _] if types.is_empty() => "any".into(),
            [types, of_items] if of_items.is_empty() => types,
            [types, of_items] => types.replace("array", &format!("array of {of_items}")),
        };
        let description = text(keyword(property, "description")) + &notes.concat();
        rows.push([format!("{prefix}{name}"), types, if is_required { "yes" } else { "no" }.into(), description]);
        if depth < MAX_DEPTH && rows.len() < MAX_NESTED_ROWS {
            add_parameters(property, root, &format!("{prefix}{name}."), depth + 1, rows);
            add_parameters(items, root, &format!("{prefix}{name}[]."), depth + 1, rows);
        }
    }
}

fn describe(tool: &Value) -> String {
    let mut rows = Vec::new();
    add_parameters(&tool["inputSchema"], &tool["inputSchema"], "", 1, &mut rows);
    let parameters = if rows.is_empty() {
        "It names no parameters.\n".into()
    } else {
        wrapped_table(["PARAMETER", "TYPE", "REQUIRED", "DESCRIPTION"], rows)
    };
    format!(
        "{}\n\n{parameters}",
        printable(format!("{}\n{}", text(&tool["name"]), text(&tool["description"])).trim_end())
    )
}
