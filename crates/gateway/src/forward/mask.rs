//! A failure is an error message, and servers quote their keys in those.

use std::borrow::Cow;

use cordis_secrets::text::redact;
use mcp_wire::json;

/// The JSON with every known secret masked in each of its strings and numbers.
pub fn secrets_in(json: &str) -> Cow<'_, str> {
    json::map_strings_and_numbers(json, |text| Some(redact(text)).filter(|masked| masked != text).map(Cow::into_owned))
}

/// A task's state, masked if the task has failed.
pub fn failed_task(task: &str) -> Cow<'_, str> {
    let has_failed =
        json::get(task, &["status"]) == Some("\"failed\"") || json::get(task, &["result", "isError"]) == Some("true");
    if has_failed { secrets_in(task) } else { task.into() }
}
