//! Adds up the record for each server and tool.

use std::collections::BTreeMap;
use std::time::Duration;

use cordis_host::Entry;
use mcp_wire::json;

use super::entry::{CallEntry, Outcome, safe_name};
use crate::time::Timestamp;

/// The usual rule of thumb for English and JSON. Tokenizers differ, so no figure could be exact.
const BYTES_PER_TOKEN: usize = 4;

/// What the record and the current definitions say of each server and tool.
#[derive(Default)]
pub struct Summary {
    /// By name.
    pub servers: BTreeMap<String, ServerUsage>,
    /// When the earliest call began.
    pub since: Option<Timestamp>,
}

/// The tools of one server.
#[derive(Default)]
pub struct ServerUsage {
    /// By the server's own names.
    pub tools: BTreeMap<String, Usage>,
}

/// The figures of one tool, or of several together.
#[derive(Clone, Default)]
pub struct Usage {
    /// Whatever their outcome.
    pub calls: u64,
    /// The calls that [have failed](Outcome::is_failure).
    pub failures: u64,
    /// The size of all results.
    pub result_bytes: u64,
    /// An estimate of what the definitions cost a model. `None` if none is known, as for a tool that is gone.
    pub definition_tokens: Option<u64>,
    /// Of the calls that have reached the server.
    durations_us: Vec<u64>,
}

impl Summary {
    /// Counts a call.
    pub fn add_call(&mut self, call: &CallEntry<'_>) {
        self.since = Some(self.since.map_or(call.time, |since| since.min(call.time)));
        let usage = value_for(&mut value_for(&mut self.servers, &call.server).tools, &call.tool);
        usage.calls += 1;
        usage.failures += u64::from(call.outcome.is_failure());
        usage.result_bytes = usage.result_bytes.saturating_add(call.result_bytes);
        if call.outcome != Outcome::Refused {
            usage.durations_us.push(call.duration_us);
        }
    }

    /// Notes a tool that is listed now, whether it has been called or not.
    pub fn add_definition(&mut self, tool: &Entry) {
        // These are the parts of a definition that agents give to their models.
        let parts = json::members(tool.fields(), ["description", "inputSchema"]);
        let bytes = tool.name().len() + parts.into_iter().flatten().map(str::len).sum::<usize>();
        let server = self.servers.entry(safe_name(tool.row())).or_default();
        let usage = server.tools.entry(safe_name(tool.own_name())).or_default();
        usage.definition_tokens = Some(bytes.div_ceil(BYTES_PER_TOKEN) as u64);
    }
}

/// Unlike `entry`, this copies the key only if it is new.
fn value_for<'a, V: Default>(map: &'a mut BTreeMap<String, V>, key: &str) -> &'a mut V {
    if !map.contains_key(key) {
        map.insert(key.into(), V::default());
    }
    map.get_mut(key).expect("it has just been inserted")
}

impl ServerUsage {
    /// All of its tools together.
    pub fn total(&self) -> Usage {
        let mut total = Usage::default();
        for tool in self.tools.values() {
            total.calls += tool.calls;
            total.failures += tool.failures;
            total.result_bytes = total.result_bytes.saturating_add(tool.result_bytes);
            total.durations_us.extend(&tool.durations_us);
            if let Some(tokens) = tool.definition_tokens {
                *total.definition_tokens.get_or_insert(0) += tokens;
            }
        }
        total
    }
}

impl Usage {
    /// The shortest duration that this percentage of the calls has not exceeded. Refused calls do not count.
    pub fn percentile(&self, percent: usize) -> Option<Duration> {
        let rank = (self.durations_us.len() * percent.min(100)).div_ceil(100).checked_sub(1)?;
        Some(Duration::from_micros(*self.durations_us.clone().select_nth_unstable(rank).1))
    }
}
