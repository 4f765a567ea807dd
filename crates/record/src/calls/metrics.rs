//! Counts calls, and writes the counts and the rows' states in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use cordis_host::{RowState, RowStatus};

use super::call::EndedCall;
use super::entry::{Outcome, safe_name};

/// A server can invent tools without end, and each label value is a new series for Prometheus to keep.
const MAX_COUNTED_TOOLS: usize = 1000;
/// Stands for the tools past that limit, and for those whose names cannot be shown as they are.
const OTHER_TOOLS: &str = "(other)";
/// The upper bounds of the histogram's buckets, in seconds.
const BUCKETS: [f64; 13] = [0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0];
const ROW_STATES: [RowState; 10] = {
    use RowState::*;
    [Starting, Ready, Sleeping, Retrying, Blocked, Failed, Waiting, Invalid, Disabled, Idle]
};

/// Takes a row, and the own name of one of its tools if it is about that.
pub type IsShown<'a> = dyn Fn(&str, Option<&str>) -> bool + 'a;

#[derive(Clone, Default)]
pub struct CallCounts {
    /// By server, and then by tool.
    servers: BTreeMap<String, BTreeMap<String, ToolCounts>>,
    tools: usize,
}

#[derive(Clone, Default)]
struct ToolCounts {
    /// In the order of [`Outcome::ALL`].
    outcomes: [u64; Outcome::ALL.len()],
    /// The calls that fall into each bucket, and into no earlier one.
    buckets: [u64; BUCKETS.len()],
    duration: Duration,
    result_bytes: u64,
}

impl CallCounts {
    pub fn add(&mut self, ended: &EndedCall) {
        let (server, tool) = (ended.call.tool.row(), ended.call.tool.own_name());
        match self.servers.get_mut(server).and_then(|tools| tools.get_mut(tool)) {
            Some(counts) => counts.add(ended),
            None => self.counts_for_new(server, tool).add(ended),
        }
    }

    fn counts_for_new(&mut self, server: &str, tool: &str) -> &mut ToolCounts {
        let has_own_series = self.tools < MAX_COUNTED_TOOLS && safe_name(tool) == tool;
        self.tools += usize::from(has_own_series);
        let label = if has_own_series { tool } else { OTHER_TOOLS };
        self.servers.entry(server.into()).or_default().entry(label.into()).or_default()
    }
}

impl ToolCounts {
    fn add(&mut self, ended: &EndedCall) {
        let duration = ended.duration();
        self.outcomes[ended.ending.outcome as usize] += 1;
        if let Some(bucket) = BUCKETS.iter().position(|bound| duration.as_secs_f64() <= *bound) {
            self.buckets[bucket] += 1;
        }
        self.duration += duration;
        self.result_bytes += ended.ending.result_bytes;
    }
}

/// `lost` is how many calls are missing from the record.
pub fn render(counts: &CallCounts, lost: u64, rows: &[RowStatus], is_shown: &IsShown<'_>) -> String {
    let mut page = Page::default();
    write_calls(&mut page, counts, is_shown);
    page.begin("calls_unrecorded_total", "counter", "Calls that could not be written to the call record.");
    page.sample("", "", lost);
    write_rows(&mut page, rows, is_shown);
    page.text
}

fn write_calls(page: &mut Page, counts: &CallCounts, is_shown: &IsShown<'_>) {
    let mut tools = Vec::new();
    for (server, of_server) in &counts.servers {
        for (tool, counts) in of_server.iter().filter(|(tool, _)| is_shown(server, Some(tool))) {
            tools.push((format!("{},{}", label("server", server), label("tool", tool)), counts));
        }
    }
    page.begin("calls_total", "counter", "Tool calls that have ended.");
    for (labels, counts) in &tools {
        for (outcome, count) in Outcome::ALL.iter().zip(counts.outcomes) {
            page.sample("", &format!("{labels},outcome=\"{}\"", outcome.as_str()), count);
        }
    }
    page.begin("call_duration_seconds", "histogram", "How long tool calls took, whatever their outcome.");
    for (labels, counts) in &tools {
        let mut up_to_bound = 0;
        for (bound, count) in BUCKETS.iter().zip(counts.buckets) {
            up_to_bound += count;
            page.sample("_bucket", &format!("{labels},le=\"{bound}\""), up_to_bound);
        }
        let total: u64 = counts.outcomes.iter().sum();
        page.sample("_bucket", &format!("{labels},le=\"+Inf\""), total);
        page.sample("_sum", labels, counts.duration.as_secs_f64());
        page.sample("_count", labels, total);
    }
    page.begin("call_result_bytes_total", "counter", "The size of the results of tool calls, as JSON.");
    for (labels, counts) in &tools {
        page.sample("", labels, counts.result_bytes);
    }
}

fn write_rows(page: &mut Page, rows: &[RowStatus], is_shown: &IsShown<'_>) {
    // A faulty config can have two rows of one name, but a page must not have a series twice.
    let mut by_labels = BTreeMap::new();
    for row in rows {
        let server = row.public_name();
        if is_shown(server, None) {
            by_labels.entry(format!("{},{}", label("row", &row.id), label("server", server))).or_insert(row);
        }
    }
    page.begin("row_state", "gauge", "1 for the state that the row is in, and 0 for the others.");
    for (labels, row) in &by_labels {
        for state in ROW_STATES {
            page.sample("", &format!("{labels},state=\"{state}\""), u8::from(row.state == state));
        }
    }
    page.begin("row_restarts_total", "counter", "How often the row has restarted by itself since it was last loaded.");
    for (labels, row) in &by_labels {
        page.sample("", labels, row.restarts);
    }
}

/// The format also escapes line feeds, but a safe name has none.
fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", safe_name(value).replace('\\', "\\\\").replace('"', "\\\""))
}

#[derive(Default)]
struct Page {
    text: String,
    /// The name of the metric whose samples are being written.
    metric: String,
}

impl Page {
    fn begin(&mut self, name: &str, kind: &str, help: &str) {
        self.metric = format!("cordis_mcp_{name}");
        let _ = writeln!(self.text, "# HELP {0} {help}\n# TYPE {0} {kind}", self.metric);
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let _ = match labels {
            "" => writeln!(self.text, "{}{suffix} {value}", self.metric),
            _ => writeln!(self.text, "{}{suffix}{{{labels}}} {value}", self.metric),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tools_past_the_limit_and_odd_names_share_one_series() {
        let mut counts = CallCounts::default();
        counts.counts_for_new("odd", "two\nlines");
        for index in 0..MAX_COUNTED_TOOLS * 2 {
            counts.counts_for_new("many", &format!("tool_{index}"));
        }
        assert!(counts.servers["odd"].keys().eq([OTHER_TOOLS]));
        assert_eq!(counts.servers["many"].len(), MAX_COUNTED_TOOLS + 1);
    }

    #[test]
    fn an_outcome_indexes_its_own_count() {
        assert!(Outcome::ALL.iter().enumerate().all(|(index, outcome)| *outcome as usize == index));
    }
}
