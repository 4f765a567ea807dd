//! `prompts/get` and `completion/complete`, in the view of all servers and in any narrowed view.

use mcp_wire::protocol::kind;
use mcp_wire::{Object, RpcError, json};
use tokio::time::timeout;

use super::{lists, resources};
use crate::exchange::{Exchange, Outcome};
use crate::view::MERGED_LIST_TIMEOUT;
use crate::{forward, guard};

pub async fn get(exchange: &Exchange<'_>) -> Outcome {
    let (row, name) = locate(exchange, &exchange.text_param(&["name"])?).await?;
    let mut params = Object::parse(exchange.params()).with_text("name", &name);
    if exchange.view().guard.narrows() {
        guard::remove_other_spellings(&mut params, "name");
    }
    forward::to_row(exchange, &row, &params.to_json()).await
}

pub async fn complete(exchange: &Exchange<'_>) -> Outcome {
    let kind = exchange.text_param(&["ref", "type"])?;
    let narrows = exchange.view().guard.narrows();
    let (key, (row, target)) = match &*kind {
        "ref/prompt" => ("name", locate(exchange, &exchange.text_param(&["ref", "name"])?).await?),
        other if narrows && other != "ref/resource" => return Err(RpcError::invalid_params("`ref.type` is unknown")),
        _ => ("uri", resources::locate(exchange, &exchange.text_param(&["ref", "uri"])?).await?),
    };
    let mut params = Object::parse(exchange.params());
    let mut reference = Object::parse(json::get(exchange.params(), &["ref"]).unwrap_or("{}"));
    if narrows {
        // Any further member could name a prompt that the view leaves out.
        reference = Object::new().with_text("type", &kind);
        guard::remove_other_spellings(&mut params, "ref");
    }
    params.set("ref", reference.with_text(key, &target).to_json());
    nothing_if_unoffered(exchange, forward::to_row(exchange, &row, &params.to_json()).await)
}

/// We have declared completions for all rows, also for those whose servers have none.
fn nothing_if_unoffered(exchange: &Exchange<'_>, outcome: Outcome) -> Outcome {
    match outcome {
        Err(error) if error.code == RpcError::METHOD_NOT_FOUND && exchange.view().is_merged() => {
            Ok(exchange.own_result(r#"{"completion":{"values":[]}}"#))
        }
        outcome => outcome,
    }
}

/// The row and the row's own name of a prompt.
async fn locate(exchange: &Exchange<'_>, name: &str) -> Result<(String, String), RpcError> {
    let (host, view) = (&exchange.state.host, exchange.view());
    let mut candidates = match view.row(host) {
        Some(row) => vec![(row, name.to_owned())],
        None => {
            let labels = host.status().into_iter().filter_map(|row| row.label);
            let own_name = |row: &str| Some(name.strip_prefix(row)?.strip_prefix("__")?.to_owned());
            labels.filter_map(|row| own_name(&row).map(|own| (row, own))).collect()
        }
    };
    candidates.dedup();
    candidates.retain(|(row, own)| view.guard.keeps_prompt(row, own));
    if view.guard.narrows() {
        // Only a listed name is passed on. A server may take `Secret` for `secret`, or answer with all of its names.
        let mut listed = Vec::new();
        for (row, own) in candidates {
            if is_listed(exchange, &row, &own).await {
                listed.push((row, own));
            }
        }
        candidates = listed;
    } else if candidates.len() > 1 {
        // A row's name may itself hold two underscores. Then only the rows' lists tell which one is meant.
        let prompts = lists::fetch(exchange, lists::PROMPTS).await;
        candidates.retain(|(row, own)| prompts.find_all(own).iter().any(|prompt| prompt.row() == row));
    }
    match (candidates.pop(), candidates.pop()) {
        (Some(only), None) => Ok(only),
        (Some((one, _)), Some((other, _))) => {
            Err(RpcError::invalid_params(format!("both {one} and {other} have a prompt {name}")))
        }
        (None, _) => Err(RpcError::invalid_params(format!("unknown prompt {name:.128}"))),
    }
}

async fn is_listed(exchange: &Exchange<'_>, row: &str, name: &str) -> bool {
    let host = &exchange.state.host;
    let is_published = || host.entries(kind::PROMPT).find_all(name).iter().any(|prompt| prompt.row() == row);
    if is_published() {
        return true;
    }
    let fetch = async {
        host.attempted(row).await;
        host.refresh_entries_of(row, kind::PROMPT).await;
    };
    let _ = timeout(MERGED_LIST_TIMEOUT, fetch).await;
    is_published()
}
