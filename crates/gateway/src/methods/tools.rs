//! `tools/list` and `tools/call`. A call goes by the view's list and the host's registry, so it reaches no tool that a
//! guard or a row's filter leaves out.

use std::sync::Arc;

use cordis_host::{Arguments, Entry, Request, RequestError, RowState};
use mcp_wire::protocol::{self, NAME_PREFIX, extension};
use mcp_wire::repair::SchemaIds;
use mcp_wire::{Field, Object, RpcError, json};
use tokio::time::{sleep, timeout};

use super::definitions;
use super::handshake::check_ready;
use crate::client::Standing;
use crate::exchange::{Exchange, Outcome, Reply};
use crate::state::State;
use crate::view::{MERGED_LIST_TIMEOUT, ToolList, View};
use crate::{forward, guard};

/// Among more tools than this, the nearest name is looked for on a thread, so that other calls do not wait for it.
const MAX_COMPARED_AT_ONCE: usize = 500;

/// The view's tools, once its rows have started and none of their lists has expired.
pub async fn current(state: &State, view: &View) -> Arc<ToolList> {
    view.started(&state.host).await;
    match &view.name {
        Some(row) => state.host.refresh_row(row).await,
        None => drop(timeout(MERGED_LIST_TIMEOUT, state.host.refresh()).await),
    }
    view.tools(&state.host)
}

pub async fn list(exchange: &Exchange<'_>) -> Outcome {
    exchange.refuse_cursor()?;
    let (state, view) = (exchange.state, exchange.view());
    let list = current(state, view).await;
    // After an error a client keeps its earlier list, so a row that has been disabled or removed gives an empty one.
    if list.tools.is_empty()
        && let Some(row) = view.row(&state.host)
        && state.host.row(&row).is_ok_and(|status| !matches!(status.state, RowState::Starting | RowState::Disabled))
    {
        check_ready(exchange, &row)?;
    }
    // Shared servers are told that we show apps, so they list tools that they would not list for this client.
    let hides_app_tools = exchange.client.standing != Standing::Only && exchange.profile.lacks_apps();
    let written = Arc::clone(list.written.lock().entry((exchange.profile.revision, hides_app_tools)).or_default());
    let write = async || {
        let bytes = definitions::work_for(list.tools.iter().map(|(_, tool)| tool));
        exchange.process(bytes, move |exchange| Arc::new(write_list(exchange, &list, hides_app_tools))).await
    };
    Ok(Reply::Shared(Arc::clone(written.get_or_init(write).await)))
}

fn write_list(exchange: &Exchange<'_>, list: &ToolList, hides_app_tools: bool) -> String {
    let shown = list.tools.iter().filter(|(_, tool)| !hides_app_tools || definitions::is_visible_to("model", tool));
    let mut schema_ids = SchemaIds::default();
    let definitions = shown.filter_map(|(name, tool)| definitions::tool(exchange.state, exchange.view(), name, tool));
    let written = json::list(definitions.map(|definition| schema_ids.admit(&definition).into_owned()));
    exchange.own_result(Object::new().with("tools", written).to_json()).into_string()
}

pub async fn call(exchange: &Exchange<'_>) -> Outcome {
    let tool = find(exchange, &called_name(exchange)?).await.map_err(RpcError::invalid_params)?;
    let arguments = exchange.request.field(Field::Arguments).unwrap_or("{}").parse();
    run(exchange, &tool, arguments.map_err(|error| RpcError::invalid_params(format!("{error}")))?).await
}

pub fn called_name<'a>(exchange: &Exchange<'a>) -> Result<std::borrow::Cow<'a, str>, RpcError> {
    exchange
        .request
        .field(Field::Name)
        .and_then(json::unquote)
        .ok_or_else(|| RpcError::invalid_params("`name` must be a string"))
}

/// Calls the tool with these arguments, and with all else that the request has.
pub async fn run(exchange: &Exchange<'_>, tool: &Entry, arguments: Arguments) -> Outcome {
    send(exchange, tool, arguments, exchange.view().guard.is_read_only()).await
}

/// Like [`run`], for a tool that must be read-only.
pub async fn run_read_only(exchange: &Exchange<'_>, tool: &Entry, arguments: Arguments) -> Outcome {
    send(exchange, tool, arguments, true).await
}

async fn send(exchange: &Exchange<'_>, tool: &Entry, arguments: Arguments, must_be_read_only: bool) -> Outcome {
    let mut call = Request::call(tool.name(), arguments);
    if must_be_read_only {
        // The definition that we have may be from a stored catalogue, and the server may say otherwise when it wakes.
        call.context.precondition = Some(check_read_only);
    }
    call.meta = other_params(exchange, tool);
    forward::to_tool(exchange, tool, call).await
}

fn check_read_only(tool: &Entry) -> Result<(), String> {
    if guard::is_read_only(tool) {
        return Ok(());
    }
    Err(format!("not sent: {} does not say that this tool is read-only", tool.row()))
}

