//! Results that leave their call open: tasks, and requests for input.

use std::borrow::Cow;
use std::time::Duration;

use crate::json;

/// How long a person is given to provide the input that a result asks for.
pub const INPUT_TIMEOUT: Duration = Duration::from_secs(600);

/// A task that a result announces.
pub struct CreatedTask<'a> {
    /// Its `taskId`.
    pub id: Cow<'a, str>,
    /// `None` if the server keeps it without limit.
    pub lifetime: Option<Duration>,
}

impl<'a> CreatedTask<'a> {
    /// Reads a result of either era. A legacy result wraps its task, and a modern one is the task itself.
    pub fn in_result(result: &'a str) -> Option<Self> {
        let task = json::get(result, &["task"]).unwrap_or(result);
        let [id, lifetime, legacy_lifetime] = json::members(task, ["taskId", "ttlMs", "ttl"]);
        let millis = lifetime.or(legacy_lifetime).and_then(|millis| millis.parse::<f64>().ok());
        Some(Self { id: json::unquote(id?)?, lifetime: millis.map(|millis| Duration::from_millis(millis as u64)) })
    }
}
