//! Makes a server's result fit the client that asked. Most results pass through untouched.

use std::sync::Arc;

use cordis_host::{Entry, Output, Route};
use mcp_wire::protocol::{RESULT_FORMAT, method};
use mcp_wire::repair::{self, Kind};
use mcp_wire::{Object, Revision, json, translate};

use super::mask;
use crate::backchannel::name_form;
use crate::exchange::{Exchange, Reply, text_result};
use crate::task_ids;

pub fn for_client(exchange: &Exchange<'_>, row: &str, from: Revision, tool: Option<&Entry>, output: Output) -> Reply {
    if tool.is_some() && output.format() != RESULT_FORMAT {
        return Reply::Written(projection(&output));
    }
    let (method, to) = (&*exchange.method, exchange.profile.revision);
    let has_failed = output.is_error() || (method == method::LIST_TASKS && json::contains(output.json(), "\"failed\""));
    let mut reply = Reply::Relayed(output);
    if has_failed {
        reply = reply.map(mask::secrets_in);
    } else if method.starts_with("tasks/") {
        reply = reply.map(mask::failed_task);
    }
    if !to.is_modern()
        && json::contains(&reply, "structuredContent")
        && tool.is_some_and(|tool| is_listed_wrapped(tool, to))
    {
        reply = reply.map(translate::wrap_output);
    }
    if method == method::CALL_TOOL
        && !to.is_modern()
        && let Some(id) = created_task(exchange, &reply)
    {
        // A server that has restarted may give out an id again.
        for earlier in exchange.state.subscribers_of(row) {
            earlier.remove_task(row, &id);
        }
        note_owner(exchange, row, &id);
        exchange.client.subscriber().add_task(row, id);
    }
    if is_modern_task(from, &reply)
        && !method.starts_with("tasks/")
        && let Some(id) = task_ids::at(&reply, task_ids::OWN)
    {
        note_owner(exchange, row, &id);
    }
    if exchange.view().is_merged() {
        reply = with_merged_names(exchange, row, from, reply);
    }
    reply
}

fn is_modern_task(from: Revision, result: &str) -> bool {
    from.is_modern() && json::contains(result, "taskId") && json::get(result, &["resultType"]) == Some("\"task\"")
}

fn note_owner(exchange: &Exchange<'_>, row: &str, task: &str) {
    exchange.state.task_owners.note(row, task, exchange.view().guard.token().map(Arc::as_ref));
}

/// The output of another plugin than `mcp-client` is no MCP result, so the client gets what a model would read of it.
fn projection(output: &Output) -> String {
    match output.project(Route::Text) {
        Ok(projection) => text_result(&projection.into_text(), output.is_error()),
        Err(error) => text_result(&error.to_string(), true),
    }
}

/// Whether the client has been given the tool's output schema wrapped in an object.
fn is_listed_wrapped(tool: &Entry, to: Revision) -> bool {
    if !translate::wraps_output(tool.fields(), to) {
        return false;
    }
    // The repair of its definition may have given the schema its type, or removed it.
    let mut definition = String::new();
    tool.write_json(tool.name(), &mut definition);
    repair::definition(Kind::Tool, &definition).json.is_some_and(|repaired| translate::wraps_output(&repaired, to))
}

/// The id of the legacy task that a call has asked for and been given.
fn created_task(exchange: &Exchange<'_>, result: &str) -> Option<String> {
    let has_asked = json::contains(exchange.params(), "\"task\"") && json::get(exchange.params(), &["task"]).is_some();
    has_asked.then(|| task_ids::at(result, task_ids::CREATED))?
}

/// Among several servers, task ids and forms must tell which one they belong to.
fn with_merged_names(exchange: &Exchange<'_>, row: &str, from: Revision, mut reply: Reply) -> Reply {
    if json::contains(&reply, "taskId") {
        if is_modern_task(from, &reply) || [method::GET_TASK, method::CANCEL_TASK].contains(&&*exchange.method) {
            reply = reply.edit(|json| task_ids::qualify(json, task_ids::OWN, row));
        }
        if created_task(exchange, &reply).is_some() {
            reply = reply.edit(|json| task_ids::qualify(json, task_ids::CREATED, row));
        }
        reply = reply.edit(|json| task_ids::qualify(json, task_ids::RELATED, row));
    }
    if from.is_modern() && json::contains(&reply, "inputRequests") && exchange.state.servers.are_several() {
        reply = reply.edit(|json| with_named_forms(row, json));
    }
    reply
}

fn with_named_forms(row: &str, result: &str) -> Option<String> {
    let given = Object::parse(json::get(result, &["inputRequests"])?);
    let mut named = Object::new();
    for (key, request) in given.iter() {
        let is_form =
            json::get(request, &["method"]).and_then(json::unquote).is_some_and(|asked| asked == method::ELICIT);
        match json::get(request, &["params"]).filter(|_| is_form) {
            Some(params) => named.set(key, json::set(request, &["params"], &name_form(row, params))),
            None => named.set(key, request),
        }
    }
    Some(json::set(result, &["inputRequests"], &named.to_json()))
}
