//! Applies a row's pins to what its plugin publishes, so that the registry holds no other text.

use std::collections::HashMap;
use std::sync::Arc;

use cordis_pins::{Change, Definition, Pins, Verdict, differences};

use crate::catalog::Entry;
use crate::text::safe_line;

/// How many differences one line of the log names.
const MAX_LOGGED: usize = 5;
/// Comparing more definitions than this by their meaning, only for the log, would hold up the other rows.
const MAX_COMPARED_BYTES: usize = 512 << 10;

/// An instance's pins, and the entries that they are applied to when they change.
#[derive(Default)]
pub(crate) struct PinState {
    pub(crate) pins: Option<Arc<Pins>>,
    /// By kind, as the plugin has published them. Only the kinds that pins cover are here.
    pub(crate) entries: HashMap<&'static str, Vec<Entry>>,
}

/// How the listed tools of a pinned row relate to those that its plugin has published.
pub(crate) struct PinnedTools {
    pub(crate) published: Vec<Entry>,
    /// For each listed tool, its position in `published`. `None` for one that has changed, and may not be called.
    pub(crate) positions: Vec<Option<usize>>,
}

/// The tools to list: those that are pinned, as they were pinned.
pub(crate) fn tools(pins: &Pins, published: Vec<Entry>) -> (Vec<Entry>, PinnedTools) {
    let judge = |(position, tool): (usize, &Entry)| {
        let pinned = pins.tools.get(tool.own_name())?;
        Some(match pinned.judge(tool.fields()) {
            Verdict::Same => (tool.clone(), Some(position)),
            Verdict::Equivalent => (tool.with_fields(pinned.to_json()), Some(position)),
            Verdict::Changed => (tool.with_fields(pinned.to_json()), None),
        })
    };
    let (listed, positions) = published.iter().enumerate().filter_map(judge).unzip();
    (listed, PinnedTools { published, positions })
}

/// The entries of a pinned kind to list.
pub(crate) fn entries(pins: Option<&Pins>, kind: &str, published: &[Entry]) -> Vec<Entry> {
    let Some(pins) = pins else { return published.to_vec() };
    published.iter().filter_map(|entry| Some(entry.with_fields(pins.show_entry(kind, entry.fields())?))).collect()
}

/// What pinning only these tools would store.
pub(crate) fn of_tools(tools: &[Entry]) -> Pins {
    let tools = tools.iter().map(|tool| (tool.own_name().into(), Definition::new(tool.fields())));
    Pins { tools: tools.collect(), ..Pins::default() }
}

/// What pinning only these entries would store.
pub(crate) fn of_entries(kind: &str, entries: &[Entry]) -> Pins {
    let mut pins = Pins::default();
    for entry in entries {
        pins.add_entry(kind, entry.name(), entry.fields());
    }
    pins
}

/// Tells the user how a row's tools differ from its pins, or without pins from its `earlier` list.
pub(crate) fn log_tool_changes(row: &str, pins: Option<&Pins>, earlier: Option<&[Entry]>, tools: &[Entry]) {
    let Some(earlier) = earlier else {
        if let Some(pins) = pins {
            log_changes(row, &Pins { tools: pins.tools.clone(), ..Pins::default() }, &of_tools(tools), true);
        }
        return;
    };
    let (old, new) = (only_in(earlier, tools), only_in(tools, earlier));
    if old.iter().chain(&new).map(|tool| tool.fields().len()).sum::<usize>() > MAX_COMPARED_BYTES {
        let count = old.len().max(new.len());
        return tracing::warn!("{}: {count} of its tools are new, gone or written in another way", safe_line(row));
    }
    let before = match pins {
        Some(pins) => {
            let pinned = old.iter().chain(&new).filter_map(|tool| pins.tools.get_key_value(tool.own_name()));
            Pins { tools: pinned.map(|(name, pin)| (name.clone(), pin.clone())).collect(), ..Pins::default() }
        }
        None => of_tools(&old),
    };
    log_changes(row, &before, &of_tools(&new), pins.is_some());
}

/// The tools that `others` does not have with the very same text.
fn only_in(tools: &[Entry], others: &[Entry]) -> Vec<Entry> {
    let others: foldhash::HashMap<_, _> = others.iter().map(|tool| (tool.name(), tool.fields())).collect();
    tools.iter().filter(|tool| others.get(tool.name()) != Some(&tool.fields())).cloned().collect()
}

/// Tells the user how a row's definitions differ from those before, without their text.
pub(crate) fn log_changes(row: &str, old: &Pins, new: &Pins, is_pinned: bool) {
    let differences = differences(old, new);
    if differences.is_empty() {
        return;
    }
    let mut named: Vec<_> = differences.iter().take(MAX_LOGGED).map(ToString::to_string).collect();
    if differences.len() > MAX_LOGGED {
        named.push(format!("and {} more", differences.len() - MAX_LOGGED));
    }
    let summary = safe_line(&format!("{row}: {}", named.join(", ")));
    let row = safe_line(row);
    if is_pinned {
        tracing::warn!("{summary}; its pins still apply, and `cordis-mcp pin --check {row}` shows the differences");
    } else if differences.iter().any(|difference| difference.change() == Change::Changed) {
        tracing::warn!("{summary}; `cordis-mcp pin {row}` would keep later changes from the model");
    } else {
        // Many servers add and remove tools as they work.
        tracing::info!("{summary}");
    }
}