fn other_params(exchange: &Exchange<'_>, tool: &Entry) -> Option<String> {
    // Most calls have nothing else, which their length shows without another pass over the arguments.
    let length = |field, around: &str| exchange.request.field(field).map_or(0, |value| value.len() + around.len());
    let others_length =
        exchange.params().len() - length(Field::Name, r#"{"name":}"#) - length(Field::Arguments, r#","arguments":"#);
    // A legacy server gets nothing of the keys in `_meta` that are about the client or its progress.
    let has_only_unused_metadata = || {
        others_length == length(Field::Meta, r#","_meta":"#)
            && !exchange.metadata.has_more
            && !exchange.state.servers.revision_of(tool.row()).is_modern()
    };
    if others_length == 0 || has_only_unused_metadata() {
        return None;
    }
    let mut others = Object::parse(exchange.params());
    // Servers in Go read keys in any case, so a member `Name` could call a tool that the row's filter leaves out.
    others.retain(|key, _| !matches!(&*protocol::folded(key), "name" | "arguments"));
    // Without a session, nothing would tell later whose task it is. The plugin runs the call to its end instead.
    if exchange.client.standing == Standing::Transient {
        others.remove("task");
    }
    (!others.is_empty()).then(|| others.to_json())
}

/// The tool that a client calls by this name, or why there is none. One that is not known yet is waited for.
pub async fn find(exchange: &Exchange<'_>, name: &str) -> Result<Entry, String> {
    let listed = exchange.view().tools(&exchange.state.host).find(name).cloned();
    match listed {
        Some(tool) => Ok(tool),
        None => Box::pin(wait_for(exchange, name)).await,
    }
}

async fn wait_for(exchange: &Exchange<'_>, name: &str) -> Result<Entry, String> {
    let (host, view) = (&exchange.state.host, exchange.view());
    let find = || view.tools(host).find(name).cloned();
    if let Some(tool) = called_by_an_app(exchange, name) {
        return Ok(tool);
    }
    let mut changes = host.subscribe();
    let is_prefix = |row: &String| name.strip_prefix(row.as_str()).is_some_and(|rest| rest.starts_with("__"));
    let mut owners = match &view.name {
        Some(row) => vec![row.clone()],
        None => host.status().into_iter().filter_map(|row| row.label).filter(is_prefix).collect(),
    };
    owners.retain(|row| view.guard.may_keep_row(row));
    let owners_are_current = async {
        // A tool of another plugin may have any name.
        if owners.is_empty() {
            let _ = host.settled().await;
        }
        for row in &owners {
            host.attempted(row).await;
            host.refresh_row(row).await;
        }
    };
    tokio::select! {
        biased;
        () = async { while find().is_none() && changes.changed().await {} } => {}
        () = owners_are_current => {}
        () = sleep(MERGED_LIST_TIMEOUT), if view.is_merged() => {}
    }
    match find().or_else(|| called_by_an_app(exchange, name)) {
        Some(tool) => Ok(tool),
        None => Err(explain_absence(exchange, name, &owners).await),
    }
}

/// An app calls the tools of its server by their own names, and its client passes those on as they are.
fn called_by_an_app(exchange: &Exchange<'_>, own_name: &str) -> Option<Entry> {
    if !exchange.view().is_merged() || !exchange.profile.declares(&["extensions", extension::APPS]) {
        return None;
    }
    let list = exchange.view().tools(&exchange.state.host);
    let tools = || list.tools.iter().map(|(_, tool)| tool);
    let has_an_app = |row: &str| tools().any(|tool| tool.row() == row && definitions::shows_an_app(tool));
    let mut candidates = tools().filter(|tool| {
        tool.own_name() == own_name && definitions::is_visible_to("app", tool) && has_an_app(tool.row())
    });
    let only = candidates.next()?;
    candidates.next().is_none().then(|| only.clone())
}

/// The same for a tool that the view leaves out as for one that does not exist. `owners` are the rows of the view that
/// could have it.
async fn explain_absence(exchange: &Exchange<'_>, name: &str, owners: &[String]) -> String {
    let (host, view) = (&exchange.state.host, exchange.view());
    let in_registry = match view.row(host) {
        Some(row) => format!("{NAME_PREFIX}{row}__{name}"),
        None if name.starts_with(NAME_PREFIX) => name.into(),
        None => [NAME_PREFIX, name].concat(),
    };
    let may_name_rows = !view.guard.narrows();
    let disabled = match host.missing_tool(&in_registry) {
        RequestError::UnknownTool { disabled, .. } if may_name_rows => disabled,
        RequestError::UnknownTool { .. } => Vec::new(),
        cause if may_name_rows || !owners.is_empty() => return format!("unknown tool: {cause}"),
        _ => Vec::new(),
    };
    let list = view.tools(host);
    let is_long = list.tools.len() > MAX_COMPARED_AT_ONCE;
    let suggest = move || {
        let candidates =
            list.tools.iter().map(|(_, tool)| tool).filter(|tool| definitions::is_visible_to("model", tool));
        let nearest = cordis_host::nearest_tool(&in_registry, candidates)?;
        list.tools.iter().find(|(_, tool)| tool.is_same_as(nearest)).map(|(name, _)| name.clone())
    };
    let suggestion = if is_long { exchange.state.budget.on_thread(suggest).await } else { suggest() };
    let name = cordis_secrets::text::safe_line(&format!("{name:.128}"));
    RequestError::UnknownTool { name, suggestion, disabled }.to_string()
}
