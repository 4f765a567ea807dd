//! What the view of one server passes on as it is: reads, prompts, completions, and the methods that we do not know.

use mcp_wire::RpcError;
use mcp_wire::protocol::method;

use super::{prompts, resources};
use crate::client::Client;
use crate::exchange::{Exchange, Outcome};
use crate::{forward, guard};

pub async fn request(exchange: &Exchange<'_>, row: &str) -> Outcome {
    let narrows = exchange.view().guard.narrows();
    match &*exchange.method {
        method::GET_PROMPT if narrows => return prompts::get(exchange).await,
        method::COMPLETE if narrows => return prompts::complete(exchange).await,
        method::READ_RESOURCE if narrows => {
            resources::locate(exchange, &exchange.text_param(&["uri"])?).await?;
        }
        method::GET_PROMPT | method::COMPLETE | method::READ_RESOURCE => {}
        unknown if passes_unknown(exchange.client, unknown) => {}
        _ => return Err(RpcError::method_not_found()),
    }
    forward::to_row(exchange, row, exchange.params()).await
}

/// Whether a request or a notification for which we have no handler may be passed to the server.
pub fn passes_unknown(client: &Client, method: &str) -> bool {
    let guard = &client.view.guard;
    let has_nothing_to_get_past = client.is_direct() && !guard.narrows();
    has_nothing_to_get_past || (guard.passes_unknown_method(method) && !guard::is_respelled_method(method))
}
