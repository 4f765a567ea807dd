//! Two servers can give their tasks the same id, so in the view of all servers an id has its row's name in front.

use mcp_wire::json;
use mcp_wire::protocol::meta;

/// Where a task's own fields have its id.
pub const OWN: &[&str] = &["taskId"];
/// Where a legacy result that creates a task has its id.
pub const CREATED: &[&str] = &["task", "taskId"];
/// Where any message names the task that it belongs to.
pub const RELATED: &[&str] = &["_meta", meta::RELATED_TASK, "taskId"];

/// The id at `path` in a message's params or result.
pub fn at(object: &str, path: &[&str]) -> Option<String> {
    if !json::contains(object, "taskId") {
        return None;
    }
    json::unquote(json::get(object, path)?).map(Into::into)
}

/// The object with its row's name before the id at `path`. `None` if there is no id.
pub fn qualify(object: &str, path: &[&str], row: &str) -> Option<String> {
    let id = at(object, path)?;
    Some(json::set(object, path, &json::quote(&format!("{row}/{id}"))))
}

/// The object without this row's name before the id at `path`. `None` if it is not there.
pub fn unqualify(object: &str, path: &[&str], row: &str) -> Option<String> {
    let id = at(object, path)?;
    let (_, own) = split(&id).filter(|(named, _)| *named == row)?;
    Some(json::set(object, path, &json::quote(own)))
}

/// The row and the row's own id in a qualified one.
pub fn split(id: &str) -> Option<(&str, &str)> {
    id.split_once('/')
}
