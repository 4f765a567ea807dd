//! `serve --on-demand`: two fixed tools in place of all definitions.

use std::collections::BTreeMap;

use cordis_host::{Arguments, Entry};
use mcp_wire::{Field, Object, json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{definitions, tools};
use crate::exchange::{Exchange, Outcome, text_result};

const SEARCH: &str = "search_tools";
const CALL: &str = "call_tool";

const DEFAULT_HITS: usize = 5;
const MAX_HITS: usize = 50;
const MAX_QUERY_BYTES: usize = 2048;

pub fn applies_to(exchange: &Exchange<'_>) -> bool {
    exchange.state.options.is_on_demand && exchange.view().is_merged()
}

#[cfg(feature = "http")]
pub fn is_own_tool(exchange: &Exchange<'_>, name: &str) -> bool {
    applies_to(exchange) && [SEARCH, CALL].contains(&name)
}

pub fn list(exchange: &Exchange<'_>) -> Outcome {
    exchange.refuse_cursor()?;
    Ok(exchange.own_result(definitions_of_both()))
}

fn definitions_of_both() -> String {
    let search = json!({
        "name": SEARCH,
        "description": "Find tools for a task. Returns the best matches with their input schemas; run one with call_tool. An empty query lists the servers.",
        "inputSchema": {
            "type": "object",
            "properties": {"query": {"type": "string", "description": "What you want to do, or a tool's name"}, "limit": {"type": "integer", "default": DEFAULT_HITS}},
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": true},
    });
    let call = json!({
        "name": CALL,
        "description": "Run a tool that search_tools found.",
        "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}}, "required": ["name"]},
    });
    json!({"tools": [search, call]}).to_string()
}

pub async fn call(exchange: &Exchange<'_>) -> Outcome {
    let arguments = exchange.request.field(Field::Arguments).unwrap_or("{}");
    // The model wrote these arguments, so it must get to read what is wrong with them.
    let fail = |why: String| Ok(exchange.own_result(text_result(&why, true)));
    match &*tools::called_name(exchange)? {
        SEARCH => match search(exchange, arguments).await {
            Ok(found) => Ok(exchange.own_result(found)),
            Err(why) => fail(format!("cannot search: {why}")),
        },
        CALL => match target(exchange, arguments).await {
            Ok((tool, arguments)) => tools::run(exchange, &tool, arguments).await,
            Err(why) => fail(why),
        },
        _ => tools::call(exchange).await,
    }
}

/// The tool and its arguments, from the arguments of [`CALL`].
async fn target(exchange: &Exchange<'_>, arguments: &str) -> Result<(Entry, Arguments), String> {
    let given = Object::parse(arguments);
    if given.iter().any(|(key, _)| !["name", "arguments"].contains(&key)) {
        return Err(
            "nothing was run: put all of the tool's arguments into `arguments`, and only `name` beside it".into()
        );
    }
    let name = given.text("name").ok_or("`name` must be the name of a tool")?;
    let tool = tools::find(exchange, &name).await?;
    if !definitions::is_visible_to("model", &tool) {
        return Err(format!("{name} is only for its server's app"));
    }
    // Models often put the arguments into a string.
    let inner = given.text("arguments").unwrap_or(given.get("arguments").unwrap_or("{}").into());
    Ok((tool, inner.parse().map_err(|error| format!("{error}"))?))
}

#[derive(Deserialize)]
struct Query {
    #[serde(default)]
    query: String,
    /// Models also write `3.0` and `"3"`.
    #[serde(default)]
    limit: Value,
}

/// A result with the matching `tools`, and with `servers` too if there are none.
async fn search(exchange: &Exchange<'_>, arguments: &str) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
    let Query { query, limit } = serde_json::from_str(arguments)?;
    let limit = limit.as_f64().or_else(|| limit.as_str()?.parse().ok()).map_or(DEFAULT_HITS, |limit| limit as usize);
    let query = query[..query.floor_char_boundary(MAX_QUERY_BYTES)].trim();
    let (state, view) = (exchange.state, exchange.view());
    let list = tools::current(state, view).await;
    let ranked = state.search.rank(list.clone(), query.into()).await?;
    let is_for_the_model = |(_, tool): &&(String, Entry)| definitions::is_visible_to("model", tool);
    let best = ranked.into_iter().map(|position| &list.tools[position]).filter(is_for_the_model);
    let hits: Vec<_> = best
        .filter_map(|(name, tool)| definitions::tool(state, view, name, tool))
        .take(limit.clamp(1, MAX_HITS))
        .collect();
    let mut found = Object::new().with("tools", json::list(&hits));
    if hits.is_empty() {
        let mut counts = BTreeMap::<_, usize>::new();
        for (_, tool) in list.tools.iter().filter(is_for_the_model) {
            *counts.entry(tool.row()).or_default() += 1;
        }
        found.set(
            "servers",
            json::list(counts.iter().map(|(name, tools)| json!({"name": name, "tools": tools}).to_string())),
        );
    }
    let found = found.to_json();
    let content = json!([{"type": "text", "text": found}]).to_string();
    Ok(Object::new().with("content", content).with("structuredContent", found.as_str()).to_json())
}
