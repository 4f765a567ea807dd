//! Tools on demand: three tools of our own, to search the servers' tools and to call them, in place of their definitions.
//!
//! `serve --on-demand` treats all rows this way, and `toolLoading: on-demand` a single one.

mod hits;
pub mod index;
mod overview;
mod scope;

use std::collections::BTreeMap;
use std::time::Duration;

use cordis_host::{Arguments, Entry};
use mcp_wire::{Field, Object, json};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinError;
use tokio::time::timeout;

use self::scope::Scope;
use super::{definitions, tools};
use crate::exchange::{Exchange, Outcome, Reply, text_result};
use crate::guard;

const SEARCH: &str = "search_tools";
const CALL: &str = "call_tool";
const CALL_READ_ONLY: &str = "call_read_only_tool";
const OWN_TOOLS: [&str; 3] = [SEARCH, CALL, CALL_READ_ONLY];

const DEFAULT_HITS: usize = 5;
const MAX_HITS: usize = 50;
/// How long the list waits for slow rows. It only names them, and a search finds their tools whenever they come.
const LIST_TIMEOUT: Duration = Duration::from_secs(2);

/// What is wrong with a request to one of our tools. The model has written it, so the model gets to read this.
#[derive(Debug, thiserror::Error)]
enum Mistake {
    #[error("cannot search: {0}")]
    Query(#[from] serde_json::Error),
    #[error("cannot search: {0}")]
    Aborted(#[from] JoinError),
    #[error("nothing was run: put all of the tool's arguments into `arguments`, and only `name` beside it")]
    StrayArguments,
    #[error("`name` must be the name of a tool")]
    NoName,
    /// Holds the whole explanation.
    #[error("{0}")]
    UnknownTool(String),
    #[error("{0} is only for its server's app")]
    OnlyForApp(String),
    #[error("nothing was run: {0} is a listed tool, so call it directly")]
    Listed(String),
    #[error("nothing was run: {0} is not marked read-only, so use {CALL}")]
    NotReadOnly(String),
    #[error(transparent)]
    Arguments(#[from] cordis_host::ArgumentsError),
}

/// Whether this is a call of one of our three tools.
pub fn is_own_call(exchange: &Exchange<'_>) -> bool {
    exchange.view().is_merged()
        && tools::called_name(exchange).is_ok_and(|name| OWN_TOOLS.contains(&&*name))
        && !Scope::of(exchange.state, exchange.view()).is_empty()
}

/// Answers `tools/list` for any view.
pub async fn list(exchange: &Exchange<'_>) -> Outcome {
    let (state, view) = (exchange.state, exchange.view());
    if view.is_merged() && state.options.is_on_demand {
        exchange.refuse_cursor()?;
        let _ = timeout(LIST_TIMEOUT, view.started(&state.host)).await;
        let own = own_definitions(&overview::of_servers(state, &view.tools(&state.host)));
        return Ok(exchange.own_result(json!({"tools": own}).to_string()));
    }
    let all = tools::list(exchange).await?;
    let scope = Scope::of(state, view);
    if scope.is_empty() {
        return Ok(all);
    }
    let list = view.tools(&state.host);
    let stays_listed = |definition: &&str| {
        let name = json::get(definition, &["name"]).and_then(json::unquote).unwrap_or_default();
        !OWN_TOOLS.contains(&&*name) && !list.find(&name).is_some_and(|tool| scope.has_row(tool.row()))
    };
    let listed = json::items(json::get(&all, &["tools"]).unwrap_or("[]")).into_iter().filter(stays_listed);
    let own = own_definitions(&overview::of_tools(state, &list, &scope)).map(|definition| definition.to_string());
    let definitions = json::list(listed.chain(own.iter().map(String::as_str)));
    Ok(Reply::Written(json::set(&all, &["tools"], &definitions)))
}

fn own_definitions(overview: &str) -> [Value; 3] {
    let search = json!({
        "name": SEARCH,
        "description": format!(
            "Find tools for a task, with their input schemas. If a match is marked shortened, its name as the query \
             gives all of it. An empty query lists the servers.{overview}"
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "What you want to do, or a tool's name"},
                "limit": {"type": "integer", "default": DEFAULT_HITS},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": true},
    });
    // Some agents close an object to other members unless its schema says that it has any.
    let arguments = json!({"type": "object", "additionalProperties": true});
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}, "arguments": arguments}, "required": ["name"]});
    let call = json!({"name": CALL, "description": "Run any tool that search_tools found.", "inputSchema": schema});
    let call_read_only = json!({
        "name": CALL_READ_ONLY,
        "description": "Run a found tool that has readOnlyHint: true. Prefer this for such tools.",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": true},
    });
    [search, call, call_read_only]
}

