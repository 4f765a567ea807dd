//! Says why a tool or a row cannot take a request, and what may have been meant.

use cordis_secrets::text::safe_line;

use crate::catalog::Entry;
use crate::error::RequestError;
use crate::rows::{Rows, Slot};
use crate::status::RowState;

/// How much of an unknown name is compared with the known ones, and repeated in the error.
const MAX_COMPARED: usize = 128;
/// For how many tools the edit distance to an unknown name is worked out.
const MAX_CANDIDATES: usize = 1000;
/// How many disabled rows the error names.
const MAX_DISABLED: usize = 5;

pub(crate) fn of_tool(rows: &Rows, name: &str) -> RequestError {
    of_tool_among(rows, name, &rows.services.registry.tools())
}

/// Suggests only one of `tools`.
pub(crate) fn of_tool_among(rows: &Rows, name: &str, tools: &[Entry]) -> RequestError {
    let table = rows.table.lock();
    let mut owners: Vec<_> = table.slots.iter().filter(|slot| slot.could_own(name)).collect();
    if owners.iter().any(|slot| slot.instance.is_some()) {
        owners.retain(|slot| slot.instance.is_some());
    }
    let has_no_tools = |slot: &&&Slot| rows.services.registry.count(slot.number) == 0;
    if let Some(cause) = owners.iter().filter(has_no_tools).find_map(|slot| why_not_ready(rows, slot)) {
        return cause;
    }
    let asked: String = name.chars().take(MAX_COMPARED).collect();
    let disabled = table.slots.iter().filter(|slot| owners.is_empty() && slot.row.recipe.is_none());
    let mut disabled: Vec<_> = disabled.map(|slot| safe_line(slot.row.id())).collect();
    disabled.sort_by_key(|id| !asked.contains(id));
    disabled.truncate(MAX_DISABLED);
    drop(table);
    let suggestion = nearest_tool(&asked, tools).map(|tool| safe_line(tool.name()));
    RequestError::UnknownTool { name: safe_line(&asked), suggestion, disabled }
}

pub(crate) fn of_row(rows: &Rows, name: &str) -> RequestError {
    let table = rows.table.lock();
    let Some(slot) = table.find(name) else {
        return RequestError::Unavailable { row: safe_line(name), cause: "it is not in the config".into() };
    };
    why_not_ready(rows, slot)
        .unwrap_or_else(|| RequestError::Refused(format!("row {} takes only tool calls", safe_line(name))))
}

fn why_not_ready(rows: &Rows, slot: &Slot) -> Option<RequestError> {
    let status = rows.status(slot);
    match (slot.row.fault(), status.state) {
        (_, state) if state.is_healthy() => None,
        (Some(fault), RowState::Invalid) => Some(RequestError::Misconfigured(fault.clone())),
        (_, state) => {
            let cause = status.error.unwrap_or_else(|| format!("it is {state}"));
            Some(RequestError::Unavailable { row: status.id, cause })
        }
    }
}

/// The tool that was most likely meant by a name that none has.
pub fn nearest_tool<'a>(asked: &str, tools: impl IntoIterator<Item = &'a Entry>) -> Option<&'a Entry> {
    let asked = &asked[..asked.floor_char_boundary(MAX_COMPARED)];
    // A plugin may have replaced characters of a name, and added to its end.
    let plain = asked.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    let is_respelled = |name: &str| plain != asked && name.starts_with(&plain);
    let kinship = |name: &str| (!name.ends_with(asked), !is_respelled(name));
    let mut candidates: Vec<_> = tools.into_iter().collect();
    if candidates.len() > MAX_CANDIDATES {
        // The edit distance takes a microsecond for each name, so a rough measure picks those that are worth it.
        let asked_bytes = count_bytes(asked);
        let rate = |tool: &'a Entry| ((kinship(tool.name()), unshared_bytes(&asked_bytes, tool.name())), tool);
        let mut rated: Vec<_> = candidates.into_iter().map(rate).collect();
        rated.select_nth_unstable_by_key(MAX_CANDIDATES, |(rating, _)| *rating);
        candidates = rated[..MAX_CANDIDATES].iter().map(|(_, tool)| *tool).collect();
    }
    candidates
        .into_iter()
        .min_by_key(|tool| (kinship(tool.name()), strsim::levenshtein(asked, tool.name()), tool.name()))
}

/// How often each ASCII character occurs. Other bytes are counted with those.
fn count_bytes(name: &str) -> [u8; 128] {
    let mut counts = [0_u8; 128];
    for byte in name.bytes() {
        let count = &mut counts[usize::from(byte & 127)];
        *count = count.saturating_add(1);
    }
    counts
}

/// How many bytes one of two names has that the other has not, whatever their order.
fn unshared_bytes(counts: &[u8; 128], name: &str) -> u32 {
    counts.iter().zip(count_bytes(name)).map(|(one, other)| u32::from(one.abs_diff(other))).sum()
}
