//! Carries out a command's request, in its own host or in a running one.

use std::borrow::Cow;

use cordis_gateway::Gateway;
use cordis_host::text::{redact, safe_line};
use cordis_host::{AttachmentStore, Host, Listener, RequestError, RowStatus, Tool};
use cordis_sharing::STOP_COMMAND;
use futures_util::future::join_all;
use mcp_wire::protocol::{MCP_CLIENT_NAMES, NAME_PREFIX, kind};

use super::message::{Call, Input, Reply, Request, SearchableTool};
use super::pairs;
use crate::exit::Exit;

/// Who calls, for the call record.
const CLIENT_NAME: &str = "cordis-mcp";

pub async fn execute(host: &Host, request: Request, listener: Listener) -> Reply {
    let outcome = match request {
        Request::Tools { name } => tools(host, name.as_deref()),
        Request::SearchableTools => Ok(searchable_tools(host)),
        Request::Call(request) => call(host, request, listener).await,
        Request::Status => Ok(Reply::status(host, host.status())),
        Request::StopShared { row } => Ok(stop_shared(host, &row).await),
        Request::Restart { row } => restart(host, row.as_deref()).await,
        Request::Mcp { method, params } => {
            Gateway::new(host.clone()).request(&method, &params, listener).await.map(Reply::Mcp).map_err(Reply::from)
        }
    };
    outcome.unwrap_or_else(|refusal| refusal)
}

/// The names in the registry that a typed one may stand for: itself, `SERVER__TOOL` and `SERVER.TOOL`.
pub fn spellings(typed: &str) -> Vec<String> {
    let mut names = vec![typed.to_owned()];
    if !typed.starts_with(NAME_PREFIX) {
        names.extend(typed.contains("__").then(|| [NAME_PREFIX, typed].concat()));
        names.extend(typed.split_once('.').map(|(server, tool)| [NAME_PREFIX, server, "__", tool].concat()));
    }
    names
}

/// The tool that a person means by this name. After the server's name, the tool's own name will do.
pub fn find_tool(host: &Host, typed: &str) -> Result<Tool, Reply> {
    let mut names = spellings(typed);
    if let Some(name) = names.iter().find(|name| host.has_tool(name)) {
        return Ok(host.tool(name)?);
    }
    let by_own_name = |(row, own): (&str, &str)| host.tools_of(row).into_iter().find(|tool| tool.own_name() == own);
    if let Some(tool) = typed.split_once('.').and_then(by_own_name) {
        return Ok(tool);
    }
    let shown = safe_line(&format!("{typed:.128}"));
    let filtered = host.entries(kind::FILTERED_TOOL);
    if let Some(tool) = filtered.iter().find(|tool| names.iter().any(|name| name == tool.name())) {
        let why = format!("unknown tool {shown}: includeTools or excludeTools of {} leaves it out", tool.row());
        return Err(Reply::refusal(Exit::Usage, why));
    }
    let mut outcome = host.tool(&names.pop().unwrap_or_default());
    if let Err(RequestError::UnknownTool { name, .. }) = &mut outcome {
        *name = shown;
    }
    Ok(outcome?)
}

fn tools(host: &Host, name: Option<&str>) -> Result<Reply, Reply> {
    let mut json = String::new();
    if let Some(name) = name {
        let tool = find_tool(host, name)?;
        tool.write_json(tool.name(), &mut json);
        return Ok(Reply::Tools { json, has_faults: false });
    }
    json.push('[');
    for (index, tool) in host.tools().iter().enumerate() {
        json.push_str(if index == 0 { "" } else { ",\n" });
        tool.write_json(tool.name(), &mut json);
    }
    Ok(Reply::Tools { json: json + "]", has_faults: !host.faults().is_empty() })
}

fn searchable_tools(host: &Host) -> Reply {
    let describe = |(name, tool): (String, Tool)| {
        let mut definition = String::new();
        tool.write_json(tool.name(), &mut definition);
        SearchableTool { name, row: tool.row().into(), own_name: tool.own_name().into(), definition }
    };
    let tools = Gateway::new(host.clone()).searchable_tools().into_iter().map(describe).collect();
    Reply::SearchableTools { tools, has_faults: !host.faults().is_empty() }
}

async fn call(
    host: &Host,
    Call { name, input, save_images, with_value }: Call,
    listener: Listener,
) -> Result<Reply, Reply> {
    let tool = find_tool(host, &name)?;
    let json = match input {
        Input::Json(json) => json,
        Input::Pairs(words) => {
            let schema = tool.field("inputSchema").and_then(|schema| serde_json::from_str(schema.get()).ok());
            pairs::to_json(&words, &schema.unwrap_or_default()).map_err(|why| Reply::refusal(Exit::Usage, why))?
        }
    };
    let arguments = json.parse().map_err(|why| Reply::refusal(Exit::Usage, why))?;
    let mut request = cordis_host::Request::call(tool.name(), arguments).with_listener(listener);
    request.context.client = Some(CLIENT_NAME.into());
    let output = host.request(request).await?;
    let is_error = output.is_error();
    let value = with_value.then(|| if is_error { without_secrets(output.json()) } else { output.json().into() });
    let content = match save_images.map(AttachmentStore::new) {
        None => output.project_into(None)?,
        // Decoding and writing images would hold up the other calls of a running host.
        store => tokio::task::spawn_blocking(move || output.project_into(store.as_ref()))
            .await
            .map_err(|why| Reply::refusal(Exit::Failed, why))??,
    };
    Ok(Reply::Called { is_error, content, value })
}

fn without_secrets(json: &str) -> String {
    let mask = |text: &str| Some(redact(text)).filter(|masked| masked != text).map(Cow::into_owned);
    mcp_wire::json::map_strings_and_numbers(json, mask).into()
}

/// Ends the shared servers of these rows. The reply has the rows whose server was running.
async fn stop_shared(host: &Host, name: &str) -> Reply {
    let stop = async |row: RowStatus| {
        // A row that cannot be evaluated has no server either. The restart that follows says what is wrong with it.
        let report = host.command(&row.id, STOP_COMMAND, Listener::default()).await;
        report.is_ok_and(|report| !report.is_empty()).then_some(row)
    };
    let rows = host.rows_named(name).into_iter().filter(|row| MCP_CLIENT_NAMES.contains(&row.name.as_str()));
    Reply::status(host, join_all(rows.map(stop)).await.into_iter().flatten().collect())
}

async fn restart(host: &Host, row: Option<&str>) -> Result<Reply, Reply> {
    // The watcher may not have come to an edit that was saved just before. It will log the faults.
    if host.is_outdated() {
        let _ = host.reload().await;
    }
    let restarted = match row {
        Some(row) => host.restart(row).await.map_err(|why| Reply::refusal(Exit::Usage, why))?,
        None => host.restart_failed().await,
    };
    Ok(Reply::status(host, host.status().into_iter().filter(|row| restarted.contains(&row.id)).collect()))
}
