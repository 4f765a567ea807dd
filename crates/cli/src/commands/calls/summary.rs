//! The record added up: a table of the servers, and one of their tools.

use std::cmp::Reverse;

use console::{Color, style};
use cordis_record::{Summary, Usage};
use serde_json::json;

use super::columns::Column::{Left, Right};
use super::columns::{Columns, name};
use super::units;
use crate::terminal;

const BAR_CELLS: u64 = 10;
/// A cell that is filled by one to eight eighths.
const EIGHTHS: [char; 8] = ['▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'];

/// A server and its tools, with the most expensive first.
struct Server<'a> {
    name: &'a str,
    total: Usage,
    tools: Vec<(&'a str, &'a Usage)>,
}

fn by_cost(summary: &Summary) -> Vec<Server<'_>> {
    let cost = |usage: &Usage| Reverse((usage.definition_tokens, usage.calls));
    let mut servers = Vec::new();
    for (name, server) in &summary.servers {
        let mut tools: Vec<_> = server.tools.iter().map(|(name, usage)| (name.as_str(), usage)).collect();
        tools.sort_by_key(|(_, usage)| cost(usage));
        servers.push(Server { name, total: server.total(), tools });
    }
    servers.sort_by_key(|server| cost(&server.total));
    servers
}

/// Each server's line has a `tool` of null, and is followed by those of its tools.
pub fn as_json_lines(summary: &Summary) -> String {
    let line = |server: &str, tool: Option<&str>, usage: &Usage| {
        let millis = |percent| usage.percentile(percent).map(|duration| duration.as_micros() as f64 / 1e3);
        let line = json!({
            "server": server,
            "tool": tool,
            "calls": usage.calls,
            "failures": usage.failures,
            "p50Ms": millis(50),
            "p95Ms": millis(95),
            "resultBytes": usage.result_bytes,
            "definitionTokens": usage.definition_tokens,
        });
        line.to_string()
    };
    let mut lines = Vec::new();
    for server in by_cost(summary) {
        lines.push(line(server.name, None, &server.total));
        lines.extend(server.tools.iter().map(|(tool, usage)| line(server.name, Some(tool), usage)));
    }
    if lines.is_empty() { String::new() } else { terminal::json_for_stdout(lines.join("\n")) }
}

pub fn as_text(summary: &Summary) -> String {
    let servers = by_cost(summary);
    if servers.is_empty() {
        return "No call has been recorded, and no row lists a tool.\n".into();
    }
    let totals: Vec<_> = servers.iter().map(|server| (name(server.name).into_owned(), &server.total)).collect();
    let mut tools = Vec::new();
    for server in &servers {
        tools
            .extend(server.tools.iter().map(|(tool, usage)| (format!("{}.{}", name(server.name), name(tool)), *usage)));
    }
    [table("SERVER", &totals), table("TOOL", &tools), conclusion(summary, &tools)].join("\n")
}

fn table(title: &'static str, rows: &[(String, &Usage)]) -> String {
    let most_calls = rows.iter().map(|(_, usage)| usage.calls).max().unwrap_or(0);
    let most_tokens = rows.iter().filter_map(|(_, usage)| usage.definition_tokens).max().unwrap_or(0);
    let cells = |(name, usage): &(String, &Usage)| {
        let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| style("-").dim().to_string());
        let is_unused = usage.calls == 0;
        [
            name.clone(),
            units::count(usage.calls),
            if is_unused { style("unused").yellow().to_string() } else { bar(usage.calls, most_calls, Color::Green) },
            or_dash((usage.failures > 0).then(|| style(units::count(usage.failures)).red().to_string())),
            or_dash(usage.percentile(50).map(units::duration)),
            or_dash(usage.percentile(95).map(units::duration)),
            or_dash((usage.result_bytes > 0).then(|| units::bytes(usage.result_bytes))),
            or_dash(usage.definition_tokens.map(units::count)),
            bar(usage.definition_tokens.unwrap_or(0), most_tokens, if is_unused { Color::Yellow } else { Color::Cyan }),
        ]
    };
    let columns = [
        Left(title),
        Right("CALLS"),
        Left(""),
        Right("FAILED"),
        Right("P50"),
        Right("P95"),
        Right("RETURNED"),
        Right("TOKENS"),
        Left(""),
    ];
    Columns::new(columns).lay_out(&rows.iter().map(cells).collect::<Vec<_>>())
}

/// Anything but zero is at least a sliver.
fn bar(value: u64, full: u64, color: Color) -> String {
    let eighths = (value * BAR_CELLS * 8).div_ceil(full.max(1)) as usize;
    let mut bar = EIGHTHS[7].to_string().repeat(eighths / 8);
    if let Some(index) = (eighths % 8).checked_sub(1) {
        bar.push(EIGHTHS[index]);
    }
    style(bar).fg(color).to_string()
}

fn conclusion(summary: &Summary, tools: &[(String, &Usage)]) -> String {
    let usages = || tools.iter().map(|(_, usage)| *usage);
    let mut text = match summary.since {
        Some(since) => format!(
            "Calls since {since}: {}, of which {} failed.\n",
            units::count(usages().map(|usage| usage.calls).sum()),
            units::count(usages().map(|usage| usage.failures).sum()),
        ),
        None => "No call has been recorded yet.\n".into(),
    };
    let listed: Vec<_> = usages().filter_map(|usage| usage.definition_tokens).collect();
    let unused: Vec<_> =
        usages().filter(|usage| usage.calls == 0).filter_map(|usage| usage.definition_tokens).collect();
    let cost = |tokens: &[u64]| {
        format!("{}, with about {} tokens", units::count(tokens.len() as u64), units::count(tokens.iter().sum()))
    };
    if !listed.is_empty() {
        text += &format!("Tools listed: {} of definitions.\n", cost(&listed));
    }
    if !unused.is_empty() {
        text += &format!("Tools unused: {}. A row's excludeTools leaves tools out.\n", cost(&unused));
    }
    text
}
