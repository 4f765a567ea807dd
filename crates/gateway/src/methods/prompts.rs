//! `prompts/get` and `completion/complete`, in the view of all servers.

use mcp_wire::{RpcError, json};

use super::{lists, resources};
use crate::exchange::{Exchange, Outcome};
use crate::forward;
use crate::profile::invalid_params;

pub async fn get(exchange: &Exchange<'_>) -> Outcome {
    forward_to_prompt(exchange, &["name"]).await
}

pub async fn complete(exchange: &Exchange<'_>) -> Outcome {
    if exchange.text_param(&["ref", "type"])? == "ref/prompt" {
        return nothing_if_unoffered(exchange, forward_to_prompt(exchange, &["ref", "name"]).await);
    }
    let (row, uri) = resources::locate(exchange, &exchange.text_param(&["ref", "uri"])?).await?;
    let params = json::set(exchange.params(), &["ref", "uri"], &json::quote(&uri));
    nothing_if_unoffered(exchange, forward::to_row(exchange, &row, &params).await)
}

/// We have declared completions for all rows, also for those whose servers have none.
fn nothing_if_unoffered(exchange: &Exchange<'_>, outcome: Outcome) -> Outcome {
    match outcome {
        Err(error) if error.code == RpcError::METHOD_NOT_FOUND => {
            Ok(exchange.own_result(r#"{"completion":{"values":[]}}"#))
        }
        outcome => outcome,
    }
}

/// Passes the request to the row of the prompt that is named at `path`.
async fn forward_to_prompt(exchange: &Exchange<'_>, path: &[&str]) -> Outcome {
    let (row, name) = locate(exchange, &exchange.text_param(path)?).await?;
    forward::to_row(exchange, &row, &json::set(exchange.params(), path, &json::quote(&name))).await
}

/// The row and the row's own name of a prompt.
async fn locate(exchange: &Exchange<'_>, name: &str) -> Result<(String, String), RpcError> {
    let labels = exchange.state.host.status().into_iter().filter_map(|row| row.label);
    let own_name = |row: &str| Some(name.strip_prefix(row)?.strip_prefix("__")?.to_owned());
    let mut candidates: Vec<_> = labels.filter_map(|row| own_name(&row).map(|own| (row, own))).collect();
    candidates.dedup();
    // A row's name may itself hold two underscores. Then only the rows' lists tell which one is meant.
    if candidates.len() > 1 {
        let prompts = lists::fetch(exchange, lists::PROMPTS).await;
        candidates.retain(|(row, own)| prompts.find_all(own).iter().any(|prompt| prompt.row() == row));
    }
    match (candidates.pop(), candidates.pop()) {
        (Some(only), None) => Ok(only),
        (Some((one, _)), Some((other, _))) => {
            Err(invalid_params(format!("both {one} and {other} have a prompt {name}")))
        }
        (None, _) => Err(invalid_params(format!("unknown prompt {name:.128}"))),
    }
}