/// Answers a call for which [`is_own_call`] holds.
pub async fn call(exchange: &Exchange<'_>) -> Outcome {
    let arguments = exchange.request.field(Field::Arguments).unwrap_or("{}");
    let called = tools::called_name(exchange)?;
    let scope = Scope::of(exchange.state, exchange.view());
    let mistake = if called == SEARCH {
        match search(exchange, &scope, arguments).await {
            Ok(found) => return Ok(exchange.own_result(found)),
            Err(mistake) => mistake,
        }
    } else {
        let must_be_read_only = called == CALL_READ_ONLY;
        match target(exchange, arguments, must_be_read_only).await {
            Ok((tool, arguments)) if must_be_read_only => {
                return tools::run_read_only(exchange, &tool, arguments).await;
            }
            Ok((tool, arguments)) => return tools::run(exchange, &tool, arguments).await,
            Err(mistake) => mistake,
        }
    };
    Ok(exchange.own_result(text_result(&mistake.to_string(), true)))
}

/// The tool and its arguments, from the arguments of [`CALL`] or [`CALL_READ_ONLY`].
async fn target(
    exchange: &Exchange<'_>,
    arguments: &str,
    must_be_read_only: bool,
) -> Result<(Entry, Arguments), Mistake> {
    let given = Object::parse(arguments);
    if given.iter().any(|(key, _)| !["name", "arguments"].contains(&key)) {
        return Err(Mistake::StrayArguments);
    }
    let name = given.text("name").ok_or(Mistake::NoName)?;
    let tool = tools::find(exchange, &name).await.map_err(Mistake::UnknownTool)?;
    if !definitions::is_visible_to("model", &tool) {
        return Err(Mistake::OnlyForApp(name.into()));
    }
    // The agent may have a permission rule for a listed tool, which a call through us would go around.
    if !Scope::of(exchange.state, exchange.view()).has_row(tool.row()) {
        return Err(Mistake::Listed(name.into()));
    }
    if must_be_read_only && !guard::is_read_only(&tool) {
        return Err(Mistake::NotReadOnly(name.into()));
    }
    // Models often put the arguments into a string.
    let inner = given.text("arguments").unwrap_or(given.get("arguments").unwrap_or("{}").into());
    Ok((tool, inner.parse()?))
}

#[derive(Deserialize)]
struct Query {
    #[serde(default)]
    query: String,
    /// Models also write `3.0` and `"3"`.
    #[serde(default)]
    limit: Value,
}

/// A result with the `ranking` and the matching `tools`, and with the `servers` too if no tool matches.
async fn search(exchange: &Exchange<'_>, scope: &Scope, arguments: &str) -> Result<String, Mistake> {
    let Query { query, limit } = serde_json::from_str(arguments)?;
    let limit = limit.as_f64().or_else(|| limit.as_str()?.parse().ok()).map_or(DEFAULT_HITS, |limit| limit as usize);
    let (state, view) = (exchange.state, exchange.view());
    let list = tools::current(state, view).await;
    let (ranking, names) = index::search(state, &list, &query, scope.clone(), limit.clamp(1, MAX_HITS)).await?;

    let mut hits = Vec::new();
    for name in names {
        if let Some(definition) = list.find(&name).and_then(|tool| definitions::tool(state, view, &name, tool)) {
            hits.push(if name == query.trim() { definition } else { hits::write(&definition, hits.is_empty()) });
        }
    }
    let mut found = Object::new().with_text("ranking", ranking.as_str()).with("tools", json::list(&hits));
    if hits.is_empty() {
        let mut counts = BTreeMap::<_, usize>::new();
        for (_, tool) in index::searchable(&list.tools).filter(|(_, tool)| scope.has_row(tool.row())) {
            *counts.entry(tool.row()).or_default() += 1;
        }
        let servers = counts.iter().map(|(name, tools)| json!({"name": name, "tools": tools}).to_string());
        found.set("servers", json::list(servers));
    }
    let found = found.to_json();
    let content = json!([{"type": "text", "text": found}]).to_string();
    Ok(Object::new().with("content", content).with("structuredContent", found.as_str()).to_json())
}
